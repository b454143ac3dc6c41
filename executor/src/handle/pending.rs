//! The pending queue: results that a handle knew at once.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Life, Link, table};
use crate::id::{HandleId, next_serial};
use crate::mailbox::notify_outer_loop;
use crate::task;
use crate::waiters::Waiter;
use crate::yielding::{Cost, spend};

/// The handles' entries, by ticket.
pub(crate) type Entries = BTreeMap<u64, Link>;

/// One handle's entries, by ticket, with whoever waits for each.
#[derive(Default)]
pub(super) struct Undelivered(RefCell<BTreeMap<u64, Option<Waiter>>>);

loop_local! {
    static QUEUE: RefCell<Entries> = RefCell::new(BTreeMap::new());
}

#[inline]
pub(crate) fn any() -> bool {
    QUEUE.with_borrow(|queue| !queue.is_empty())
}

#[inline]
pub(crate) fn take() -> Option<Entries> {
    any().then(|| QUEUE.take())
}

#[inline]
pub(crate) fn deliver(entries: Option<Entries>) {
    for link in entries.into_iter().flat_map(BTreeMap::into_values) {
        if link.life() < Life::Queued && link.deliver_pending_entry() {
            task::run_woken();
        }
    }
}

/// The handle has joined the closing queue, so its entries are the closing phase's to deliver.
pub(super) fn withdraw(link: &Link) {
    if let Some(extras) = link.extras_if_any() {
        for ticket in extras.undelivered.0.borrow().keys() {
            QUEUE.with_borrow_mut(|queue| queue.remove(ticket));
        }
    }
}

pub(super) fn clear() {
    drop(QUEUE.take());
}

impl Link {
    /// Adds an entry to the pending phase, to report a result that was known at once without
    /// reporting it inside the call that asked.
    ///
    /// Entries are delivered first in, first out. If the handle closes first, its entries are
    /// delivered in the closing phase, just before `closed`.
    pub fn defer(&self) -> Deferred {
        let ticket = next_serial();
        if self.life() < Life::Closed {
            self.extras().undelivered.0.borrow_mut().insert(ticket, None);
        }
        if self.life() < Life::Queued {
            QUEUE.with_borrow_mut(|queue| queue.insert(ticket, self.clone()));
            notify_outer_loop();
        }
        Deferred { handle: self.id(), ticket }
    }

    /// Delivers the handle's oldest entry. False if it has none.
    pub(super) fn deliver_pending_entry(&self) -> bool {
        let oldest =
            self.extras_if_any().and_then(|extras| extras.undelivered.0.borrow_mut().pop_first());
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
    handle: HandleId,
    ticket: u64,
}

impl Future for Deferred {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.handle.key.slot().unwrap_or_else(|cause| cause.panic());
        let link = table::find(self.handle);
        match link.as_ref().map(|link| &link.extras().undelivered.0) {
            Some(entries) if entries.borrow().contains_key(&self.ticket) => {
                let waiter = Waiter::new(cx.waker());
                let displaced = entries.borrow_mut().insert(self.ticket, Some(waiter));
                drop(displaced);
                Poll::Pending
            }
            _ => spend(cx, Cost::Check),
        }
    }
}
