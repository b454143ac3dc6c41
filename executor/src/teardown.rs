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
/// How many of the stages come before the one that closes what is left.
const STAGES_FOR_TASKS: usize = 3;
/// Cancelling an `on_close` body can start others, and so can cancelling those.
const MOST_EXPIRIES: usize = 8;
/// The limit is checked again and again while a socket drains, which must not be a spin.
const SHORTEST_LIMIT: Duration = Duration::from_millis(5);
const SLOW: Duration = Duration::from_secs(3);

impl LoopState {
    pub(crate) fn tear_down(&self, cleanup_limit: Duration) {
        let _running = self.enter();
        self.tearing_down.set(true);
        after(SLOW, Clock::Real, Location::caller(), report_slow_teardown);
        self.handles.links().iter().for_each(Link::abandon_if_impatient);
        let backlog = self.blocking_backlog();
        // Handles that other threads dropped close as their owners meant them to.
        self.read_mail(|| {});

        let stages: [&dyn Fn(); 5] = [
            &|| self.cancel_referenced_tasks(),
            &|| self.cancel_background_tasks(),
            &|| self.drop_untaken_outputs(),
            &|| self.close_what_is_left(),
            &|| self.wait_for_the_pool(&backlog),
        ];
        let mut waits_for_bodies = true;
        'rounds: for round in 1..=MOST_ROUNDS {
            for (index, stage) in stages.iter().enumerate() {
                // A handle that a latecomer holds is not left over: it closes when that is cancelled.
                if index == STAGES_FOR_TASKS && round < MOST_ROUNDS && self.has_latecomers() {
                    continue 'rounds;
                }
                stage();
                self.run_outside_any_phase();
                // A job that still has its `JoinHandle` may be one that a close is waiting for.
                self.withdraw(backlog.iter().filter(|job| !job.is_joinable()));
                waits_for_bodies = waits_for_bodies && self.finish_closes(cleanup_limit, |_| true);
                if !waits_for_bodies {
                    // Bodies that never end must not cost a socket or a file its bytes.
                    self.finish_closes(Duration::MAX, Link::is_delivering);
                }
            }
            if self.is_empty() {
                break;
            }
        }
        self.cancel_tasks(|task| task.role() == Role::Internal);
        self.run_outside_any_phase();
    }

    fn cancel_referenced_tasks(&self) {
        self.cancel_tasks(|task| task.role().is_users() && task.is_referenced());
    }

    fn cancel_background_tasks(&self) {
        self.cancel_tasks(|task| task.role().is_users());
        self.withdraw(self.blocking_jobs().iter().filter(|job| !job.is_referenced()));
    }

    fn drop_untaken_outputs(&self) {
        for task in self.tasks.all().iter().filter(|task| task.is_done()) {
            self.tasks.discard_result(task);
        }
    }

    /// Whether a destructor or an `on_close` body has spawned a task, or sent a handle through
    /// another thread, since the stage that would have dealt with it.
    fn has_latecomers(&self) -> bool {
        self.read_mail(|| {});
        self.tasks.all().iter().any(|task| task.role().is_users() && !task.is_spent())
            || self.handles.links().iter().any(|link| link.life() == Life::Draining)
    }

    /// Closes the handles that are held outside any task.
    fn close_what_is_left(&self) {
        for link in self.handles.links() {
            link.begin_close(Cause::Dropped);
        }
    }

    fn wait_for_the_pool(&self, backlog: &[Task]) {
        self.withdraw(backlog);
        let (wanted, abandoned): (Vec<_>, Vec<_>) =
            self.blocking_jobs().into_iter().partition(|job| job.is_referenced());
        if abandoned.len() >= self.blocking_threads() {
            // They may keep every thread for ever.
            self.withdraw(&wanted);
        }
        abandoned.iter().for_each(|job| self.tasks.cancel(job));
        for job in wanted {
            while !job.is_done() {
                self.turn_for_teardown();
            }
        }
        while self.requests.any_change_out() {
            self.turn_for_teardown();
        }
    }

    /// The blocking jobs that have no thread to run on. The others are as good as started.
    fn blocking_backlog(&self) -> Vec<Task> {
        self.blocking_jobs().into_iter().skip(self.blocking_threads()).collect()
    }

    fn blocking_threads(&self) -> usize {
        self.with_pool(|pool| pool.blocking_threads())
    }

    /// Cancels those of `jobs` that have not started.
    fn withdraw<'a>(&self, jobs: impl IntoIterator<Item = &'a Task>) {
        jobs.into_iter().for_each(|job| self.tasks.abort(job));
    }

    fn cancel_tasks(&self, chosen: impl Fn(&Task) -> bool) {
        for task in self.tasks.all().iter().filter(|task| chosen(task)) {
            self.tasks.cancel(task);
        }
    }

    /// Waits for the closes that have begun, but not for those that background tasks begin
    /// meanwhile, since that might never end. False if it had to give up.
    fn finish_closes(&self, cleanup_limit: Duration, chosen: fn(&Link) -> bool) -> bool {
        self.run_outside_any_phase();
        let mut closes = self.handles.links();
        closes.retain(|link| matches!(link.life(), Life::Draining | Life::Queued) && chosen(link));
        let mut expiries = 0;
        while !closes.is_empty() && expiries < MOST_EXPIRIES {
            let expired = Rc::new(Cell::new(false));
            let expire = expired.clone();
            let delay = cleanup_limit.max(SHORTEST_LIMIT);
            let limit = after(delay, Clock::Real, Location::caller(), move || expire.set(true));
            while !closes.is_empty() && !expired.get() {
                self.turn_for_teardown();
                while closes.pop_if(|link| link.life() == Life::Closed).is_some() {}
            }
            self.tasks.cancel(&limit);
            // Sockets and files have limits of their own, so only a cancelled body counts.
            if expired.get() && self.cancel_overdue_bodies(cleanup_limit) {
                expiries += 1;
            }
        }
        closes.is_empty()
    }

    fn cancel_overdue_bodies(&self, limit: Duration) -> bool {
        let links = self.handles.links();
        links.iter().filter(|link| link.cancel_if_limited(limit)).count() > 0
    }

    fn turn_for_teardown(&self) {
        self.stop_requested.set(false);
        // The tasks that teardown itself has woken must not be able to end unnoticed before a wait.
        self.tasks.leave_over();
        self.turn(RunMode::Once);
    }

    fn is_empty(&self) -> bool {
        let is_over = |task: &Task| task.role() == Role::Internal || task.is_spent();
        self.tasks.all().iter().all(is_over)
            && self.handles.links().iter().all(|link| link.life() == Life::Closed)
            && !self.requests.any_change_out()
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
