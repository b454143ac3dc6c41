//! Telling tasks that it is time to finish.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use crate::sync::unpoisoned;
use crate::waiters::{Waiter, Waiters};
use crate::yielding::{Cost, spend};

#[derive(Debug, Default)]
struct Shared {
    fired: AtomicBool,
    keys: AtomicU64,
    waiters: Mutex<Waiters>,
}

/// Makes its [`Stopping`]s ready, from any thread.
#[derive(Clone, Debug, Default)]
pub struct StopTrigger(Arc<Shared>);

impl StopTrigger {
    /// A future that is ready once [`fire`](Self::fire) has been called.
    pub fn stopping(&self) -> Stopping {
        Stopping { trigger: self.clone(), key: None }
    }

    /// For [`Kind::waiters`](crate::raw::Kind::waiters).
    pub fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        let waiters = unpoisoned(self.0.waiters.lock());
        each("the stopping of", &waiters);
    }

    /// Wakes all who wait.
    pub fn fire(&self) {
        self.0.fired.store(true, Ordering::Release);
        let waiters = std::mem::take(&mut *unpoisoned(self.0.waiters.lock()));
        waiters.wake_all();
    }
}

/// Becomes ready when a `TaskGroup` or a `Server` starts to close, and stays ready.
///
/// It is `Unpin`, so a loop can `select!` on `&mut stopping` again and again.
///
/// # Cancelling
///
/// Loses nothing.
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Stopping {
    trigger: StopTrigger,
    key: Option<u64>,
}

impl Stopping {
    /// Whether the close has started.
    pub fn is_stopping(&self) -> bool {
        self.trigger.0.fired.load(Ordering::Acquire)
    }
}

impl Future for Stopping {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        if !this.is_stopping() {
            let shared = &this.trigger.0;
            let key = *this.key.get_or_insert_with(|| shared.keys.fetch_add(1, Ordering::Relaxed));
            let waiter = Waiter::new(cx.waker());
            let displaced = unpoisoned(shared.waiters.lock()).insert(key, waiter);
            drop(displaced);
            // Another thread may have fired, and taken the waiters, just before this one joined.
            if !this.is_stopping() {
                return Poll::Pending;
            }
        }
        spend(cx, Cost::Check)
    }
}

impl Clone for Stopping {
    fn clone(&self) -> Self {
        self.trigger.stopping()
    }
}

impl Drop for Stopping {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            let removed = unpoisoned(self.trigger.0.waiters.lock()).remove(key);
            drop(removed);
        }
    }
}
