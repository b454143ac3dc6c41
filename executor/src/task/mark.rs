//! Telling whether a task is still where it was.

use super::TaskId;
use crate::state::state;

/// One poll of one task.
///
/// A `poll_*` method never learns that its caller has given up. But once the task has ended, or has
/// been polled again without repeating the call, it has. A wait that is given up in the very poll
/// that made it lapses only with the next.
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
