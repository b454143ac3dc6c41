//! Ending a loop without losing what it had accepted.
//!
//! There are five kinds of thing to end, in the order of [`STEPS`]. Each stage takes on one more kind,
//! and has one deadline. It ends what it finds, turns the loop until the closes which that started have
//! finished, and looks again, since destructors can make more. At its deadline it cancels the
//! `on_close` bodies that still run. What belongs to a later stage keeps running meanwhile.
//!
//! Accepted bytes and the pool's jobs have no deadline here, and are waited for after the stages.

use std::io;
use std::panic::Location;
use std::time::Duration;

use crate::driver::{Clock, timers};
use crate::error::{LoopErrorKind, Reporter};
use crate::handle::{Life, Link, close, table};
use crate::inspect::{self, HandleState};
use crate::spawn::spawn_internal;
use crate::task::{self, Role, Task};
use crate::turn::{self, run_outside_any_phase, turn_regardless};
use crate::{guest, mailbox, pool, request};

/// Each is true if it found anything to end.
const STEPS: [fn(&Teardown) -> bool; 5] = [
    |_| cancel_referenced_tasks(),
    |_| cancel_background_tasks(),
    |_| drop_untaken_outputs(),
    Teardown::drop_guests_tasks,
    |_| close_other_handles(),
];
/// Destructors can spawn tasks whose destructors spawn more, for ever.
const MOST_LOOKS: usize = 32;
const SLOW: Duration = Duration::from_secs(3);

pub(crate) fn tear_down(limit: Duration, job_limit: Duration) {
    #[cfg(feature = "sim")]
    task::boot::drop_crashed();
    close::begin_teardown();
    after(SLOW, report_slow_teardown);
    // The first jobs have a thread or are about to get one, so only the rest may be withdrawn.
    let without_a_thread = blocking_jobs().into_iter().skip(pool::blocking_threads()).collect();
    let teardown =
        Teardown { limit, job_limit, jobs_deadline: after(job_limit, || {}), without_a_thread };

    for count in 1..=STEPS.len() {
        teardown.stage(&STEPS[..count]);
    }
    teardown.finish_work();
    // For what the jobs gave back, and the bodies that the last deadline started.
    teardown.stage(&STEPS);

    // What still runs now never ends, and is leaked. That must not cost a socket or a file its bytes.
    table::all().iter().for_each(Link::close);
    teardown.finish_work();
    cancel_tasks(|task| task.role() == Role::Internal);
    run_outside_any_phase();
}

struct Teardown {
    limit: Duration,
    job_limit: Duration,
    jobs_deadline: Task,
    /// The blocking jobs that had no thread to run on.
    without_a_thread: Vec<Task>,
}

impl Teardown {
    fn stage(&self, steps: &[fn(&Self) -> bool]) {
        let (deadline, mut overdue) = (after(self.limit, || {}), Vec::new());
        // A socket that an earlier stage gave up on may be waiting for this one to close its peer.
        overdue.extend(table::all().iter().filter(|link| link.is_delivering()).map(Link::id));
        for _ in 0..MOST_LOOKS {
            // Handles that other threads dropped close as their owners meant them to.
            turn::read_mail(|| {});
            let found = steps.iter().any(|step| step(self));
            run_outside_any_phase();
            // A job that still has its `JoinHandle` may be one that a close is waiting for.
            self.without_a_thread.iter().filter(|job| !job.is_joinable()).for_each(Task::abort);
            let waited =
                finish_closes(|link| overdue.binary_search(&link.id()).is_err(), Some(&deadline));
            if deadline.is_done() || !(found || waited) {
                break;
            }
        }
        if deadline.is_done() {
            table::all().iter().for_each(|link| link.cancel_overdue_body(self.limit));
        }
        deadline.cancel();
        run_outside_any_phase();
    }

