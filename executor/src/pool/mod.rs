//! The thread pool.
//!
//! It has three lanes, each with threads and a limit of its own, so that slow lookups or a user's
//! blocking jobs can never keep file work waiting.

mod job;
mod lane;
#[cfg(all(test, phaseloop_loom))]
mod models;
#[cfg(feature = "sim")]
mod simulated;
mod threads;

use std::cell::RefCell;

pub(crate) use job::current_task;
pub use job::{Job, JobClass, Work};
use lane::Lane;
pub use threads::{AroundThread, Threads};

struct Pool {
    blocking: Lane<Work>,
    files: Lane<Work>,
    lookups: Lane<Work>,
}

loop_local! {
    static POOL: RefCell<Option<Pool>> = RefCell::new(None);
}

/// Each number is the most threads that a lane may use.
pub(crate) fn install(blocking: usize, files: usize, lookups: usize, threads: &Threads) {
    let pool = Pool {
        blocking: Lane::new("phaseloop-blocking", blocking, threads.clone()),
        files: Lane::new("phaseloop-files", files, threads.clone()),
        lookups: Lane::new("phaseloop-lookups", lookups, threads.clone()),
    };
    POOL.replace(Some(pool));
}

pub(crate) fn clear() {
    drop(POOL.take());
}

pub(crate) fn blocking_threads() -> usize {
    with_lane(None, Lane::limit)
}

/// A `spawn_blocking` job has no class.
fn with_lane<R>(class: Option<JobClass>, use_it: impl FnOnce(&Lane<Work>) -> R) -> R {
    POOL.with(|pool| {
        let pool = pool.borrow();
        let pool = pool.as_ref().expect("a loop has a pool");
        use_it(match class {
            None => &pool.blocking,
            Some(JobClass::Change | JobClass::Query) => &pool.files,
            Some(JobClass::Lookup) => &pool.lookups,
        })
    })
}
