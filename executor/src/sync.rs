//! The primitives that threads share, in one place so that loom can stand in for them, and
//! what keeps a panic on one from spreading.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{LockResult, PoisonError};

#[cfg(all(test, phaseloop_loom))]
pub(crate) mod model;
#[cfg(not(all(test, phaseloop_loom)))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};
    pub(crate) use std::sync::{Condvar, Mutex, MutexGuard, RwLock};
    pub(crate) use std::thread;

    pub(crate) use crossbeam_queue::SegQueue;
}

#[cfg(all(test, phaseloop_loom))]
pub(crate) use model::*;
#[cfg(not(all(test, phaseloop_loom)))]
pub(crate) use real::*;

/// Ignores poisoning: no lock of ours guards an update that a panic could leave half done.
pub(crate) fn unpoisoned<T>(result: LockResult<T>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}

/// Runs a user's code where a panic has nowhere to go. The panic hook has printed it already.
pub(crate) fn contain(code: impl FnOnce()) {
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(code)) {
        // The payload's own destructor can panic too.
        mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}
