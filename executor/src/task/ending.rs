//! How a task ends: cancelled or finished, and then released once nobody can want its result.

use super::cell::Ended;
use super::header::Flag;
use super::{Role, Scheduler, Task};
use crate::report::{LoopError, LoopErrorKind, Panic, contain, panic_to_error};
use crate::state::{recount, state};

impl Scheduler {
    /// Drops the task's future when its turn comes, in place of the next poll.
    pub(crate) fn cancel(&self, task: &Task) {
        if !task.is_done() {
            task.set(Flag::Cancelled, true);
            self.schedule(task);
        }
    }

    /// Cancels the task, unless it stands for a job that has started and so cannot be stopped.
    pub(crate) fn abort(&self, task: &Task) {
        if task.job().is_none_or(|job| job.withdraw()) {
            self.cancel(task);
        }
    }

    #[inline]
    pub(super) fn finish(&self, task: &Task, ended: Ended) {
        recount(&self.referenced, task.is_referenced(), false);
        task.set(Flag::Done, true);
        if let Err(panic) = ended {
            contain(|| drop(task.empty()));
            task.extras().panic.replace(Some(panic));
        }
        if !task.is_joinable() {
            self.release(task);
        } else if let Some(joiner) = task.joiner.take() {
            contain(|| joiner.wake());
        } else if task.role() == Role::Root {
            state().stop_requested.set(true);
        }
        if let Some(scope) = task.scope() {
            scope.task_ended();
        }
    }

    /// [`detach`](Self::detach), with a short cut for a task whose output has been taken.
    #[inline]
    pub(super) fn detach_at(&self, slot: usize) {
        let spent =
            self.table.borrow_mut().remove_if(slot, |task| task.is_spent() && !task.has_extras());
        if spent.is_none() {
            self.detach(&self.at(slot));
        }
    }

    /// The `JoinHandle` has gone.
    pub(crate) fn detach(&self, task: &Task) {
        task.set(Flag::Joinable, false);
        if task.is_done() {
            self.release(task);
        } else {
            drop(task.joiner.take());
        }
    }

    #[inline]
    fn release(&self, task: &Task) {
        self.discard_result(task);
        // That ran a destructor, which may have released this task already and reused its slot.
        let removed = self.table.borrow_mut().remove_if(task.id().slot(), |tenant| tenant.is(task));
        drop(removed);
    }

    /// Drops an output, or reports a panic, that nobody will take.
    #[inline]
    pub(crate) fn discard_result(&self, task: &Task) {
        if let Some(panic) = task.empty().err().or_else(|| task.take_panic()) {
            report_panic(task, panic);
        }
    }
}

impl Task {
    /// Whether it is done, with nothing left for a user's destructor to run on.
    #[inline]
    pub(crate) fn is_spent(&self) -> bool {
        self.is_done() && !self.has_output()
    }
}

/// Gives the panic to the close that waits for this task, or else to the error hook.
#[cold]
fn report_panic(task: &Task, panic: Panic) {
    let error = panic_to_error(panic);
    match task.scope().and_then(|scope| scope.heir()) {
        Some(close) => close.fail(error),
        None => {
            let (kind, subject, site) = (LoopErrorKind::Panic, "task", task.site());
            LoopError { kind, subject, site, error }.report();
        }
    }
}
