//! The turn.
//!
//! ```text
//! timers (once, as a default run starts)
//! turn:  pending, idle, prepare, poll, pending again (up to 8 passes), check, closing, timers
//! ```

use std::time::Instant;

use crate::driver::Wait;
use crate::phase::Phase;
use crate::state::{LoopState, add};

/// libuv's limit on the pending passes that follow poll.
const PENDING_PASSES_AFTER_POLL: usize = 8;

/// How long a run goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunMode {
    /// Until the loop is no longer alive, or [`stop`](crate::stop) is called.
    #[default]
    Default,
    /// One turn, which waits in poll if there is nothing to do.
    Once,
    /// One turn, which never waits.
    NoWait,
}

impl LoopState {
    /// Runs the loop, and says whether it is still alive.
    pub(crate) fn run(&self, mode: RunMode) -> bool {
        let _running = self.enter();
        let stopped_beforehand = self.stop_requested.get();
        let mut alive = if stopped_beforehand {
            self.is_alive()
        } else {
            self.run_outside_any_phase();
            self.is_alive_after_draining()
        };
        if !alive {
            self.timers().refresh_clock();
        } else if mode == RunMode::Default && !self.stop_requested.get() {
            self.timers_pass();
        }
        // A host that is told of an event must be able to clear it, even on a dead loop.
        let hosted = mode == RunMode::NoWait && self.embedded.get();
        while (alive || hosted) && !self.stop_requested.get() {
            self.turn(mode);
            alive = self.is_alive_after_draining();
            if mode != RunMode::Default {
                break;
            }
        }
        alive
    }

    pub(crate) fn turn(&self, mode: RunMode) {
        let started = self.observer.start();
        add(&self.turn, 1);
        let may_wait = match mode {
            RunMode::Default => true,
            RunMode::Once => !self.has_pending() && !self.sets.watchers.any_idle(),
            RunMode::NoWait => false,
        };

        self.pending_pass();
        self.watchers_pass(Phase::Idle);
        self.watchers_pass(Phase::Prepare);
        self.poll_pass(may_wait && !self.stop_requested.get());
        for _ in 0..PENDING_PASSES_AFTER_POLL {
            if !self.has_pending() {
                break;
            }
            self.pending_pass();
        }
        self.watchers_pass(Phase::Check);
        self.closing_pass();
        self.timers_pass();

        self.observer.end_turn(started);
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.tasks.referenced_count() > self.sets.drained.excused_tasks()
            || self.handles.hold_the_loop()
            || self.requests.hold_the_loop()
            || self.sets.pending.has_entries()
            || self.sets.closing.has_entries()
            || self.io().queued_bytes().1 > 0
            || self.with_mailbox(|mailbox| mailbox.has_errands())
    }

    /// How long poll may wait.
    pub(crate) fn poll_timeout(&self) -> Wait {
        if self.has_work_at_hand() || !self.is_alive() {
            Wait::No
        } else {
            self.timers().next_deadline()
        }
    }

    pub(crate) fn has_work_at_hand(&self) -> bool {
        self.has_pending() || self.tasks.has_ready() || self.sets.want_a_turn()
    }

    /// One pass of a phase: its own entries, then those who await the phase itself, then the writes
    /// that all of them queued. `entries` runs the woken tasks after each one.
    #[inline]
    pub(crate) fn pass(&self, phase: Phase, entries: impl FnOnce()) {
        let started = self.observer.start();
        self.set_phase(Some(phase));
        let awaiting = self.sets.next.take(phase);
        entries();
        for waiter in awaiting.into_iter().flatten() {
            waiter.wake();
            self.run_woken();
        }
        self.end_pass(started);
    }

    fn timers_pass(&self) {
        let timers = self.timers();
        timers.refresh_clock();
        self.pass(Phase::Timers, || {
            timers.collect_due();
            while timers.fire_one() {
                self.run_woken();
            }
        });
    }

    pub(crate) fn run_outside_any_phase(&self) {
        let started = self.observer.start().filter(|_| self.tasks.has_ready());
        self.run_woken();
        self.end_pass(started);
    }

    #[inline]
    fn end_pass(&self, started: Option<Instant>) {
        if crate::flush::end_pass() {
            // The tasks that this woke were waiting for a write, which libuv reports in pending.
            self.tasks.leave_over();
        }
        self.observer.end_pass(self.phase.get(), started);
        self.set_phase(None);
    }

    #[inline]
    fn set_phase(&self, phase: Option<Phase>) {
        self.counters.settle();
        self.phase.set(phase);
    }

    pub(crate) fn enter(&self) -> Running<'_> {
        assert!(
            !self.running.replace(true),
            "this phaseloop loop is already running: a run cannot be nested inside one of its own \
             tasks, so await the future instead"
        );
        self.leave_host();
        crate::flush::set_in_run(true);
        self.observer.begin_run();
        Running(self)
    }
}

/// Marks the loop as running, until the run returns or unwinds.
pub(crate) struct Running<'a>(&'a LoopState);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.end_pass(None);
        self.0.observer.end_run();
        self.0.stop_requested.set(false);
        self.0.running.set(false);
        crate::flush::set_in_run(false);
        self.0.return_to_host();
    }
}
