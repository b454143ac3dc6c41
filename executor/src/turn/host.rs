//! Running a guest, which then does the sleeping for both.
//!
//! Its tasks can do anything to the loop. Whatever would change a wait says so, by
//! `notify_outer_loop`, and the loop then takes a turn.

use std::task::Waker;
use std::time::Instant;

use super::sleep::{Found, asleep, is_clock_held};
use super::span::timed_guest;
use crate::driver::{Wait, io, timers};
use crate::guest::{self, Guest, Sleeps};
use crate::id::is_simulated;
use crate::phase::{self, Phase};
use crate::{mailbox, task, yielding};

/// A guest that has no tasks, and that no task has waited for, has no deadline to come before a
/// simulation's.
pub(super) fn does_the_sleeping(guest: &dyn Guest) -> bool {
    !is_simulated() || !timers().can_jump() || guest.tasks() > 0 || task::has_lent_a_waker()
}

/// A guest hears only of events that are new, so its wait must start with none.
pub(super) fn has_old_events(guest: &dyn Guest) -> bool {
    let has_events = (io().is_watching() || guest.saw_poller_readable()) && io().wait(Wait::No);
    if has_events {
        run_once(guest);
    }
    has_events
}

pub(super) fn run_until_idle(guest: &dyn Guest, timeout: Wait) -> Found {
    if has_old_events(guest) { Found::Events } else { sleep_in(guest, timeout, Sleeps::Never) }
}

pub(super) fn sleep_in(guest: &dyn Guest, timeout: Wait, sleeps: Sleeps) -> Found {
    let mut slept = None;
    let wait = || {
        slept = guest.wait(sleeps, is_clock_held());
        slept
    };
    let waited = io().set_alarm(timeout).then(|| asleep(|| run(guest, wait))).flatten();
    let has_events =
        (waited.is_none() || guest.saw_poller_readable() || is_simulated()) && io().wait(Wait::No);
    let has_woken = sleeps == Sleeps::Once && slept.is_some() && guest.tasks() > 0;
    Found::of(has_events, has_woken || waited == Some(true))
}

/// True if its tasks have given the loop work.
pub(super) fn run_once(guest: &dyn Guest) -> bool {
    run(guest, || {
        guest.run_once(guest.tasks() > 0 || yielding::any_released());
        None
    })
}

/// Likewise. `work` gives when the guest began to sleep, if it did.
fn run(guest: &dyn Guest, work: impl FnOnce() -> Option<Instant>) -> bool {
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            mailbox::wake_on_work(None);
            guest::set_running(false);
            phase::switch_to(None);
        }
    }
    let _restore = Restore;
    phase::switch_to(Some(Phase::Poll));
    guest::set_running(true);
    mailbox::wake_on_work(Some(Waker::noop()));
    task::BUDGET.set(0);
    timed_guest(guest.tasks() > 0, work);
    !mailbox::is_outer_loop_waiting()
}
