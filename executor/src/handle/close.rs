//! The three steps of a close, and the closing queue.

use std::cell::{Cell, RefCell};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;

use super::outcome::Outcome;
use super::scope::Scope;
use super::{Abort, Cause, Closed, Closing, Drain, Life, Link, Patience, pending, table};
use crate::error::panic_to_error;
use crate::guest;
use crate::mailbox::notify_outer_loop;
use crate::phase::{self, Phase};
use crate::task::{self, PollMark, Role, Task};
use crate::waiters::{Waiter, Waiters};

pub(super) enum Entry {
    /// A handle that has drained.
    Handle(Link),
    /// A close future that was polled in another phase, after its close had finished.
    Waiter(Waiter),
}

/// Who drops a value. One's drops in one turn are kept in order.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Dropper {
    Poll(PollMark),
    /// The cancelling that follows that poll.
    Cancelling(PollMark),
    GuestTask(u64),
    /// The code around the runs, or teardown.
    OutsideAnyPhase,
}

impl Dropper {
    /// `None` for a drop that was sent from another thread, which has no order with any other.
    fn current() -> Option<Self> {
        match PollMark::now() {
            Some(poll) if Task::current()?.is_cancelled() => Some(Self::Cancelling(poll)),
            Some(poll) => Some(Self::Poll(poll)),
            None => (guest::get().and_then(|guest| guest.current_task()).map(Self::GuestTask))
                .or(Phase::current().is_none().then_some(Self::OutsideAnyPhase)),
        }
    }
}

loop_local! {
    static QUEUE: RefCell<Vec<Entry>> = RefCell::new(Vec::new());
    static LAST_IN_ORDER: RefCell<Option<((u64, Dropper), Link)>> = RefCell::new(None);
    static IS_TEARING_DOWN: Cell<bool> = Cell::new(false);
    /// Is given each listed handle as its close finishes.
    pub(crate) static CLOSE_HOOK: Cell<Option<fn(&Link)>> = Cell::new(None);
}

pub(super) fn enqueue(entry: Entry) {
    QUEUE.with_borrow_mut(|queue| queue.push(entry));
    notify_outer_loop();
}

#[inline]
pub(crate) fn any_queued() -> bool {
    QUEUE.with_borrow(|queue| !queue.is_empty())
}

/// The closing phase's entries, last in, first out.
pub(crate) fn finish_queued() {
    for entry in QUEUE.take().into_iter().rev() {
        match entry {
            Entry::Handle(link) => link.finish_close(),
            Entry::Waiter(waiter) => waiter.wake(),
        }
        task::run_woken();
    }
}

/// From now on, no close waits for what can be cancelled with no loss.
pub(crate) fn begin_teardown() {
    IS_TEARING_DOWN.set(true);
    table::all().iter().for_each(Link::hurry_for_teardown);
}

pub(super) fn clear() {
    drop((QUEUE.take(), LAST_IN_ORDER.take()));
    IS_TEARING_DOWN.set(false);
}

#[derive(Default)]
pub(super) struct CloseState {
    outcome: RefCell<Option<Arc<Outcome>>>,
    pub(super) waiters: Waiters,
    /// The scope of the task that began the close.
    pub(super) began_in: RefCell<Option<Rc<Scope>>>,
    /// The tasks that wait for this close's deadlines.
    pub(super) deadlines: RefCell<Vec<Task>>,
    /// The drain that starts once this close has drained.
    next_in_order: Cell<Option<Task>>,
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

    pub(super) fn closing(&self) -> Closing {
        Closing::new(self.outcome())
    }

    pub(super) fn closed(&self) -> Closed {
        Closed::new(self.outcome())
    }

    pub(super) fn outcome(&self) -> Arc<Outcome> {
        let mut outcome = self.extras().close.outcome.borrow_mut();
        outcome.get_or_insert_with(|| Arc::new(Outcome::new(self))).clone()
    }

