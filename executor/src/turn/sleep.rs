//! Putting the thread to sleep, or moving a paused clock in place of that.

use std::cell::RefCell;
use std::rc::Rc;

use super::alive::has_mail;
use super::embed::is_embedded;
use crate::driver::{Wait, io, timers};
use crate::id::is_simulated;
use crate::mailbox::{self, Mailbox};
use crate::request;

type StandstillHook = Rc<dyn Fn(bool)>;

loop_local! {
    pub(crate) static STANDSTILL_HOOK: RefCell<Option<StandstillHook>> = RefCell::new(None);
}

/// What a wait has found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    /// Nothing that is worth a turn.
    Nothing,
    Work,
    /// Descriptors that are ready, and perhaps other work.
    Events,
}

impl Found {
    /// Mail and timers are the caller's to look for.
    pub(super) fn of(has_events: bool, has_work: bool) -> Self {
        match (has_events, has_work) {
            (true, _) => Self::Events,
            (false, true) => Self::Work,
            (false, false) => Self::Nothing,
        }
    }
}

/// A wait of no length. With no descriptor to ask about, it is not worth the system call.
pub(super) fn look() -> bool {
    (io().is_watching() || is_embedded()) && io().wait(Wait::No)
}

/// True if any descriptor is ready.
pub(super) fn sleep(timeout: Wait) -> bool {
    if timers().can_jump() && !is_clock_held() {
        let has_events = look();
        (!has_events && !has_mail()).then(|| timers().jump());
        return has_events;
    }
    asleep(|| io().wait(timeout)).unwrap_or_else(look)
}

/// A paused clock waits for the pool. In a simulation it is the pool that keeps to the clock.
pub(super) fn is_clock_held() -> bool {
    request::any_job_out() && !is_simulated()
}

/// Does `wait` where mail will end it, unless there is some already.
pub(super) fn asleep<R>(wait: impl FnOnce() -> R) -> Option<R> {
    let is_standstill = || timers().stands_still() && !request::any_job_out() && !io().is_awaited();
    let hook = STANDSTILL_HOOK.with_borrow(Clone::clone).filter(|_| is_standstill());
    hook.as_ref().inspect(|hook| hook(true));
    let result = mailbox::with(Mailbox::fall_asleep).then(wait);
    mailbox::with(Mailbox::wake_up);
    hook.inspect(|hook| hook(false));
    result
}
