//! Waiting for the loop to run out of work.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::id::{Key, next_serial};
use crate::task::Task;
use crate::waiters::Waiter;

loop_local! {
    /// By ticket. A ticket that is no longer here has been called.
    static WAITERS: RefCell<BTreeMap<u64, Waiter>> = RefCell::new(BTreeMap::new());
}

/// How many referenced tasks wait here, and so do not count as keeping the loop alive.
#[inline]
pub(crate) fn waiting_tasks() -> usize {
    if WAITERS.with_borrow(|waiters| waiters.is_empty()) {
        return 0;
    }
    let ids: BTreeSet<_> =
        WAITERS.with_borrow(|waiters| waiters.values().map(Waiter::task).collect());
    let tasks = ids.into_iter().filter_map(Task::find);
    tasks.filter(|task| task.is_referenced() && !task.is_done() && !task.is_queued()).count()
}

pub(crate) fn take() -> impl Iterator<Item = Waiter> {
    WAITERS.take().into_values()
}

pub(super) fn clear() {
    drop(take());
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
        let is_new = self.ticket.is_none();
        let (home, ticket) =
            *self.ticket.get_or_insert_with(|| (Key::of_this_loop(), next_serial()));
        home.slot().unwrap_or_else(|cause| cause.panic());
        if !is_new && !WAITERS.with_borrow(|waiters| waiters.contains_key(&ticket)) {
            return Poll::Ready(());
        }
        let waiter = Waiter::new(cx.waker());
        drop(WAITERS.with_borrow_mut(|waiters| waiters.insert(ticket, waiter)));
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
            home.on_loop(move |_| drop(WAITERS.with_borrow_mut(|waiters| waiters.remove(&ticket))));
        }
    }
}
