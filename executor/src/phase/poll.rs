//! The poll phase: the one place where the loop waits.

use super::Phase;
use crate::driver::Wait;
use crate::remote::Mailbox;
use crate::state::LoopState;

impl LoopState {
    pub(crate) fn poll_pass(&self, may_wait: bool) {
        self.sets.yielded.release();
        let patience = if may_wait { self.patience() } else { Wait::No };
        let has_events = self.wait(patience);
        self.pass(Phase::Poll, || {
            self.read_mail(|| self.run_woken());
            self.tick_notified();
            while has_events && self.io().dispatch_one() {
                self.run_woken();
            }
        });
    }

    /// Waits until there is something to do. True if any descriptor is ready.
    fn wait(&self, mut patience: Wait) -> bool {
        let (io, timers) = (self.io(), self.timers());
        if patience == Wait::No {
            let has_events = (io.is_watching() || self.embedded.get()) && io.wait(Wait::No);
            timers.refresh_clock();
            return has_events;
        }
        let started = self.observer.start();
        // The timers may ask to be woken short of their deadline, and the bell may ring late for
        // mail that has been read. Neither is worth a turn, so the wait goes on.
        let has_events = loop {
            let jumps = timers.can_jump() && !self.requests.any_job_out();
            let sleeps = !jumps && self.with_mailbox(Mailbox::fall_asleep);
            let has_events = io.wait(if sleeps { patience } else { Wait::No });
            self.with_mailbox(Mailbox::wake_up);
            timers.refresh_clock();
            if has_events || !self.with_mailbox(Mailbox::is_empty) {
                break has_events;
            }
            if jumps {
                timers.jump();
            }
            patience = timers.next_deadline();
            if patience == Wait::No {
                break false;
            }
        };
        self.observer.end_wait(started);
        has_events
    }
}
