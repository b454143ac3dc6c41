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
        let tasks = &state().tasks;
        tasks
            .is_polling()
            .then(|| Self { task: tasks.current_id(), polls: tasks.current_poll.get() })
    }

    /// Whether the task has neither ended nor been polled since.
    #[inline]
    pub fn is_latest(self) -> bool {
        state()
            .tasks
            .find(self.task)
            .is_some_and(|task| task.polls() == self.polls && !task.is_done())
    }
}
