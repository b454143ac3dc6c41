//! Cutting a close short, for `within` and for teardown.

use std::time::Duration;
use std::{fmt, io};

use super::{Abort, JoinHandle, Life, Link, Patience};
use crate::driver::{Clock, timers};
use crate::error::contain;
use crate::task::Role;

/// On a paused clock, a close that is delivering gets this much of a deadline in real time.
const MOST_REAL_TIME: Duration = Duration::from_secs(3);
const LOOK_AGAIN: Duration = Duration::from_millis(5);

/// The inner error of the `TimedOut` that [`Closing::within`](super::Closing::within) gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeadlineExceeded {
    forced: usize,
}

impl DeadlineExceeded {
    /// How many of a group's tasks, or of a server's connections, had not finished.
    pub fn forced(&self) -> usize {
        self.forced
    }
}

impl fmt::Display for DeadlineExceeded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the close reached its deadline")?;
        match self.forced {
            0 => Ok(()),
            1 => f.write_str(": 1 task was forced to end"),
            count => write!(f, ": {count} tasks were forced to end"),
        }
    }
}

impl std::error::Error for DeadlineExceeded {}

fn timed_out(forced: usize) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, DeadlineExceeded { forced })
}

impl Link {
    pub(super) fn set_deadline(&self, limit: Duration) {
        if self.life() == Life::Draining {
            let (link, timers) = (self.clone(), timers());
            let real_deadline = timers.real_now() + limit.min(MOST_REAL_TIME);
            let sleep = timers.sleep(limit, Clock::Loop, self.site());
            let deadline = JoinHandle::spawn(Role::Internal, self.site(), async move {
                sleep.await;
                // Only a paused clock gets here early, and the world outside cannot keep up with that.
                while timers.real_now() < real_deadline && link.has_delivery_under_way() {
                    timers.sleep(LOOK_AGAIN, Clock::Real, link.site()).await;
                }
                link.reach_deadline();
            });
            self.extras().close.deadlines.borrow_mut().push(deadline.local_task());
        }
    }

    fn has_delivery_under_way(&self) -> bool {
        let mut closes = vec![self.clone()];
        while let Some(link) = closes.pop() {
            if link.is_delivering() {
                return true;
            }
            closes.extend(link.members().iter().flat_map(|member| member.closes()));
        }
        false
    }

    fn reach_deadline(&self) {
        if self.life() == Life::Draining {
            let forced = self.members().iter().filter(|member| member.role.is_users()).count();
            self.outcome().overrule(timed_out(forced));
            self.abort();
            self.force_members();
        }
    }

    pub(super) fn abort(&self) {
        let mut abort = Abort::CancelTasks;
        contain(|| abort = self.kind().map_or(abort, |kind| kind.abort()));
        self.extras().close.forced.set(Some(abort));
    }

    pub(super) fn is_forced(&self) -> bool {
        self.extras_if_any().is_some_and(|extras| extras.close.forced.get().is_some())
    }

    /// Cancels and aborts all that is nested in this close, with a list in place of recursion
    /// because nests can be deep.
    pub(super) fn force_members(&self) {
        let mut aborted = vec![self.clone()];
        while let Some(link) = aborted.pop() {
            let cancels = link.extras().close.forced.get() == Some(Abort::CancelTasks);
            for member in link.members() {
                if let Some(task) = member.task().filter(|_| cancels) {
                    task.cancel();
                }
                member.is_forced.set(true);
                for nested in member.closes() {
                    if nested.life() == Life::Draining && !nested.is_forced() {
                        nested.fail_quietly();
                        nested.abort();
                        aborted.push(nested);
                    }
                }
            }
        }
    }

    /// Fails a close that was cut short by an outer one, which is the one to report it.
    pub(super) fn fail_quietly(&self) {
        if self.outcome().fail(timed_out(0)) {
            self.error_was_seen();
        }
    }

    pub(super) fn drains_with(&self, patience: Patience) -> bool {
        self.life() == Life::Draining && self.kind().is_some_and(|kind| kind.patience() == patience)
    }

    /// Whether the close waits only to hand over bytes that it accepted, and for no user's code.
    pub(crate) fn is_delivering(&self) -> bool {
        self.drains_with(Patience::Unlimited) && !self.members().iter().any(|it| it.role.is_users())
    }

    /// Whether it has a task that teardown gives only so long, such as an `on_close` body.
    pub(crate) fn has_running_body(&self) -> bool {
        self.drains_with(Patience::Limited) && self.members().iter().any(|it| it.task().is_some())
    }

    /// One that has yet to start is left for the next deadline.
    pub(crate) fn cancel_overdue_body(&self, limit: Duration) {
        if self.has_running_body() && self.tasks().iter().any(|task| task.polls() > 0) {
            let message = format!("it was cancelled after {limit:?} of teardown");
            self.fail(io::Error::new(io::ErrorKind::TimedOut, message));
            self.cancel_tasks();
        }
    }
}
