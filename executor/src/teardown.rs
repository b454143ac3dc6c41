//! Ending a loop without losing what it had accepted.
//!
//! Each stage cancels or closes one class of things, then turns the loop until the closes that
//! this started have finished. Whatever belongs to a later stage keeps running meanwhile.

use std::cell::Cell;
use std::io;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use crate::driver::Clock;
use crate::handle::{Cause, Life, Link};
use crate::inspect::{self, HandleState};
use crate::report::{LoopError, LoopErrorKind};
use crate::state::LoopState;
use crate::task::{Role, Task, after};
use crate::turn::RunMode;

/// Destructors can spawn tasks whose destructors spawn more. What is left after this is leaked.
const MOST_ROUNDS: usize = 32;
/// Cancelling an `on_close` body can start others, and so can cancelling those.
const MOST_EXPIRIES: usize = 8;
/// The limit is checked again and again while a socket drains, which must not be a spin.
const SHORTEST_LIMIT: Duration = Duration::from_millis(5);
const SLOW: Duration = Duration::from_secs(3);

struct Teardown<'a> {
    state: &'a LoopState,
    cleanup_limit: Duration,
    /// The blocking jobs that had no thread to run on. The others are as good as started.
    backlog: Vec<Task>,
    /// Whether a later stage may yet close the other end of a pipe that is draining.
    has_later_stages: bool,
    /// Whether it has come to that, so that the stages until then need not wait for such a pipe.
    is_stuck: bool,
    gave_up_on_bodies: bool,
}

impl LoopState {
    pub(crate) fn tear_down(&self, cleanup_limit: Duration) {
        let _running = self.enter();
        self.tearing_down.set(true);
        after(SLOW, Clock::Real, Location::caller(), report_slow_teardown);
        self.handles.links().iter().for_each(Link::abandon_if_impatient);
        let backlog = self.blocking_jobs().into_iter().skip(self.blocking_threads()).collect();
        // Handles that other threads dropped close as their owners meant them to.
        self.read_mail(|| {});
        Teardown {
            state: self,
            cleanup_limit,
            backlog,
            has_later_stages: true,
            is_stuck: false,
            gave_up_on_bodies: false,
        }
        .run();
    }

    fn blocking_threads(&self) -> usize {
        self.with_pool(|pool| pool.blocking_threads())
    }
}

