//! Which simulated host a task belongs to.
//!
//! A crash runs no destructor, and a future cannot be freed without running them. So a crashed task is
//! only never polled again, and is dropped when the simulation is over.

use std::cell::Cell;

use super::header::CANCELLED;
use super::{Task, all, outside_any_task};
use crate::simulation::{self, Boot};

loop_local! {
    static OUTSIDE_TASKS: Cell<Boot> = Cell::new(Boot(0));
    static IS_OVER: Cell<bool> = Cell::new(false);
}

impl Boot {
    /// That of the code that is running.
    pub fn current() -> Self {
        Task::current().map_or(OUTSIDE_TASKS.get(), |task| task.boot())
    }

    /// Runs `code` as this boot's, and as no task's.
    pub fn enter<R>(self, code: impl FnOnce() -> R) -> R {
        OUTSIDE_TASKS.during(self, || outside_any_task(code))
    }

    pub(crate) fn stop_tasks(self) {
        self.note_crash();
        all().iter().filter(|task| task.boot() == self).for_each(Task::stop_if_crashed);
    }
}

impl Task {
    fn boot(&self) -> Boot {
        self.extras.get().map_or(Boot(0), |extras| extras.boot.get())
    }

    #[inline]
    pub(super) fn inherit_boot(&self) {
        if simulation::is_running() && Boot::current() != Boot(0) {
            self.extras().boot.set(Boot::current());
            self.stop_if_crashed();
        }
    }

    pub(crate) fn has_crashed(&self) -> bool {
        self.boot().has_crashed()
    }

    fn stop_if_crashed(&self) {
        if self.has_crashed() {
            self.set_referenced(false);
            self.replace_flag(CANCELLED, true);
            self.extras().job.get().map(|job| job.withdraw());
        }
    }
}

pub(super) fn may_drop_crashed() -> bool {
    IS_OVER.get()
}

/// Teardown has begun.
pub(crate) fn drop_crashed() {
    IS_OVER.set(true);
    all().iter().filter(|task| task.has_crashed()).for_each(Task::cancel);
}

pub(super) fn clear() {
    IS_OVER.set(false);
}
