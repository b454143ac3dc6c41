//! Starting tasks.

use std::panic::Location;
use std::sync::Arc;

use crate::handle::JoinHandle;
use crate::id::{HandleId, Site};
use crate::pool::{self, Job};
use crate::task::{Role, Task};
use crate::{driver, flush, guest};

/// Runs `future` as a task on this thread's loop. It need not be `Send`.
///
/// The task is first polled once the caller has yielded, in the same phase. Dropping the
/// [`JoinHandle`] detaches it. A panic is caught, and goes to whoever awaits the handle or else to
/// the loop's error hook.
///
/// # Panics
///
/// If this thread has no loop. Other threads spawn through a `Remote`.
#[inline]
#[track_caller]
pub fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    JoinHandle::spawn(Role::Spawned, Location::caller(), future)
}

/// [`spawn`], with a name for listings, traces and the slow-poll hook.
#[track_caller]
pub fn spawn_named<F: Future + 'static>(
    name: impl Into<Arc<str>>,
    future: F,
) -> JoinHandle<F::Output> {
    spawn_at(Location::caller(), name, future)
}

/// [`spawn_named`], on behalf of the code at `site`.
#[track_caller]
pub fn spawn_at<F: Future + 'static>(
    site: Site,
    name: impl Into<Arc<str>>,
    future: F,
) -> JoinHandle<F::Output> {
    let (name, handle) = (name.into(), JoinHandle::spawn(Role::Spawned, site, future));
    handle.local_task().extras().name.get_or_init(|| name);
    handle
}

/// Spawns a task that serves a handle. It is unlisted and unreferenced, and teardown cancels it
/// only after every handle has closed.
#[track_caller]
pub fn spawn_internal<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    JoinHandle::spawn(Role::Internal, Location::caller(), future)
}

/// Runs `job` on the thread pool. Its result arrives in the poll phase.
///
/// It starts after the writes so far have reached their sockets and files. Threads start as they are
/// needed, up to the builder's `blocking_threads`, and beyond that jobs wait their turn.
/// [`JoinHandle::abort`] cancels a job that has not started. Teardown waits for those that have a
/// thread, unless they are unreferenced.
///
/// If no thread can be started, the handle gives a panic error that says why.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn spawn_blocking<F, T>(job: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let first = driver::io().before_blocking_job();
    let around = guest::get().map(|guest| guest.around_a_job());
    let job = || {
        first.into_iter().for_each(|first| first());
        let Some(around) = around else { return job() };
        let (mut job, mut output) = (Some(job), None);
        around(&mut || output = job.take().map(|job| job()));
        output.expect("the job has run")
    };
    flush::flush_now();
    let site = Location::caller();
    let (job, work) = Job::of_a_task(site, job);
    let withdraw = job.withdrawer();
    let handle = JoinHandle::spawn(Role::Blocking, site, async {
        job.await.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error.to_string())))
    });
    handle.local_task().extras().job.get_or_init(|| withdraw);
    work.queue_for(handle.id());
    handle
}

/// The id of the task, or the blocking job, that is running.
///
/// # Panics
///
/// Outside any.
#[track_caller]
pub fn id() -> HandleId {
    try_id().expect("there is no phaseloop task running on this thread")
}

/// [`id`], or `None` outside any task. The future of a `block_on` is not one, as in tokio.
pub fn try_id() -> Option<HandleId> {
    let task = Task::current().filter(|task| task.role() != Role::Root);
    task.map(|task| task.handle_id()).or_else(pool::current_task)
}
