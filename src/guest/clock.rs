//! Keeping tokio's clock in step with ours, while that is paused.
//!
//! Only tokio knows its next deadline, and it jumps there when it would wait. So a sleep of its own
//! stands for our next deadline, and we follow wherever it goes. Its timers are rounded to a
//! millisecond, so we make the last stretch ourselves.

use std::cell::Cell;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;

use phaseloop_executor::driver::is_simulated;
use phaseloop_timers::{Instant, is_paused, next_deadline, pause_at, resume};
use tokio::time as theirs;

use super::runtime::Until;

const RESOLUTION: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct Clocks {
    /// One moment on both, while they are paused together.
    origin: Cell<Option<(Instant, theirs::Instant)>>,
    /// Whether both sides have run out of work since either last ran.
    is_idle: Cell<bool>,
    /// Keeps a blocking job of tokio's running, which stops its clock from jumping.
    blocker: Cell<Option<mpsc::Sender<()>>>,
}

impl Clocks {
    #[inline]
    pub(super) fn keep_in_step(&self) {
        if is_paused() || self.origin.get().is_some() {
            self.bring_together();
        }
    }

    #[cold]
    fn bring_together(&self) {
        match (is_paused(), self.following()) {
            (false, _) => {
                self.origin.set(None);
                theirs_is_paused().then(theirs::resume);
            }
            (true, None) => {
                (!theirs_is_paused()).then(theirs::pause);
                self.origin.set(Some((Instant::now(), theirs::Instant::now())));
            }
            (true, Some(_)) if !is_simulated() && !theirs_is_paused() => {
                self.origin.set(None);
                resume();
            }
            (true, Some(following)) => {
                pause_at(Instant::now().max(following));
                let lead = Instant::now() - following;
                if !lead.is_zero() && theirs_is_paused() {
                    // The first poll moves the clock, and the rest only yields.
                    let advance = std::pin::pin!(theirs::advance(lead));
                    let _ = advance.poll(&mut Context::from_waker(Waker::noop()));
                }
            }
        }
    }

    /// What tokio's clock reads, on ours.
    pub(super) fn following(&self) -> Option<Instant> {
        self.origin.get().map(|(ours, theirs)| ours + theirs.elapsed())
    }

    /// How far tokio may run before the clocks need another look.
    pub(super) fn next_step(&self, any_job_out: bool) -> Until {
        if any_job_out && theirs_is_paused() {
            self.blocker.set(self.blocker.take().or_else(|| Some(hold_a_thread())));
            return Until::Unparked(None);
        }
        self.blocker.take();
        if !is_paused() {
            // One of tokio's tasks may pause its clock while the job is out.
            return if any_job_out { Until::Unparked(None) } else { Until::Woken };
        } else if !self.is_idle.take() {
            // What tokio's tasks write may be for us, so time stands until they have run out.
            return Until::Idle;
        }
        match next_deadline().map(|deadline| deadline - Instant::now()) {
            Some(left) if left <= 2 * RESOLUTION => {
                pause_at(Instant::now() + left.min(RESOLUTION));
                self.keep_in_step();
                // That fires tokio's timers.
                Until::OneRound
            }
            left => Until::Unparked(left.map(|left| left - 2 * RESOLUTION)),
        }
    }

    pub(super) fn note_activity(&self) {
        self.is_idle.set(false);
    }

    pub(super) fn note_idleness(&self) {
        self.is_idle.set(true);
    }

    /// The runtime is going.
    pub(super) fn forget(&self) {
        self.origin.set(None);
        self.blocker.take();
    }
}

/// tokio has no way to ask.
fn theirs_is_paused() -> bool {
    let before = theirs::Instant::now();
    // A coarse clock can give the same reading twice.
    before.elapsed().is_zero() && {
        let real = std::time::Instant::now();
        while real.elapsed().is_zero() {}
        before.elapsed().is_zero()
    }
}

fn hold_a_thread() -> mpsc::Sender<()> {
    let (blocker, released) = mpsc::channel();
    tokio::task::spawn_blocking(move || released.recv());
    blocker
}
