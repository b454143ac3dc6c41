//! Waiting a moment before a retry, where no event will say that it is time.

use std::cell::Cell;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use phaseloop_executor::raw::{Waiters, spawn_internal};
use phaseloop_timers::real_sleep;

#[derive(Default)]
pub(super) struct Backoff {
    is_on: Cell<bool>,
    waiters: Waiters,
}

impl Backoff {
    pub(super) fn start(self: &Rc<Self>, pause: Duration) {
        if !self.is_on.replace(true) {
            let backoff = self.clone();
            spawn_internal(async move {
                real_sleep(pause).await;
                backoff.is_on.set(false);
                backoff.waiters.wake_all();
            });
        }
    }

    /// Ready unless a pause is under way.
    #[inline]
    pub(super) fn poll(&self, cx: &Context<'_>) -> Poll<()> {
        if !self.is_on.get() {
            return Poll::Ready(());
        }
        self.waiters.park(cx.waker());
        Poll::Pending
    }
}
