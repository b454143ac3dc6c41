//! How much one poll may do before it has to let the loop turn.

use std::task::{Context, Poll, Waker};

use crate::state::state;

/// Enough for 128 system calls.
pub(super) const FULL: i32 = 1 << 14;
/// How far past the end [`Cost::Check`] may go.
const OVERDRAFT: i32 = -(1 << 11);

/// What an operation that did not have to wait costs its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// A system call.
    Syscall = 128,
    /// Moving bytes to or from a buffer.
    Copy = 1,
    /// Finding that something has happened already. This may overdraw, so that a `select!` hears of
    /// a stop or a deadline even after its other branch has used up the budget.
    Check = 16,
}

/// Charges the current task. If it has nothing left, it is woken after the next poll phase.
///
/// A leaf future that could be ready for ever calls this before it returns `Ready`.
#[inline]
pub fn spend(cx: &Context<'_>, cost: Cost) -> Poll<()> {
    let budget = &state().tasks.budget;
    let floor = if cost == Cost::Check { OVERDRAFT } else { 0 };
    if budget.get() > floor {
        budget.update(|left| left - cost as i32);
        Poll::Ready(())
    } else {
        exhausted(cx.waker())
    }
}

#[cold]
fn exhausted(waker: &Waker) -> Poll<()> {
    let state = state();
    if state.tasks.is_polling() {
        state.sets.yielded.push(waker);
        Poll::Pending
    } else {
        Poll::Ready(())
    }
}
