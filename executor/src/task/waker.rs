//! Wakers that are only a number: a loop, a slot and a generation, packed in a word.
//!
//! # Invariants
//!
//! - The waker's data is never dereferenced and owns nothing, so any thread may clone, wake or drop
//!   it at any time, even after the loop has gone.
//! - A task is found only by looking its slot up in the table of the calling thread's own loop. The
//!   worst that a stale id can do is cause a spurious poll.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::task::{RawWaker, RawWakerVTable, Waker};

use futures_task::WakerRef;

use super::Task;
use crate::id::SLOT_MASK;
use crate::mailbox::{LoopId, SLOT_BITS, registry};

const GENERATION_BITS: u32 = 20;
const GENERATION_MASK: u64 = (1 << GENERATION_BITS) - 1;
const TAG_SHIFT: u32 = SLOT_BITS + GENERATION_BITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskId(u64);

static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, |_| {});

loop_local! {
    static HAS_BEEN_CLONED: Cell<bool> = Cell::new(false);
}

/// Whether any task has ever waited for something that is not the loop's own, such as a channel.
pub(crate) fn has_lent_a_waker() -> bool {
    HAS_BEEN_CLONED.get()
}

pub(super) fn clear() {
    HAS_BEEN_CLONED.set(false);
}

fn clone(data: *const ()) -> RawWaker {
    HAS_BEEN_CLONED.set(true);
    RawWaker::new(data, &VTABLE)
}

fn wake(data: *const ()) {
    TaskId(data.addr() as u64).wake();
}

impl TaskId {
    /// No loop has the tag 0, and no table reaches this slot.
    pub(crate) const NONE: Self = Self(SLOT_MASK);

    /// Names a task of this thread's loop, whose generation is the low bits of its serial number.
    #[inline]
    pub(crate) fn new(slot: u32, serial: u64) -> Self {
        let (tag, generation) = (u64::from(LoopId::current().tag()), serial & GENERATION_MASK);
        Self(tag << TAG_SHIFT | generation << SLOT_BITS | u64::from(slot))
    }

    #[inline]
    pub(super) fn is_of(self, serial: u64) -> bool {
        (self.0 >> SLOT_BITS ^ serial) & GENERATION_MASK == 0
    }

    /// The task behind `waker`, unless it is some combinator's or another runtime's.
    #[inline]
    pub(crate) fn of(waker: &Waker) -> Option<Self> {
        ptr::eq(waker.vtable(), &VTABLE).then(|| Self(waker.data().addr() as u64))
    }

    #[inline]
    pub(super) fn waker(self) -> WakerRef<'static> {
        // SAFETY: the vtable's functions are sound for any data, on any thread.
        let waker = unsafe { Waker::new(ptr::without_provenance(self.0 as usize), &VTABLE) };
        WakerRef::new_unowned(ManuallyDrop::new(waker))
    }

    #[inline(always)]
    pub(crate) fn wake(self) {
        if self.loop_tag() == LoopId::current().tag() {
            Task::wake_at(self.slot(), |serial| self.is_of(serial));
        } else {
            self.wake_by_mail();
        }
    }

    #[inline(never)]
    fn wake_by_mail(self) {
        let generation = self.0 >> SLOT_BITS & GENERATION_MASK;
        registry().wake(self.loop_tag(), self.slot() as u32, generation as u32);
    }

    #[inline]
    pub(crate) fn slot(self) -> usize {
        (self.0 & SLOT_MASK) as usize
    }

    #[inline]
    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub(super) fn loop_tag(self) -> u16 {
        (self.0 >> TAG_SHIFT) as u16
    }
}