    fn finish_work(&self) {
        while finish_closes(|link| link.is_delivering() || link.life() == Life::Queued, None) {
            if !table::all().iter().any(Link::is_delivering) {
                break;
            }
        }
        self.without_a_thread.iter().for_each(Task::abort);
        let (wanted, abandoned): (Vec<_>, Vec<_>) =
            blocking_jobs().into_iter().partition(|job| job.is_referenced());
        if abandoned.len() >= pool::blocking_threads() {
            // They may keep every thread for ever.
            wanted.iter().for_each(Task::abort);
        }
        abandoned.iter().for_each(Task::cancel);
        for job in wanted {
            while !job.is_done() && !self.jobs_deadline.is_done() {
                turn_regardless();
            }
            job.cancel();
        }
        while request::any_out(request::OnPool::Required) {
            turn_regardless();
        }
    }

    /// A body that still runs may need them.
    fn drop_guests_tasks(&self) -> bool {
        let links = table::all();
        let Some(guest) = guest::get().filter(|_| !links.iter().any(Link::has_running_body)) else {
            return false;
        };
        // If the loop has nothing that the guest's jobs could wait for, it can block until they end.
        let may_block = self.job_limit == Duration::MAX
            && !request::any_job_out()
            && links.iter().all(|link| link.life() == Life::Closed);
        let found = may_block.then(|| mailbox::refusing_calls(|| guest.drop_tasks(None))).flatten();
        let found = found.unwrap_or_else(|| guest.drop_tasks(Some(self.job_limit)));
        guest::check_availability();
        found
    }
}

fn cancel_referenced_tasks() -> bool {
    cancel_tasks(|task| task.role().is_users() && task.is_referenced())
}

fn cancel_background_tasks() -> bool {
    blocking_jobs().iter().filter(|job| !job.is_referenced()).for_each(Task::abort);
    cancel_tasks(|task| task.role().is_users())
}

fn drop_untaken_outputs() -> bool {
    let tasks = task::all();
    let any = tasks.iter().any(Task::has_output);
    tasks.iter().filter(|task| task.is_done()).for_each(Task::discard_result);
    any
}

/// Those that are held outside any task. A body that still runs may hold some too.
fn close_other_handles() -> bool {
    let mut links = table::all();
    if links.iter().any(Link::has_running_body) {
        return false;
    }
    links.retain(Link::is_open);
    links.iter().for_each(Link::close);
    !links.is_empty()
}

fn cancel_tasks(chosen: impl Fn(&Task) -> bool) -> bool {
    task::all().iter().filter(|task| !task.is_done() && chosen(task)).map(Task::cancel).count() > 0
}

fn blocking_jobs() -> Vec<Task> {
    task::all()
        .into_iter()
        .filter(|task| task.role() == Role::Blocking && !task.is_done())
        .collect()
}

/// Waits for the chosen closes that have begun, but not for those that background tasks begin meanwhile,
/// since that might never end. True if there were any.
fn finish_closes(chosen: impl Fn(&Link) -> bool, deadline: Option<&Task>) -> bool {
    let mut closes = table::all();
    closes.retain(|link| matches!(link.life(), Life::Draining | Life::Queued) && chosen(link));
    let any = !closes.is_empty();
    while !closes.is_empty() && !deadline.is_some_and(|deadline| deadline.is_done()) {
        turn_regardless();
        while closes.pop_if(|link| link.life() == Life::Closed).is_some() {}
    }
    any
}

/// Calls `action` after `delay` of real time, unless the task that this returns is cancelled first.
fn after(delay: Duration, action: fn()) -> Task {
    let sleep = timers().sleep(delay, Clock::Real, Location::caller());
    let task = spawn_internal(async move {
        sleep.await;
        action();
    });
    task.local_task()
}

fn report_slow_teardown() {
    let mut awaited = inspect::snapshot();
    awaited.handles.retain(|handle| handle.state == HandleState::Draining);
    awaited.tasks.retain(|task| task.referenced);
    awaited.requests.retain(|request| request.keeps_loop_alive);
    let error = io::Error::new(io::ErrorKind::TimedOut, awaited.to_string());
    Reporter::new(LoopErrorKind::SlowTeardown, "teardown", Location::caller()).report(error);
}
