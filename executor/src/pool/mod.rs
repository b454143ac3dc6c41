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
use std::sync::mpsc::Receiver;
use std::time::Duration;

pub(crate) use job::current_task;
pub use job::{Job, JobClass, Work};
use lane::Lane;
pub use threads::Threads;

use crate::request::{self, OnPool};

/// How long teardown waits for threads to end. One whose job has been abandoned may never.
const LONGEST_EXIT: Duration = Duration::from_secs(1);

struct Pool {
    blocking: Lane<Work>,
    files: Lane<Work>,
    lookups: Lane<Work>,
    /// Hangs up when the threads have ended that have a user's code to run as they do.
    ended: Receiver<()>,
    has_stop_hook: bool,
}

loop_local! {
    static POOL: RefCell<Option<Pool>> = RefCell::new(None);
}

/// Each number is the most threads that a lane may use.
pub(crate) fn install(blocking: usize, files: usize, lookups: usize, threads: &Threads) {
    let ((watched, ended), has_stop_hook) = (threads.watched(), threads.on_stop.is_some());
    let others = if has_stop_hook { &watched } else { threads };
    let pool = Pool {
        files: Lane::new("phaseloop-files", files, others.clone()),
        lookups: Lane::new("phaseloop-lookups", lookups, others.clone()),
        blocking: Lane::new("phaseloop-blocking", blocking, watched),
        ended,
        has_stop_hook,
    };
    POOL.replace(Some(pool));
}

/// Ends the threads, and waits for their hooks and for the destructors of the jobs' thread-locals.
pub(crate) fn clear() {
    let Some(Pool { blocking, files, lookups, ended, has_stop_hook }) = POOL.take() else { return };
    drop((blocking, files, lookups));
    if has_stop_hook || !request::any_out(OnPool::OfATask) {
        let _ = ended.recv_timeout(LONGEST_EXIT);
    }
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
