//! Wakers that are only a number: a loop, a slot and a generation, packed in a word.
//!
//! # Invariants
//!
//! - The waker's data is never dereferenced and owns nothing, so any thread may clone, wake or drop
//!   it at any time, even after the loop has gone.
//! - A task is found only by looking its slot up in the table of the calling thread's own loop. The
//!   worst that a stale id can do is cause a spurious poll.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr;
use std::task::{RawWaker, RawWakerVTable, Waker};

use futures_task::WakerRef;

use crate::key::{SLOT_BITS, SLOT_MASK};
use crate::remote::registry;
use crate::state::state;

const GENERATION_BITS: u32 = 20;
const TAG_SHIFT: u32 = SLOT_BITS + GENERATION_BITS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskId(u64);

static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake, |_| {});

fn clone(data: *const ()) -> RawWaker {
    RawWaker::new(data, &VTABLE)
}

fn wake(data: *const ()) {
    TaskId(data.addr() as u64).wake();
}

impl TaskId {
    /// No loop has the tag 0, and no table reaches this slot.
    pub(crate) const NONE: Self = Self(SLOT_MASK);

    #[inline]
    pub(super) fn new(loop_tag: u16, slot: usize, serial: u64) -> Self {
        let generation = serial & ((1 << GENERATION_BITS) - 1);
        Self(u64::from(loop_tag) << TAG_SHIFT | generation << SLOT_BITS | slot as u64)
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
        let state = state();
        if self.loop_tag() == state.id.get().tag() {
            state.tasks.wake(self);
        } else {
            registry().wake(self.loop_tag(), self.slot());
        }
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
    fn loop_tag(self) -> u16 {
        (self.0 >> TAG_SHIFT) as u16
    }
}
