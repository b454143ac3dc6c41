//! The queue through which other threads reach a loop.
//!
//! A sender pushes and then looks at `asleep`; the loop sets `asleep` and then looks at the queue.
//! With a fence between the two steps on each side, at least one of them sees the other. So no
//! message is slept through, and the notifier, which makes a system call, is used only for a sleeping loop.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use super::SLOT_BITS;
use crate::sync::{AtomicBool, AtomicU32, AtomicUsize, SegQueue, fence};

pub(crate) enum Message {
    /// Wake the task of this generation in this slot.
    Wake { slot: u32, generation: u32 },
    /// The thread pool has answered the request in this slot.
    JobDone(usize),
    /// Deliver this, if the loop runs again.
    Notify(Arc<dyn Deliver>),
    /// Make this call. It keeps the loop alive until then, since it may be a close.
    Call(Box<dyn FnOnce() + Send>),
}

pub(crate) trait Deliver: Send + Sync {
    fn deliver(&self);
}

pub(crate) struct Mailbox {
    queue: SegQueue<Message>,
    /// For each slot with a wake in the queue, one more than its generation. This bounds the queue by
    /// the number of tasks.
    woken: PerSlot,
    calls: AtomicUsize,
    asleep: AtomicBool,
    notifier: Waker,
}

impl Mailbox {
    pub(crate) fn new(notifier: Waker) -> Self {
        Self {
            queue: SegQueue::new(),
            woken: PerSlot::default(),
            calls: AtomicUsize::new(0),
            asleep: AtomicBool::new(false),
            notifier,
        }
    }

    pub(super) fn post(&self, message: Message) {
        match message {
            Message::Wake { slot, generation }
                if self.woken.at(slot).swap(generation + 1, AcqRel) == generation + 1 =>
            {
                return;
            }
            Message::Call(_) => drop(self.calls.fetch_add(1, Relaxed)),
            _ => {}
        }
        self.queue.push(message);
        fence(SeqCst);
        self.notify_if_asleep();
    }

    pub(crate) fn pop(&self) -> Option<Message> {
        let message = self.queue.pop()?;
        match message {
            // A swap, so that the poll sees what was written before each wake that this merges.
            Message::Wake { slot, .. } => drop(self.woken.at(slot).swap(0, AcqRel)),
            Message::Call(_) => drop(self.calls.fetch_sub(1, Relaxed)),
            _ => {}
        }
        Some(message)
    }

    /// Asks to be notified from now on. False if there is mail already, so the loop must not wait.
    pub(crate) fn fall_asleep(&self) -> bool {
        self.asleep.store(true, Relaxed);
        fence(SeqCst);
        self.is_empty()
    }

    pub(crate) fn wake_up(&self) {
        self.asleep.store(false, Relaxed);
    }

    pub(crate) fn notifier(&self) -> Waker {
        self.notifier.clone()
    }

    fn notify_if_asleep(&self) {
        if self.asleep.load(Relaxed) && self.asleep.swap(false, Relaxed) {
            self.notifier.wake_by_ref();
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.queue.len() }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(crate) fn has_calls(&self) -> bool {
        self.calls.load(Relaxed) > 0
    }
}

/// A word for every slot, in segments that double in size, so that it grows without moving.
#[derive(Default)]
struct PerSlot([OnceLock<Box<[AtomicU32]>>; SLOT_BITS as usize + 1]);

impl PerSlot {
    fn at(&self, slot: u32) -> &AtomicU32 {
        let slot = slot as usize;
        let segment = (slot + 1).ilog2();
        let size = 1 << segment;
        let words =
            self.0[segment as usize].get_or_init(|| (0..size).map(|_| AtomicU32::new(0)).collect());
        &words[slot + 1 - size]
    }
}
