//! The poll phase's wait, which is also when a guest runs.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::alive::{has_mail, timeout};
use super::sleep::{Found, look, sleep};
use super::span::{Span, timed};
use super::{host, park};
use crate::driver::{Wait, timers};
use crate::guest::{self, Guest};
use crate::spin;

loop_local! {
    /// How long to look for events before sleeping.
    pub(crate) static BUSY_POLL: Cell<Duration> = Cell::new(Duration::ZERO);
}

/// Waits until there is something to do, if it may and there is not. True if any descriptor is ready.
#[inline]
pub(super) fn wait(may_wait: bool, is_the_only_turn: bool) -> bool {
    let (guest, limit) = (guest::get(), if may_wait { timeout() } else { Wait::No });
    let wait = |limit| timed(Span::Wait, || wait_for_work(limit, guest.as_deref()));
    match guest.as_deref() {
        None if limit == Wait::No => look(),
        Some(guest) if limit == Wait::No => {
            host::run_once(guest);
            look()
        }
        Some(guest) if guest.tasks() > 0 && (is_the_only_turn || host::are_sleeps_observed()) => {
            let limit = if is_the_only_turn { host::shorten(limit) } else { limit };
            host::observing(guest, || wait(limit))
        }
        _ => {
            let has_events = wait(park::before().unwrap_or(limit));
            park::after();
            has_events
        }
    }
}

/// The timers may ask to be woken short of their deadline, and a notification may come late for mail
/// that has been read. Neither is worth a turn, so the wait goes on.
fn wait_for_work(mut timeout: Wait, guest: Option<&dyn Guest>) -> bool {
    if timeout == Wait::No {
        return look();
    }
    let mut found = spin(timeout, guest);
    if found == Found::Nothing && guest.is_some_and(host::has_old_events) {
        return true;
    }
    while found == Found::Nothing && timeout != Wait::No {
        found = match guest.filter(|guest| host::does_the_sleeping(*guest)) {
            Some(guest) => host::sleep_in(guest, timeout),
            None => Found::of(sleep(timeout), false),
        };
        if found != Found::Nothing || has_mail() {
            break;
        }
        timers().refresh_clock();
        timeout = timers().next_deadline();
    }
    found == Found::Events
}

fn spin(timeout: Wait, guest: Option<&dyn Guest>) -> Found {
    let mut found = Found::Nothing;
    let mut has_come = || {
        let has_work = guest.is_some_and(host::run_once);
        let is_due = matches!(timeout, Wait::Until(at) if at <= Instant::now());
        found = Found::of(look(), has_work || is_due || has_mail());
        found != Found::Nothing
    };
    match BUSY_POLL.get() {
        Duration::ZERO if spin::expects_mail() && !timers().can_jump() => {
            spin::spin_for_mail(has_come);
        }
        limit if !limit.is_zero() && !timers().can_jump() => {
            let started = Instant::now();
            while started.elapsed() < limit && !has_come() {}
        }
        _ => {}
    }
    found
}