    /// Open to draining.
    pub(super) fn begin_close(&self, cause: Cause) {
        if !self.is_open() {
            return;
        }
        self.set_life(Life::Draining);
        self.ticks().end();
        // A close never waits for itself.
        if let Some(scope) = Scope::current().filter(|scope| self.member_above(scope).is_none()) {
            scope.add_close(self);
            if scope.is_forced.get() {
                self.abort();
            }
        }
        let drain = catch_unwind(AssertUnwindSafe(|| self.kind().map(|kind| kind.close(cause))));
        match drain {
            Ok(None | Some(Drain::Now(Ok(())))) => {}
            Ok(Some(Drain::Now(Err(error)))) => self.fail(error),
            Ok(Some(Drain::Later(future))) => drop(self.spawn_drain(future)),
            Ok(Some(Drain::InOrder(future))) => self.keep_in_order(self.spawn_drain(future)),
            Err(panic) => self.fail(panic_to_error(panic)),
        }
        if self.is_forced() {
            self.force_members();
        }
        self.hurry_for_teardown();
        self.advance();
    }

    fn spawn_drain(&self, future: Pin<Box<dyn Future<Output = io::Result<()>>>>) -> Task {
        let unfinished = Unfinished(Some(self.clone()));
        let drain = self.spawn_member(Role::Drain, self.site(), async move {
            unfinished.finish(future.await);
        });
        Scope::of(&drain.local_task()).parent_close.replace(Some(self.clone()));
        drain.local_task()
    }

    fn keep_in_order(&self, drain: Task) {
        let Some(dropper) = Dropper::current() else { return };
        let now = (phase::turn(), dropper);
        if let Some((then, last)) = LAST_IN_ORDER.replace(Some((now, self.clone())))
            && then == now
            && last.life() == Life::Draining
        {
            drain.unschedule();
            last.extras().close.next_in_order.set(Some(drain));
        }
    }

    fn hurry_for_teardown(&self) {
        if IS_TEARING_DOWN.get() && self.drains_with(Patience::None) {
            self.cancel_tasks();
        }
    }

    /// Draining to queued, if nothing is left to wait for. A close that only watches a task has no
    /// owner to begin it, so it goes straight there.
    pub(super) fn advance(&self) {
        let has_begun = self.life() == Life::Draining || self.is_open() && !self.has_owner();
        if has_begun && !self.waits_for_members() {
            self.set_life(Life::Queued);
            pending::withdraw(self);
            enqueue(Entry::Handle(self.clone()));
            self.extras_if_any()
                .and_then(|it| it.close.next_in_order.take())
                .inspect(Task::schedule);
        }
    }

    /// Queued to closed. Runs in the closing phase.
    fn finish_close(&self) {
        while self.deliver_pending_entry() {
            task::run_woken();
        }
        if self.is_listed() {
            table::CLOSED.set(table::CLOSED.get() + 1);
            CLOSE_HOOK.get().inspect(|hook| hook(self));
        }
        self.set_life(Life::Closed);
        let Some(extras) = self.extras_if_any() else {
            return self.leave_table_if_over();
        };
        if let Some(outcome) = &*extras.close.outcome.borrow() {
            outcome.finish();
        }
        extras.close.deadlines.take().iter().for_each(Task::cancel);
        self.dismiss_members();
        if let Some(scope) = extras.close.began_in.take() {
            scope.close_finished(self);
        }
        self.leave_table_if_over();
        extras.close.waiters.drain(Waiter::wake_and_run);
    }

    /// Frees the slot and the kind, once both the loop and the user are done with them.
    pub(super) fn leave_table_if_over(&self) {
        if self.life() == Life::Closed && !self.has_owner() {
            table::remove(self.id().key.slot_anywhere());
            drop(self.extras_if_any().map(|extras| extras.close.outcome.take()));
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
        // Only a deadline and teardown cancel a drain, and each reports its own error.
        if let Some(link) = self.0.take()
            && Task::current().is_some_and(|task| task.is_cancelled())
        {
            link.fail_quietly();
        }
    }
}
