//! The queue through which other threads reach a loop.
//!
//! A sender pushes and then looks at `asleep`; the loop sets `asleep` and then looks at the queue.
//! With a fence between the two steps on each side, at least one of them sees the other. So no
//! message is slept through, and the bell, which is a system call, rings only for a sleeping loop.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use crate::key::SLOT_BITS;
use crate::phase::NotifyShared;
use crate::sync::{AtomicBool, AtomicUsize, SegQueue, fence};

pub(crate) enum Message {
    /// Wake the task in this slot.
    Wake(usize),
    /// The thread pool has answered the request in this slot.
    JobDone(usize),
    /// A `Notify` was sent to.
    Notify(Arc<NotifyShared>),
    /// Run this. It keeps the loop alive until then, since it may be a close.
    Errand(Box<dyn FnOnce() + Send>),
}

pub(crate) struct Mailbox {
    queue: SegQueue<Message>,
    /// The slots that have a wake in the queue. This bounds the queue by the number of tasks.
    woken: SlotFlags,
    errands: AtomicUsize,
    asleep: AtomicBool,
    bell: Waker,
}

impl Mailbox {
    pub(crate) fn new(bell: Waker) -> Self {
        Self {
            queue: SegQueue::new(),
            woken: SlotFlags::default(),
            errands: AtomicUsize::new(0),
            asleep: AtomicBool::new(false),
            bell,
        }
    }

    pub(super) fn post(&self, message: Message) {
        match message {
            Message::Wake(slot) if self.woken.at(slot).swap(true, AcqRel) => return,
            Message::Errand(_) => drop(self.errands.fetch_add(1, Relaxed)),
            _ => {}
        }
        self.queue.push(message);
        fence(SeqCst);
        self.ring_if_asleep();
    }

    pub(super) fn pop(&self) -> Option<Message> {
        let message = self.queue.pop()?;
        match message {
            // A swap, so that the poll sees what was written before each wake that this merges.
            Message::Wake(slot) => drop(self.woken.at(slot).swap(false, AcqRel)),
            Message::Errand(_) => drop(self.errands.fetch_sub(1, Relaxed)),
            _ => {}
        }
        Some(message)
    }

    /// Asks for the bell from now on. False if there is mail already, so the loop must not wait.
    pub(crate) fn fall_asleep(&self) -> bool {
        self.asleep.store(true, Relaxed);
        fence(SeqCst);
        self.is_empty()
    }

    pub(crate) fn wake_up(&self) {
        self.asleep.store(false, Relaxed);
    }

    pub(crate) fn ring_if_asleep(&self) {
        if self.asleep.load(Relaxed) && self.asleep.swap(false, Relaxed) {
            self.bell.wake_by_ref();
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.queue.len() }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn has_errands(&self) -> bool {
        self.errands.load(Relaxed) > 0
    }
}

/// A flag for every slot, in segments that double in size, so that it grows without moving.
#[derive(Default)]
struct SlotFlags([OnceLock<Box<[AtomicBool]>>; SLOT_BITS as usize + 1]);

impl SlotFlags {
    fn at(&self, slot: usize) -> &AtomicBool {
        let segment = (slot + 1).ilog2();
        let size = 1 << segment;
        let flags = self.0[segment as usize]
            .get_or_init(|| (0..size).map(|_| AtomicBool::new(false)).collect());
        &flags[slot + 1 - size]
    }
}
