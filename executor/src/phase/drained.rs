//! Waiting for the loop to run out of work.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::key::Key;
use crate::state::{LoopState, current_loop, state};
use crate::waiters::Waiter;

/// By ticket. A ticket that is no longer here has been called.
pub(crate) struct DrainWaiters(RefCell<BTreeMap<u64, Waiter>>);

impl DrainWaiters {
    pub(super) const fn new() -> Self {
        Self(RefCell::new(BTreeMap::new()))
    }

    pub(super) fn clear(&self) {
        drop(self.0.take());
    }

    /// How many referenced tasks wait here, and so do not count as keeping the loop alive.
    #[inline]
    pub(crate) fn excused_tasks(&self) -> usize {
        if self.0.borrow().is_empty() { 0 } else { self.count_excused() }
    }

    #[cold]
    fn count_excused(&self) -> usize {
        let ids: BTreeSet<_> = self.0.borrow().values().map(Waiter::task).collect();
        let tasks = ids.into_iter().filter_map(|id| state().tasks.find(id));
        tasks.filter(|task| task.is_referenced() && !task.is_done() && !task.is_queued()).count()
    }
}

impl LoopState {
    /// Whether the loop is alive, once those who wait for it to drain have had their say.
    #[inline]
    pub(crate) fn is_alive_after_draining(&self) -> bool {
        self.is_alive() || self.call_drain_waiters()
    }

    fn call_drain_waiters(&self) -> bool {
        for waiter in self.sets.drained.0.take().into_values() {
            waiter.wake();
            self.run_outside_any_phase();
        }
        self.is_alive()
    }
}

/// Resolves, outside any phase, when nothing else keeps the loop alive: Node's `beforeExit`.
///
/// The task that awaits it does not count as alive meanwhile. If that task then starts more work,
/// the run goes on.
///
/// # Cancelling
///
/// Loses nothing, and the task counts as alive again.
pub fn drained() -> Drained {
    Drained { ticket: None }
}

/// The future of [`drained`].
///
/// # Panics
///
/// If it is polled on a thread that has no loop, or on two different loops.
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Drained {
    ticket: Option<(Key, u64)>,
}

impl Future for Drained {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let state = current_loop();
        let waiters = &state.sets.drained.0;
        let is_new = self.ticket.is_none();
        let (home, ticket) =
            *self.ticket.get_or_insert_with(|| (Key::of_this_loop(), state.next_serial()));
        home.slot().unwrap_or_else(|cause| cause.panic());
        if !is_new && !waiters.borrow().contains_key(&ticket) {
            return Poll::Ready(());
        }
        let waiter = Waiter::new(cx.waker());
        let displaced = waiters.borrow_mut().insert(ticket, waiter);
        drop(displaced);
        if is_new {
            // Another poll shows which of the task's waits still stand. See `PollMark`.
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }
}

impl Drop for Drained {
    fn drop(&mut self) {
        if let Some((home, ticket)) = self.ticket {
            home.on_loop(move |_| {
                let removed = state().sets.drained.0.borrow_mut().remove(&ticket);
                drop(removed);
            });
        }
    }
}
