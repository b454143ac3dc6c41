//! The poll phase: the one place where the loop waits.

use std::time::Instant;

use super::Phase;
use crate::driver::Wait;
use crate::remote::Mailbox;
use crate::state::LoopState;

impl LoopState {
    pub(crate) fn poll_pass(&self, may_wait: bool) {
        self.sets.yielded.release();
        let timeout = if may_wait { self.poll_timeout() } else { Wait::No };
        let has_events = self.wait(timeout);
        self.pass(Phase::Poll, || {
            self.read_mail(|| self.run_woken());
            self.tick_notified();
            while has_events && self.io().dispatch_one() {
                self.run_woken();
            }
        });
    }

    /// Waits until there is something to do. True if any descriptor is ready.
    fn wait(&self, mut timeout: Wait) -> bool {
        let timers = self.timers();
        if timeout == Wait::No {
            let has_events = self.look();
            timers.refresh_clock();
            return has_events;
        }
        let started = self.observer.start();
        // The timers may ask to be woken short of their deadline, and the bell may ring late for
        // mail that has been read. Neither is worth a turn, so the wait goes on.
        let has_events = loop {
            let jumps = timers.can_jump() && !self.requests.any_job_out();
            let has_events = if jumps { self.look() } else { self.spin_or_sleep(timeout) };
            timers.refresh_clock();
            if has_events || self.has_mail() {
                break has_events;
            }
            if jumps {
                timers.jump();
            }
            timeout = timers.next_deadline();
            if timeout == Wait::No {
                break false;
            }
        };
        self.observer.end_wait(started);
        has_events
    }

    fn spin_or_sleep(&self, timeout: Wait) -> bool {
        if self.expects_mail.take() && self.spinner.is_due() {
            let mut has_events = false;
            let has_come = self.spinner.spin_until(|| {
                has_events = self.look();
                has_events
                    || self.has_mail()
                    || matches!(timeout, Wait::Until(deadline) if deadline <= Instant::now())
            });
            if has_come {
                return has_events;
            }
        }
        let sleeps = self.with_mailbox(Mailbox::fall_asleep);
        let has_events = if sleeps { self.io().wait(timeout) } else { self.look() };
        self.with_mailbox(Mailbox::wake_up);
        has_events
    }

    /// A wait of no length. With no descriptor to ask about, it is not worth the system call.
    fn look(&self) -> bool {
        (self.io().is_watching() || self.embedded.get()) && self.io().wait(Wait::No)
    }

    pub(crate) fn has_mail(&self) -> bool {
        !self.with_mailbox(Mailbox::is_empty)
    }
}
