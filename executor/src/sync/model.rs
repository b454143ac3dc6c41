//! loom's primitives, and stand-ins where it has none or falls short.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::LockResult;
use std::sync::atomic::Ordering::{self, Acquire, Release};
use std::time::Duration;

pub(crate) use loom::sync::atomic::{AtomicU32, AtomicUsize, fence};
pub(crate) use loom::sync::{Mutex, MutexGuard, RwLock};
pub(crate) use loom::thread;

use super::unpoisoned;

/// loom leaves a store unordered against a racing swap, so a load can return a value that the store
/// has overwritten, which no real machine allows. Swaps are ordered, so here a store is one.
pub(crate) struct AtomicBool(loom::sync::atomic::AtomicBool);

impl AtomicBool {
    pub(crate) fn new(value: bool) -> Self {
        Self(loom::sync::atomic::AtomicBool::new(value))
    }

    pub(crate) fn load(&self, order: Ordering) -> bool {
        self.0.load(order)
    }

    pub(crate) fn store(&self, value: bool, order: Ordering) {
        self.swap(value, order);
    }

    pub(crate) fn swap(&self, value: bool, order: Ordering) -> bool {
        self.0.swap(value, order)
    }
}

/// A queue with one consumer. All that loom sees of it is a release and an acquire, so a model cannot
/// lean on the stronger orderings that crossbeam happens to use.
pub(crate) struct SegQueue<T> {
    pushed: AtomicUsize,
    /// The items and how many have been popped, behind a lock that loom does not see.
    items: std::sync::Mutex<(VecDeque<T>, usize)>,
}

impl<T> SegQueue<T> {
    pub(crate) fn new() -> Self {
        Self { pushed: AtomicUsize::new(0), items: Default::default() }
    }

    pub(crate) fn push(&self, item: T) {
        // loom switches threads only ahead of its own operations, so these two are one step.
        self.pushed.fetch_add(1, Release);
        unpoisoned(self.items.lock()).0.push_back(item);
    }

    pub(crate) fn pop(&self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let (items, popped) = &mut *unpoisoned(self.items.lock());
        *popped += 1;
        items.pop_front()
    }

    pub(crate) fn len(&self) -> usize {
        let pushed = self.pushed.load(Acquire);
        pushed - unpoisoned(self.items.lock()).1
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// When a timed wait runs out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expiry {
    Never,
    AtOnce,
    /// In the very moment that it is notified.
    WhenNotified,
}

thread_local! {
    /// All the threads of a model share one real thread.
    pub(crate) static EXPIRY: Cell<Expiry> = const { Cell::new(Expiry::Never) };
}

pub(crate) struct Condvar(loom::sync::Condvar);

pub(crate) struct WaitTimeoutResult(bool);

impl Condvar {
    pub(crate) fn new() -> Self {
        Self(loom::sync::Condvar::new())
    }

    pub(crate) fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let expiry = EXPIRY.get();
        let guard = if expiry == Expiry::AtOnce { guard } else { unpoisoned(self.0.wait(guard)) };
        Ok((guard, WaitTimeoutResult(expiry != Expiry::Never)))
    }

    pub(crate) fn notify_one(&self) {
        self.0.notify_one();
    }

    pub(crate) fn notify_all(&self) {
        self.0.notify_all();
    }
}

impl WaitTimeoutResult {
    pub(crate) fn timed_out(&self) -> bool {
        self.0
    }
}

/// A count that threads raise and wait for. A wait that nobody ends is a deadlock, which loom reports.
#[derive(Default)]
pub(crate) struct Tally {
    count: Mutex<usize>,
    raised: loom::sync::Condvar,
}

impl Tally {
    pub(crate) fn raise(&self) {
        *unpoisoned(self.count.lock()) += 1;
        self.raised.notify_all();
    }

    pub(crate) fn wait_for(&self, wanted: usize) {
        let mut count = unpoisoned(self.count.lock());
        while *count < wanted {
            count = unpoisoned(self.raised.wait(count));
        }
    }
}
