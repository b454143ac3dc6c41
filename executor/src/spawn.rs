//! Starting tasks.

use std::panic::Location;
use std::sync::Arc;

use crate::handle::JoinHandle;
use crate::pool::Job;
use crate::task::Role;
use crate::{driver, flush};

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
    let (name, handle) = (name.into(), spawn(future));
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
/// It starts after the writes so far have reached their sockets and files. Threads start as they are needed, up to the builder's
/// `blocking_threads`, and beyond that jobs wait their turn. [`JoinHandle::abort`] cancels a job that
/// has not started. Teardown waits for those that have a thread, unless they are unreferenced.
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
    let job = || {
        first.into_iter().for_each(|first| first());
        job()
    };
    flush::flush_now();
    let site = Location::caller();
    let job = Job::spawn_blocking(site, job);
    let withdraw = job.withdrawer();
    let handle = JoinHandle::spawn(Role::Blocking, site, async {
        job.await.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error.to_string())))
    });
    handle.local_task().extras().job.get_or_init(|| withdraw);
    handle
}
