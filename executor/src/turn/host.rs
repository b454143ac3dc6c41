//! Running a guest, which then does the sleeping for both.
//!
//! Its tasks can do anything to the loop. To the loop's parts it is an outer loop that waits in this
//! one's place: whatever would change the wait calls `notify_outer_loop`, and the loop takes a turn.

use std::cell::Cell;
use std::task::Waker;
use std::time::Instant;

use super::embed::GUEST_INTERVAL;
use super::park;
use super::sleep::{Found, asleep, is_clock_held};
use super::span::{GUEST_SLEPT_AT, SPAN_HOOK, timed_guest};
use crate::driver::{Wait, io, timers};
use crate::guest::{self, AroundSleep, Guest};
use crate::id::is_simulated;
use crate::phase::{self, Phase};
use crate::phases::watchers;
use crate::{mailbox, task, yielding};

loop_local! {
    static NEEDS_TURNS: Cell<bool> = Cell::new(false);
}

/// Whether anybody could tell that the guest had slept and woken with no turn in between.
pub(super) fn are_sleeps_observed() -> bool {
    SPAN_HOOK.get().is_some()
        || park::any_hook()
        || [Phase::Prepare, Phase::Check].into_iter().any(watchers::any_started)
}

/// Does `wait` so that each of the guest's sleeps is a park, and is followed by a turn.
pub(super) fn observing(guest: &dyn Guest, wait: impl FnOnce() -> bool) -> bool {
    let has_events = NEEDS_TURNS.during(true, wait);
    // The tasks that it woke for belong to this turn.
    run_once(guest);
    has_events
}

/// For a run of one turn, whose caller may be waiting for one of the guest's tasks. Nothing says that
/// one has run ahead of a sleep.
pub(super) fn shorten(timeout: Wait) -> Wait {
    let soon = Instant::now() + GUEST_INTERVAL;
    match timeout {
        _ if is_simulated() => timeout,
        Wait::Until(deadline) => Wait::Until(deadline.min(soon)),
        _ => Wait::Until(soon),
    }
}

/// A guest that has no tasks, and that no task has waited for, has no deadline to come before a
/// simulation's.
pub(super) fn does_the_sleeping(guest: &dyn Guest) -> bool {
    !is_simulated() || !timers().can_jump() || yielding::is_guest_in_use(guest)
}

/// A guest hears only of events that are new, so its wait must start with none.
pub(super) fn has_old_events(guest: &dyn Guest) -> bool {
    let has_events = (io().is_watching() || guest.saw_poller_readable()) && io().wait(Wait::No);
    if has_events {
        run_once(guest);
    }
    has_events
}

pub(super) fn sleep_in(guest: &dyn Guest, timeout: Wait) -> Found {
    let around = AroundSleep { before: before_sleep, after: after_sleep };
    let wait = || run(guest, || guest.wait(around, is_clock_held()));
    let gave_work = if io().set_alarm(timeout) { asleep(wait) } else { None };
    let is_readable = gave_work.is_none() || guest.saw_poller_readable();
    let has_events = (is_readable || is_simulated()) && io().wait(Wait::No);
    Found::of(has_events, gave_work == Some(true) || is_readable && NEEDS_TURNS.get())
}

fn before_sleep() {
    if NEEDS_TURNS.get() {
        // A hook that restarts a timer each time must not keep the loop from sleeping.
        let timeout = mailbox::without_notifying(park::before);
        if timeout.is_some_and(|timeout| !io().set_alarm(timeout)) {
            mailbox::notify_outer_loop();
        }
        GUEST_SLEPT_AT.set(Some(Instant::now()));
    }
}

fn after_sleep() {
    timers().refresh_clock();
    if NEEDS_TURNS.get() {
        park::after();
        mailbox::notify_outer_loop();
    }
}

/// Runs the guest's tasks that are ready. True if they have given the loop work.
pub(super) fn run_once(guest: &dyn Guest) -> bool {
    run(guest, || guest.run_once(guest.tasks() > 0 || yielding::any_released()))
}

/// Does `work` as part of the poll phase. True if it has given the loop work.
fn run(guest: &dyn Guest, work: impl FnOnce()) -> bool {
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
    // A wait puts its own waker in place of this one, which is there only to be used up.
    mailbox::wake_on_work(Some(Waker::noop()));
    task::BUDGET.set(0);
    timed_guest(guest.tasks() > 0, work);
    !mailbox::is_outer_loop_waiting()
}
