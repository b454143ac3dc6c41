//! How timers and I/O plug into the turn.
//!
//! This is for phaseloop's own crates, and `phaseloop` does not re-export it.

use std::cell::Cell;
use std::pin::Pin;
use std::time::{Duration, Instant};

pub use crate::guest::{AroundJob, AroundSleep, Guest, clock_has_changed, guests_paused_time};
pub use crate::id::{Key, is_simulated, next_serial};
use crate::id::{NO_LOOP, Site};
pub use crate::local::remove_from;
pub use crate::loop_local;
pub use crate::mailbox::{notify_outer_loop, wake_on_work};
use crate::request::RequestInfo;
use crate::waiters::Waiter;

/// How long the poll phase may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Look, and return at once.
    No,
    /// Until this moment of real time, at the latest.
    Until(Instant),
    /// Until something happens.
    Forever,
}

/// Which time a duration is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The time that programs see, which tests can pause.
    Loop,
    /// Real time, for limits that concern the world outside.
    Real,
}

/// The source of the timers phase. It names its entries with a [`Key`], orders them by
/// [`next_serial`], and calls [`notify_outer_loop`] when it gains one.
pub trait Timers {
    /// Reads the clock into the cache that the other methods use.
    fn refresh_clock(&self);
    /// How long poll may wait. This can be short of the next deadline, or a little past it so that
    /// several deadlines share one wake-up.
    fn next_deadline(&self) -> Wait;
    /// Whether the clock is paused short of a deadline.
    fn can_jump(&self) -> bool;
    /// Moves a paused clock to its next deadline.
    fn jump(&self);
    /// Takes every due timer out of the queue, as the batch that `fire_one` works through. False if
    /// none is.
    fn collect_due(&self) -> bool;
    /// Fires the next timer of the batch. False when none is left.
    fn fire_one(&self) -> bool;
    /// A future that is ready `after` from now.
    fn sleep(&self, after: Duration, clock: Clock, site: Site)
    -> Pin<Box<dyn Future<Output = ()>>>;
    /// The sleeps that are waiting.
    fn requests(&self) -> Vec<RequestInfo>;
    /// Who waits for each of them.
    fn waiters(&self, each: &mut dyn FnMut(&Waiter, String));
    /// The time on [`Clock::Real`].
    fn real_now(&self) -> Instant;
    /// Whether the clock is paused, and nothing has a deadline.
    fn stands_still(&self) -> bool;
}

/// The source of the poll phase. Other threads end a wait through the `Config`'s `notifier`.
pub trait Io {
    /// Whether any descriptor is watched. If none is, a wait of no length is skipped.
    fn is_watching(&self) -> bool;
    /// Whether anything waits for a descriptor, and so for the world outside.
    fn is_awaited(&self) -> bool;
    /// Waits for events, as the batch that `dispatch_one` works through. True if there are any.
    fn wait(&self, wait: Wait) -> bool;
    /// Has the loop's descriptor turn readable when `wait` would end. False if that is now.
    fn set_alarm(&self, wait: Wait) -> bool;
    /// Delivers the next event of the batch. False when none is left.
    fn dispatch_one(&self) -> bool;
    /// The bytes that streams have ever put in their queues, and those that are there now. The loop
    /// stays alive for the latter.
    fn queued_bytes(&self) -> (u64, usize);
    /// What a blocking job's thread must do first, so that the job comes after the writes so far.
    fn before_blocking_job(&self) -> Option<Box<dyn FnOnce() + Send>>;
}

loop_local! {
    static DRIVERS: Cell<Option<(&'static dyn Timers, &'static dyn Io)>> = Cell::new(None);
}

pub(crate) fn install(drivers: Option<(&'static dyn Timers, &'static dyn Io)>) {
    DRIVERS.set(drivers);
}

pub(crate) fn is_installed() -> bool {
    DRIVERS.get().is_some()
}

#[inline]
pub(crate) fn timers() -> &'static dyn Timers {
    DRIVERS.get().expect(NO_LOOP).0
}

#[inline]
#[track_caller]
pub(crate) fn io() -> &'static dyn Io {
    DRIVERS.get().expect(NO_LOOP).1
}
