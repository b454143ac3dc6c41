//! The thread pool.
//!
//! It has three lanes, each with threads and a limit of its own, so that slow lookups or a user's
//! blocking jobs can never keep file work waiting.

mod job;
mod lane;
#[cfg(all(test, phaseloop_loom))]
mod models;

use std::panic::Location;

pub(crate) use job::Withdraw;
pub use job::{Job, JobClass, Work};
use lane::Lane;

use crate::executor::Config;
use crate::state::{LoopState, current_loop};
use crate::task::{JoinHandle, Role};

pub(crate) struct Pool {
    blocking: Lane<Work>,
    files: Lane<Work>,
    lookups: Lane<Work>,
}

impl Pool {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            blocking: Lane::new("phaseloop-blocking", config.blocking_threads),
            files: Lane::new("phaseloop-files", config.file_threads),
            lookups: Lane::new("phaseloop-lookups", config.lookup_threads),
        }
    }

    pub(crate) fn blocking_threads(&self) -> usize {
        self.blocking.limit()
    }

    fn lane(&self, class: JobClass) -> &Lane<Work> {
        match class {
            JobClass::Blocking => &self.blocking,
            JobClass::Change | JobClass::Query => &self.files,
            JobClass::Lookup => &self.lookups,
        }
    }
}

impl LoopState {
    pub(crate) fn with_pool<R>(&self, use_it: impl FnOnce(&Pool) -> R) -> R {
        use_it(self.pool.borrow().as_ref().expect("a loop has a pool"))
    }
}

/// Runs `job` on the thread pool. Its result arrives in the poll phase.
///
/// Queued socket writes are sent first. Threads start as they are needed, up to the builder's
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
    let first = current_loop().io().before_blocking_job();
    let job = || {
        first.into_iter().for_each(|first| first());
        job()
    };
    crate::flush::flush_now();
    let site = Location::caller();
    let job = Job::spawn(JobClass::Blocking, "spawn_blocking", site, job);
    let withdraw = job.withdrawer();
    let handle = JoinHandle::spawn(Role::Blocking, site, async {
        job.await.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error.to_string())))
    });
    handle.local_task().extras().job.get_or_init(|| withdraw);
    handle
}
