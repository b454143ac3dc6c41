//! Telling whether a task is still where it was.

use super::TaskId;
use crate::state::state;

/// One poll of one task.
///
/// A `poll_*` method never learns that its caller has given up. But if the task has not been polled
/// again, it cannot have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollMark {
    task: TaskId,
    polls: u32,
}

impl PollMark {
    /// The poll that is under way, if any is.
    #[inline]
    pub fn now() -> Option<Self> {
        let task = state().tasks.current()?;
        Some(Self { task: task.id(), polls: task.polls() })
    }

    /// Whether the task has been neither polled, woken nor cancelled since.
    #[inline]
    pub fn is_latest(self) -> bool {
        let task = state().tasks.find(self.task);
        task.is_some_and(|task| task.polls() == self.polls && !task.is_queued() && !task.is_done())
    }
}
