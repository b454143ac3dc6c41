//! The seven phases, and the handles that tick in them.

mod closing;
pub(crate) mod drained;
mod next;
mod notify;
pub(crate) mod pending;
mod poll;
mod watchers;
pub(crate) mod yielding;

use std::fmt;

pub use next::Next;
pub(crate) use next::Place;
pub(crate) use notify::NotifyShared;
pub use notify::{Notify, NotifySender};
pub use watchers::{Check, Idle, Prepare};

use crate::state::state;

/// One step of a turn. The variants are in running order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Work that was put off: results that were known at once, yields, and what a chain left over.
    Pending,
    /// [`Idle`] handles.
    Idle,
    /// [`Prepare`] handles, just before the loop may wait.
    Prepare,
    /// Sockets, signals, results from the thread pool, and wakes from other threads.
    Poll,
    /// [`Check`] handles, just after the loop has waited.
    Check,
    /// Closes resolve here, last in, first out.
    Closing,
    /// Timers and sleeps, by deadline and then in start order.
    Timers,
}

impl Phase {
    /// Every phase, in running order.
    pub const ALL: [Self; 7] = [
        Self::Pending,
        Self::Idle,
        Self::Prepare,
        Self::Poll,
        Self::Check,
        Self::Closing,
        Self::Timers,
    ];

    /// The phase that this thread's loop is in. It is `None` between runs, and for the tasks that
    /// are ready when a run starts.
    #[inline]
    pub fn current() -> Option<Self> {
        state().phase.get()
    }

    /// Its name, in lower case.
    pub fn name(self) -> &'static str {
        ["pending", "idle", "prepare", "poll", "check", "closing", "timers"][self as usize]
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// All that waits for a phase, apart from timers and descriptors.
pub(crate) struct WakeSets {
    pub(crate) pending: pending::PendingQueue,
    pub(crate) yielded: yielding::Yielded,
    pub(crate) watchers: watchers::Watchers,
    pub(crate) notified: notify::Notified,
    pub(crate) closing: closing::ClosingQueue,
    pub(crate) next: next::Awaiting,
    pub(crate) drained: drained::DrainWaiters,
}

impl WakeSets {
    pub(crate) const fn new() -> Self {
        Self {
            pending: pending::PendingQueue::new(),
            yielded: yielding::Yielded::new(),
            watchers: watchers::Watchers::new(),
            notified: notify::Notified::new(),
            closing: closing::ClosingQueue::new(),
            next: next::Awaiting::new(),
            drained: drained::DrainWaiters::new(),
        }
    }

    pub(crate) fn clear(&self) {
        self.pending.clear();
        self.yielded.clear();
        self.watchers.clear();
        self.notified.clear();
        self.closing.clear();
        self.next.clear();
        self.drained.clear();
    }

    /// Whether anything here needs the loop to go round, and not to wait in poll.
    pub(crate) fn want_a_turn(&self) -> bool {
        self.yielded.any_waiting()
            || self.watchers.any_idle()
            || self.notified.is_rung()
            || self.closing.has_entries()
            || self.next.any()
    }
}
