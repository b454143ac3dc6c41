//! The poll phase's wait, which is also when a guest runs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::alive::{STOP_REQUESTED, has_mail, has_work_at_hand, is_alive};
use super::host;
use super::sleep::{Found, STANDSTILL_HOOK, look, sleep};
use super::span::{SPAN_HOOK, Span, timed};
use crate::driver::{Wait, timers};
use crate::guest::{self, Guest, Sleeps};
use crate::phase::Phase;
use crate::phases::watchers;
use crate::{flush, spin};

/// What to call before a wait, and after it.
type ParkHooks = [Option<Rc<dyn Fn()>>; 2];

loop_local! {
    /// How long to look for events before sleeping.
    static BUSY_POLL: Cell<Duration> = Cell::new(Duration::ZERO);
    static PARK_HOOKS: RefCell<ParkHooks> = RefCell::new([None, None]);
}

pub(crate) fn configure(busy_poll: Duration, park_hooks: ParkHooks) {
    BUSY_POLL.set(busy_poll);
    drop((PARK_HOOKS.replace(park_hooks), STANDSTILL_HOOK.take()));
}

/// Waits until there is something to do, if it may and there is not. True if any descriptor is ready.
#[inline]
pub(super) fn wait(may_wait: bool, is_last_turn: bool) -> bool {
    let (guest, mut limit) = (guest::get(), if may_wait { timeout() } else { Wait::No });
    let guest = guest.as_deref();
    if limit == Wait::No {
        guest.map(host::run_once);
        return look();
    }
    let [before, after] = PARK_HOOKS.with_borrow(Clone::clone);
    if let Some(hook) = &before {
        match guest.map_or(Found::Nothing, |guest| host::run_until_idle(guest, limit)) {
            Found::Nothing => hook(),
            found => return found == Found::Events,
        }
        flush::flush_now();
        limit = if guest.is_some_and(Guest::has_woken_tasks) { Wait::No } else { timeout() };
    }
    // Unless somebody could tell, what a guest does needs no turn.
    let is_observed = guest.is_some() && (is_last_turn || are_waits_observed());
    let sleeps = if is_observed { Sleeps::Once } else { Sleeps::Freely };
    let has_events = timed(Span::Wait, || wait_for_work(limit, guest, sleeps));
    after.inspect(|hook| hook());
    guest.filter(|guest| is_observed && guest.tasks() > 0).map(host::run_once);
    has_events
}

fn timeout() -> Wait {
    let has_work = has_work_at_hand() || STOP_REQUESTED.get() || !is_alive();
    if has_work { Wait::No } else { timers().next_deadline() }
}

fn are_waits_observed() -> bool {
    SPAN_HOOK.get().is_some()
        || PARK_HOOKS.with_borrow(|hooks| hooks.iter().any(Option::is_some))
        || [Phase::Prepare, Phase::Check].into_iter().any(watchers::any_started)
}

/// The timers may ask to be woken short of their deadline, and a notification may come late for mail
/// that has been read. Neither is worth a turn, so the wait goes on.
fn wait_for_work(mut timeout: Wait, guest: Option<&dyn Guest>, sleeps: Sleeps) -> bool {
    if timeout == Wait::No {
        return look();
    }
    let mut found = spin(timeout, guest);
    if found == Found::Nothing && guest.is_some_and(host::has_old_events) {
        return true;
    }
    while found == Found::Nothing && timeout != Wait::No {
        found = match guest.filter(|guest| host::does_the_sleeping(*guest)) {
            Some(guest) => host::sleep_in(guest, timeout, sleeps),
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
