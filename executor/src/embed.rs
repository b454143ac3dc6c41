//! Being driven by another event loop, the *host*.
//!
//! Between runs an embedded loop counts as asleep, so whatever would end a wait rings the bell and
//! makes the loop's descriptor readable.

use std::time::{Duration, Instant};

use crate::driver::Wait;
use crate::state::LoopState;

impl LoopState {
    pub(crate) fn embed(&self) {
        if !self.embedded.replace(true) && !self.running.get() {
            self.return_to_host();
        }
    }

    pub(crate) fn next_timeout(&self) -> Option<Duration> {
        if self.has_work_at_hand() || self.with_mailbox(|mailbox| !mailbox.is_empty()) {
            return Some(Duration::ZERO);
        }
        match self.timers().next_deadline() {
            Wait::No => Some(Duration::ZERO),
            Wait::Until(deadline) => Some(deadline.saturating_duration_since(Instant::now())),
            Wait::Forever => None,
        }
    }

    pub(crate) fn leave_host(&self) {
        if self.embedded.get() {
            self.with_mailbox(|mailbox| mailbox.wake_up());
        }
    }

    pub(crate) fn return_to_host(&self) {
        if self.embedded.get()
            && (!self.with_mailbox(|mailbox| mailbox.fall_asleep()) || self.has_work_at_hand())
        {
            self.nudge_host();
        }
    }

    /// Call this on giving the loop work. It does something only between an embedded loop's runs.
    #[inline]
    pub(crate) fn nudge_host(&self) {
        if self.embedded.get() {
            self.ring_if_between_runs();
        }
    }

    #[cold]
    fn ring_if_between_runs(&self) {
        if !self.running.get() {
            self.with_mailbox(|mailbox| mailbox.ring_if_asleep());
        }
    }
}
