//! The pending phase: work that was put off.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::Phase;
use crate::handle::{Life, Link};
use crate::key::Key;
use crate::state::{LoopState, state};
use crate::waiters::Waiter;

/// The handles' entries, by ticket.
pub(crate) struct PendingQueue(RefCell<BTreeMap<u64, Link>>);

/// One handle's entries, by ticket, with whoever waits for each.
#[derive(Default)]
pub(crate) struct Undelivered(RefCell<BTreeMap<u64, Option<Waiter>>>);

impl LoopState {
    #[inline]
    pub(crate) fn has_pending(&self) -> bool {
        self.tasks.has_leftovers()
            || self.sets.yielded.any_released()
            || self.sets.pending.has_entries()
            || self.sets.next.wants(Phase::Pending)
    }

    #[inline]
    pub(crate) fn pending_pass(&self) {
        if !self.has_pending() {
            return;
        }
        let entries = self.sets.pending.has_entries().then(|| self.sets.pending.0.take());
        self.pass(Phase::Pending, || {
            self.tasks.resume_leftovers();
            self.run_woken();
            self.sets.yielded.resume_each(|waiter| {
                waiter.wake();
                self.run_woken();
            });
            for link in entries.into_iter().flat_map(BTreeMap::into_values) {
                if link.life() < Life::Queued && link.deliver_pending_entry() {
                    self.run_woken();
                }
            }
        });
    }
}

impl PendingQueue {
    pub(super) const fn new() -> Self {
        Self(RefCell::new(BTreeMap::new()))
    }

    pub(super) fn clear(&self) {
        drop(self.0.take());
    }

    #[inline]
    pub(crate) fn has_entries(&self) -> bool {
        !self.0.borrow().is_empty()
    }

    /// The handle has joined the closing queue, so its entries are the closing phase's to deliver.
    pub(crate) fn withdraw(&self, link: &Link) {
        if let Some(ties) = link.ties_if_any() {
            for ticket in ties.undelivered.0.borrow().keys() {
                self.0.borrow_mut().remove(ticket);
            }
        }
    }
}

impl Link {
    /// Adds an entry to the pending phase, to report a result that was known at once without
    /// reporting it inside the call that asked.
    ///
    /// Entries are delivered first in, first out. If the handle closes first, its entries are
    /// delivered in the closing phase, just before `closed`.
    pub fn defer(&self) -> Deferred {
        let state = state();
        let ticket = state.next_serial();
        if self.life() < Life::Closed {
            self.ties().undelivered.0.borrow_mut().insert(ticket, None);
        }
        if self.life() < Life::Queued {
            state.sets.pending.0.borrow_mut().insert(ticket, self.clone());
            state.nudge_host();
        }
        let (handle, serial) = (self.key(), self.serial());
        Deferred { handle, serial, ticket }
    }

    /// Delivers the handle's oldest entry. False if it has none.
    pub(crate) fn deliver_pending_entry(&self) -> bool {
        let oldest =
            self.ties_if_any().and_then(|ties| ties.undelivered.0.borrow_mut().pop_first());
        oldest.map(|(_, waiter)| waiter.map(Waiter::wake)).is_some()
    }
}

/// The future of [`Link::defer`]. It is ready once its entry has been delivered.
///
/// # Cancelling
///
/// The entry is still delivered, to nobody.
///
/// # Panics
///
/// If it is polled on another thread, or after the loop has gone.
#[derive(Debug)]
pub struct Deferred {
    handle: Key,
    serial: u64,
    ticket: u64,
}

impl Future for Deferred {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let slot = self.handle.slot().unwrap_or_else(|cause| cause.panic());
        let link = state().handles.find(slot, self.serial);
        match link.as_ref().map(|link| &link.ties().undelivered.0) {
            Some(entries) if entries.borrow().contains_key(&self.ticket) => {
                let waiter = Waiter::new(cx.waker());
                let displaced = entries.borrow_mut().insert(self.ticket, Some(waiter));
                drop(displaced);
                Poll::Pending
            }
            _ => crate::raw::spend(cx, crate::raw::Cost::Check),
        }
    }
}
