//! Ticks: libuv's callbacks, as futures.

use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Cause, Link, table};
use crate::id::{HandleId, next_serial};
use crate::waiters::{Waiter, Waiters};
use crate::yielding::{Cost, spend};

#[derive(Default)]
pub(super) struct Ticks {
    /// The serial number of the last tick, or 0 once it has been forgotten.
    last: Cell<u64>,
    unclaimed: Cell<bool>,
    /// Whether the kind waits to hear that the unclaimed tick has been taken.
    paused: Cell<bool>,
    pub(super) waiters: Waiters,
}

impl Ticks {
    pub(super) fn end(&self) {
        self.waiters.wake_all();
    }
}

impl Link {
    /// Resolves every [`Tick`] that is waiting. If none takes it, this one tick is remembered.
    pub fn tick(&self) {
        let ticks = self.ticks();
        ticks.last.set(next_serial());
        ticks.unclaimed.set(true);
        ticks.waiters.wake_all();
    }

    /// Forgets a tick that nobody has taken. Call this on a stop or a restart.
    pub fn forget_tick(&self) {
        self.ticks().last.set(0);
        self.ticks().unclaimed.set(false);
        self.ticks().paused.set(false);
    }

    /// Whether the last tick has yet to be taken. If so, the kind can stop looking for more, and
    /// [`Kind::resume_ticks`](super::Kind::resume_ticks) tells it when to start again.
    pub fn pause_if_unclaimed(&self) -> bool {
        let ticks = self.ticks();
        ticks.paused.set(ticks.unclaimed.get());
        ticks.paused.get()
    }

    fn resume_if_paused(&self) {
        if self.ticks().paused.take()
            && let Some(Err(error)) = self.kind().map(|kind| kind.resume_ticks())
        {
            self.fail(error);
            self.begin_close(Cause::Closed);
        }
    }
}

/// A handle's next tick: true on the tick, and false once the handle is closing.
///
/// It borrows nothing, so another task can close the handle meanwhile. One tick that nobody awaited
/// is remembered, until the handle is stopped, restarted or closed.
///
/// # Cancelling
///
/// Loses nothing: a tick that this did not return is remembered.
///
/// # Panics
///
/// If it is polled on another thread, or after the loop has gone.
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Tick {
    handle: HandleId,
    /// The serial number at which it began to wait, which is also its key among the waiters.
    since: Option<u64>,
}

impl Tick {
    pub(super) fn new(handle: HandleId) -> Self {
        Self { handle, since: None }
    }

    fn stop_waiting(&mut self) {
        if let (Some(key), id) = (self.since.take(), self.handle) {
            id.key.on_loop(move |_| {
                drop(table::find(id).map(|link| link.ticks().waiters.remove(key)))
            });
        }
    }
}

impl Future for Tick {
    type Output = bool;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<bool> {
        let this = self.get_mut();
        this.handle.key.slot().unwrap_or_else(|cause| cause.panic());
        let Some(link) = table::find(this.handle).filter(Link::is_open) else {
            return spend(cx, Cost::Check).map(|()| false);
        };
        let ticks = link.ticks();
        if ticks.unclaimed.take() || this.since.is_some_and(|since| ticks.last.get() > since) {
            this.stop_waiting();
            link.resume_if_paused();
            return Poll::Ready(true);
        }
        let key = *this.since.get_or_insert_with(next_serial);
        ticks.waiters.insert(key, Waiter::new(cx.waker()));
        Poll::Pending
    }
}

impl Drop for Tick {
    fn drop(&mut self) {
        self.stop_waiting();
    }
}
