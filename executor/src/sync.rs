//! The primitives that threads share, in one place so that loom can stand in for them.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicUsize, fence};
pub(crate) use std::sync::{Condvar, Mutex, MutexGuard, RwLock};
pub(crate) use std::thread;

pub(crate) use crossbeam_queue::SegQueue;

use std::sync::{LockResult, PoisonError};

/// Ignores poisoning: no lock of ours guards an update that a panic could leave half done.
pub(crate) fn unpoisoned<T>(result: LockResult<T>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}