impl Teardown<'_> {
    fn run(mut self) {
        for round in 1..=MOST_ROUNDS {
            self.stage(Self::cancel_referenced_tasks);
            self.stage(Self::cancel_background_tasks);
            self.stage(Self::drop_untaken_outputs);
            // A handle that a latecomer holds is not left over: it closes when that is cancelled.
            if round < MOST_ROUNDS && self.has_latecomers() {
                continue;
            }
            (self.has_later_stages, self.is_stuck) = (false, false);
            self.stage(Self::close_what_is_left);
            self.stage(Self::wait_for_the_pool);
            if self.is_done() {
                break;
            }
        }
        self.cancel_tasks(|task| task.role() == Role::Internal);
        self.state.run_outside_any_phase();
    }

    fn stage(&mut self, begin: fn(&Self)) {
        begin(self);
        self.state.run_outside_any_phase();
        // A job that still has its `JoinHandle` may be one that a close is waiting for.
        self.withdraw(self.backlog.iter().filter(|job| !job.is_joinable()));
        if !self.gave_up_on_bodies {
            self.finish_closes(|_| true);
        }
        if self.gave_up_on_bodies {
            // Bodies that never end must not cost a socket or a file its bytes.
            self.finish_closes(Link::is_delivering);
        }
    }

    // ---- The stages ----

    fn cancel_referenced_tasks(&self) {
        self.cancel_tasks(|task| task.role().is_users() && task.is_referenced());
    }

    fn cancel_background_tasks(&self) {
        self.cancel_tasks(|task| task.role().is_users());
        self.withdraw(self.state.blocking_jobs().iter().filter(|job| !job.is_referenced()));
    }

    fn drop_untaken_outputs(&self) {
        for task in self.state.tasks.all().iter().filter(|task| task.is_done()) {
            self.state.tasks.discard_result(task);
        }
    }

    /// Closes the handles that are held outside any task.
    fn close_what_is_left(&self) {
        for link in self.state.handles.links() {
            link.begin_close(Cause::Dropped);
        }
    }

    fn wait_for_the_pool(&self) {
        self.withdraw(&self.backlog);
        let (wanted, abandoned): (Vec<_>, Vec<_>) =
            self.state.blocking_jobs().into_iter().partition(|job| job.is_referenced());
        if abandoned.len() >= self.state.blocking_threads() {
            // They may keep every thread for ever.
            self.withdraw(&wanted);
        }
        abandoned.iter().for_each(|job| self.state.tasks.cancel(job));
        for job in wanted {
            while !job.is_done() {
                self.turn();
            }
        }
        while self.state.requests.any_change_out() {
            self.turn();
        }
    }

    /// Cancels those of `jobs` that have not started.
    fn withdraw<'a>(&self, jobs: impl IntoIterator<Item = &'a Task>) {
        jobs.into_iter().for_each(|job| self.state.tasks.abort(job));
    }

    fn cancel_tasks(&self, chosen: impl Fn(&Task) -> bool) {
        for task in self.state.tasks.all().iter().filter(|task| chosen(task)) {
            self.state.tasks.cancel(task);
        }
    }

    // ---- Waiting ----

    /// Waits for the closes that have begun, but not for those that background tasks begin
    /// meanwhile, since that might never end.
    fn finish_closes(&mut self, chosen: fn(&Link) -> bool) {
        self.state.run_outside_any_phase();
        let mut closes = self.state.handles.links();
        closes.retain(|link| matches!(link.life(), Life::Draining | Life::Queued) && chosen(link));
        closes.retain(|link| !(self.is_stuck && link.is_delivering()));
        let mut expiries = 0;
        while !closes.is_empty() {
            let (began, unsent) = (self.state.next_serial(), self.state.io().queued_bytes().1);
            self.turn_up_to_the_limit(&mut closes);
            if closes.is_empty() {
                return;
            }
            if !self.gave_up_on_bodies && self.any_body_runs() {
                // A body that started late gets another period, but an endless chain of them does not.
                self.cancel_bodies_older_than(if expiries == 0 { began } else { u64::MAX });
                expiries += 1;
                if expiries == MOST_EXPIRIES {
                    return self.gave_up_on_bodies = true;
                }
            }
            let nothing_moved = unsent > 0 && self.state.io().queued_bytes().1 == unsent;
            if self.has_later_stages && nothing_moved && !self.any_body_runs() {
                return self.is_stuck = true;
            }
        }
    }

    /// Takes the closes that finish out of `closes`.
    fn turn_up_to_the_limit(&self, closes: &mut Vec<Link>) {
        let expired = Rc::new(Cell::new(false));
        let (expire, delay) = (expired.clone(), self.cleanup_limit.max(SHORTEST_LIMIT));
        let limit = after(delay, Clock::Real, Location::caller(), move || expire.set(true));
        while !closes.is_empty() && !expired.get() {
            self.turn();
            while closes.pop_if(|link| link.life() == Life::Closed).is_some() {}
        }
        self.state.tasks.cancel(&limit);
    }

    fn cancel_bodies_older_than(&self, serial: u64) {
        for link in self.state.handles.links() {
            link.cancel_if_overdue(serial, self.cleanup_limit);
        }
    }

    fn any_body_runs(&self) -> bool {
        self.state.handles.links().iter().any(|link| link.runs_limited_task_older_than(u64::MAX))
    }

    fn turn(&self) {
        self.state.stop_requested.set(false);
        // The tasks that teardown itself has woken must not be able to end unnoticed before a wait.
        self.state.tasks.leave_over();
        self.state.turn(RunMode::Once);
    }

    /// Whether a destructor or an `on_close` body has spawned a task, or sent a handle through
    /// another thread, since the stage that would have dealt with it.
    fn has_latecomers(&self) -> bool {
        self.state.read_mail(|| {});
        self.state.tasks.all().iter().any(|task| task.role().is_users() && !task.is_spent())
            || self.any_body_runs()
    }

    fn is_done(&self) -> bool {
        let is_over = |task: &Task| task.role() == Role::Internal || task.is_spent();
        self.state.tasks.all().iter().all(is_over)
            && self.state.handles.links().iter().all(|link| link.life() == Life::Closed)
            && !self.state.requests.any_change_out()
    }
}

fn report_slow_teardown() {
    let mut awaited = inspect::snapshot();
    awaited.handles.retain(|handle| handle.state == HandleState::Draining);
    awaited.tasks.retain(|task| task.referenced);
    awaited.requests.retain(|request| request.keeps_loop_alive);
    LoopError {
        kind: LoopErrorKind::SlowTeardown,
        subject: "teardown",
        site: Location::caller(),
        error: io::Error::new(io::ErrorKind::TimedOut, awaited.to_string()),
    }
    .report();
}
