//! The poll phase's wait, which is also when a guest runs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::alive::{STOP_REQUESTED, has_mail, has_work_at_hand, is_alive};
use super::embed::is_embedded;
use super::span::{SPAN_HOOK, Span, timed, timed_guest};
use crate::driver::{Wait, io, timers};
use crate::guest::{self, Guest};
use crate::id::is_simulated;
use crate::mailbox::{self, Mailbox};
use crate::phase::{self, Phase};
use crate::{flush, request, spin, task, yielding};

loop_local! {
    /// How long to look for events before sleeping.
    static BUSY_POLL: Cell<Duration> = Cell::new(Duration::ZERO);
    static PARK_HOOKS: RefCell<ParkHooks> = RefCell::new([None, None]);
    pub(crate) static STANDSTILL_HOOK: RefCell<Option<StandstillHook>> = RefCell::new(None);
}

type StandstillHook = Rc<dyn Fn(bool)>;

/// What to call before a wait, and after it.
type ParkHooks = [Option<Rc<dyn Fn()>>; 2];

pub(crate) fn configure(busy_poll: Duration, park_hooks: ParkHooks) {
    BUSY_POLL.set(busy_poll);
    drop((PARK_HOOKS.replace(park_hooks), STANDSTILL_HOOK.take()));
}

/// Waits until there is something to do, if it may and there is not. True if any descriptor is ready.
#[inline]
pub(super) fn wait(may_wait: bool) -> bool {
    let timeout =
        || if has_work_at_hand() || !is_alive() { Wait::No } else { timers().next_deadline() };
    let (guest, mut limit) = (guest::get(), if may_wait { timeout() } else { Wait::No });
    if limit == Wait::No {
        guest.inspect(|guest| run_once(&**guest));
        return look();
    }
    let [before, after] = PARK_HOOKS.with_borrow(Clone::clone);
    if let Some(hook) = before {
        hook();
        flush::flush_now();
        limit = if STOP_REQUESTED.get() { Wait::No } else { timeout() };
    }
    let has_events = timed(Span::Wait, || wait_for_work(limit, guest.as_deref()));
    after.inspect(|hook| hook());
    has_events
}

/// The timers may ask to be woken short of their deadline, and a notification may come late for mail
/// that has been read. Neither is worth a turn, so the wait goes on.
fn wait_for_work(mut timeout: Wait, guest: Option<&dyn Guest>) -> bool {
    if timeout == Wait::No {
        return look();
    }
    if let Some(has_events) = spin(timeout, guest) {
        return has_events;
    }
    // A guest hears only of events that are new, so there must be none to start with.
    if let Some(guest) =
        guest.filter(|it| (io().is_watching() || it.saw_poller_readable()) && io().wait(Wait::No))
    {
        run_once(guest);
        return true;
    }
    while timeout != Wait::No {
        // One that has no tasks, and that no task has waited for, has no deadline to come before ours.
        let is_in_use = |guest: &&dyn Guest| guest.tasks() > 0 || task::has_lent_a_waker();
        let guest =
            guest.filter(|guest| !is_simulated() || !timers().can_jump() || is_in_use(guest));
        let has_events = guest.map_or_else(|| sleep(timeout), |guest| sleep_in(guest, timeout));
        if has_events || has_mail() || guest.is_some_and(has_ended_the_wait) {
            return has_events;
        }
        timers().refresh_clock();
        timeout = timers().next_deadline();
    }
    false
}

/// A wait of no length. With no descriptor to ask about, it is not worth the system call.
fn look() -> bool {
    (io().is_watching() || is_embedded()) && io().wait(Wait::No)
}

/// If anything came, whether any descriptor is ready.
fn spin(timeout: Wait, guest: Option<&dyn Guest>) -> Option<bool> {
    let mut has_events = false;
    let mut has_come = || {
        guest.inspect(|guest| run_once(*guest));
        has_events = look();
        let is_due = matches!(timeout, Wait::Until(at) if at <= Instant::now());
        has_events || is_due || has_mail() || guest.is_some_and(has_ended_the_wait)
    };
    let has_come = match BUSY_POLL.get() {
        Duration::ZERO => {
            spin::expects_mail() && !timers().can_jump() && spin::spin_for_mail(has_come)
        }
        _ if timers().can_jump() => false,
        limit => {
            let started = Instant::now();
            std::iter::from_fn(|| (started.elapsed() < limit).then(&mut has_come)).any(|it| it)
        }
    };
    has_come.then_some(has_events)
}

fn sleep(timeout: Wait) -> bool {
    if timers().can_jump() && !is_clock_held() {
        let has_events = look();
        (!has_events && !has_mail()).then(|| timers().jump());
        return has_events;
    }
    asleep(|| io().wait(timeout)).unwrap_or_else(look)
}

/// A paused clock waits for the pool. In a simulation it is the pool that keeps to the clock.
fn is_clock_held() -> bool {
    request::any_job_out() && !is_simulated()
}

/// Does `wait` where mail will end it, unless there is some already.
fn asleep<R>(wait: impl FnOnce() -> R) -> Option<R> {
    let is_standstill = || timers().stands_still() && !request::any_job_out() && !io().is_awaited();
    let hook = STANDSTILL_HOOK.with_borrow(Clone::clone).filter(|_| is_standstill());
    hook.as_ref().inspect(|hook| hook(true));
    let result = mailbox::with(Mailbox::fall_asleep).then(wait);
    mailbox::with(Mailbox::wake_up);
    hook.inspect(|hook| hook(false));
    result
}

// ---- With a guest ----

fn sleep_in(guest: &dyn Guest, timeout: Wait) -> bool {
    let has_waited = io().set_alarm(timeout) && {
        let waited = asleep(|| run(guest, || guest.wait(is_clock_held(), is_timed(guest))));
        mailbox::wake_on_work(None);
        waited.is_some()
    };
    (!has_waited || guest.saw_poller_readable() || is_simulated()) && io().wait(Wait::No)
}

fn run_once(guest: &dyn Guest) {
    run(guest, || {
        guest.run_once(guest.tasks() > 0 || yielding::any_released());
        None
    });
}

fn run(guest: &dyn Guest, work: impl FnOnce() -> Option<Instant>) {
    struct Restore;
    impl Drop for Restore {
        fn drop(&mut self) {
            guest::set_running(false);
            phase::switch_to(None);
        }
    }
    let _restore = Restore;
    phase::switch_to(Some(Phase::Poll));
    guest::set_running(true);
    task::BUDGET.set(0);
    timed_guest(guest.tasks() > 0, work);
}

/// Whether the guest's tasks have done something that needs a turn. So does timing them, since a wait
/// is counted only when it ends.
fn has_ended_the_wait(guest: &dyn Guest) -> bool {
    has_work_at_hand()
        || flush::any_held()
        || STOP_REQUESTED.get()
        || !is_alive()
        || is_timed(guest)
}

fn is_timed(guest: &dyn Guest) -> bool {
    SPAN_HOOK.get().is_some() && guest.tasks() > 0
}
