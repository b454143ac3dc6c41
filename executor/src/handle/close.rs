//! The three steps of a close.

use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use super::outcome::Outcome;
use super::{Abort, Cause, Closed, Closing, Drain, Life, Link, Scope};
use crate::report::panic_to_error;
use crate::state::{add, state};
use crate::task::{Role, Task};
use crate::waiters::Waiters;

#[derive(Default)]
pub(super) struct CloseState {
    outcome: RefCell<Option<Arc<Outcome>>>,
    pub(super) waiters: Waiters,
    /// The scope of the task that began the close.
    pub(super) began_in: RefCell<Option<Rc<Scope>>>,
    /// The tasks that wait for this close's deadlines.
    pub(super) deadlines: RefCell<Vec<Task>>,
    pub(super) forced: Cell<Option<Abort>>,
}

impl Link {
    /// Starts the close, as a drop of the last owner would.
    pub fn close(&self) {
        self.begin_close(Cause::Dropped);
    }

    /// Makes `error` the result of the close, unless an earlier error is.
    pub fn fail(&self, error: io::Error) {
        self.outcome().fail(error);
    }

    /// Notes that the user has been given the close's error, so that the error hook is not.
    pub fn error_was_seen(&self) {
        self.outcome().mark_seen();
    }

    pub(crate) fn closing(&self) -> Closing {
        Closing::new(self.outcome())
    }

    pub(crate) fn closed(&self) -> Closed {
        Closed::new(self.outcome())
    }

    pub(super) fn outcome(&self) -> Arc<Outcome> {
        let mut outcome = self.ties().close.outcome.borrow_mut();
        outcome.get_or_insert_with(|| Arc::new(Outcome::new(self))).clone()
    }

    /// Open to draining.
    pub(crate) fn begin_close(&self, cause: Cause) {
        if !self.is_open() {
            return;
        }
        self.set_life(Life::Draining);
        self.ticks().end();
        // A close never waits for itself.
        if let Some(scope) = Scope::current().filter(|scope| self.member_above(scope).is_none()) {
            scope.adopt(self);
            if scope.is_forced() {
                self.abort();
            }
        }
        let drain = catch_unwind(AssertUnwindSafe(|| self.kind().map(|kind| kind.close(cause))));
        match drain {
            Ok(None | Some(Drain::Now(Ok(())))) => {}
            Ok(Some(Drain::Now(Err(error)))) => self.fail(error),
            Ok(Some(Drain::Later(future))) => self.spawn_drain(future),
            Err(panic) => self.fail(panic_to_error(panic)),
        }
        if self.is_forced() {
            self.force_members();
        }
        self.abandon_if_impatient();
        self.advance();
    }

    fn spawn_drain(&self, future: Pin<Box<dyn Future<Output = io::Result<()>>>>) {
        let unfinished = Unfinished(Some(self.clone()));
        let drain = self.spawn_member(Role::Drain, self.site(), async move {
            unfinished.finish(future.await);
        });
        Scope::of(&drain.local_task()).set_heir(self);
    }

    /// Draining to queued, if nothing is left to wait for. A close that only watches a task has no
    /// owner to begin it, so it goes straight there.
    pub(crate) fn advance(&self) {
        let has_begun = self.life() == Life::Draining || self.is_open() && !self.has_owner();
        if has_begun && !self.waits_for_members() {
            self.set_life(Life::Queued);
            state().sets.pending.withdraw(self);
            state().sets.closing.push_handle(self.clone());
        }
    }

    /// Queued to closed. Runs in the closing phase.
    pub(crate) fn finish_close(&self) {
        let state = state();
        while self.deliver_pending_entry() {
            state.run_woken();
        }
        if self.is_listed() {
            add(&state.counters.handles_closed, 1);
            state.observer.note_close(self);
        }
        self.set_life(Life::Closed);
        let Some(ties) = self.ties_if_any() else {
            return self.leave_table_if_over();
        };
        if let Some(outcome) = &*ties.close.outcome.borrow() {
            outcome.finish();
        }
        for deadline in ties.close.deadlines.take() {
            state.tasks.cancel(&deadline);
        }
        self.dismiss_members();
        if let Some(scope) = ties.close.began_in.take() {
            scope.close_finished(self);
        }
        self.leave_table_if_over();
        ties.close.waiters.drain(|waiter| {
            waiter.wake();
            state.run_woken();
        });
    }

    /// Frees the slot and the kind, once both the loop and the user are done with them.
    pub(super) fn leave_table_if_over(&self) {
        if self.life() == Life::Closed && !self.has_owner() {
            state().handles.remove(self.key().slot_anywhere());
            drop(self.ties_if_any().map(|ties| ties.close.outcome.take()));
        }
    }
}

/// Keeps a drain that was cancelled from passing for one that succeeded.
struct Unfinished(Option<Link>);

impl Unfinished {
    fn finish(mut self, result: io::Result<()>) {
        if let (Some(link), Err(error)) = (self.0.take(), result) {
            link.fail(error);
        }
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        // Only a deadline and teardown cancel a drain, and they speak for themselves.
        if let Some(link) = self.0.take()
            && state().tasks.current().is_some_and(|task| task.is_cancelled())
        {
            link.fail_quietly();
        }
    }
}
