//! How timers and I/O plug into the turn, and what they may ask of it.
//!
//! This is for phaseloop's own crates, and `phaseloop` does not re-export it.

use std::pin::Pin;
use std::time::{Duration, Instant};

use crate::inspect::RequestInfo;
pub use crate::key::Key;
pub use crate::pool::Work;
use crate::raw::Site;
pub use crate::report::copy_error;
use crate::state::{current_loop, state};
pub use crate::task::PollMark;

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

/// The source of the timers phase.
pub trait Timers {
    /// Reads the clock into the cache that the other methods use.
    fn refresh_clock(&self);
    /// How long poll may wait. This can be short of the next deadline, or a little past it so
    /// that a crowd of deadlines shares one wake-up.
    fn next_deadline(&self) -> Wait;
    /// Whether the clock is paused short of a deadline.
    fn can_jump(&self) -> bool;
    /// Moves a paused clock to its next deadline.
    fn jump(&self);
    /// Takes every due timer out of the queue, as the batch that `fire_one` works through.
    fn collect_due(&self);
    /// Fires the next timer of the batch. False when none is left.
    fn fire_one(&self) -> bool;
    /// A future that is ready `after` from now.
    fn alarm(&self, after: Duration, clock: Clock, site: Site)
    -> Pin<Box<dyn Future<Output = ()>>>;
    /// The sleeps that are waiting.
    fn requests(&self) -> Vec<RequestInfo>;
}

/// The source of the poll phase. Other threads end a wait through the [`Config`](crate::Config)'s
/// `bell`.
pub trait Io {
    /// Whether any descriptor is watched. If none is, a wait of no length is skipped.
    fn is_watching(&self) -> bool;
    /// Waits for events, as the batch that `dispatch_one` works through. True if there are any.
    fn wait(&self, wait: Wait) -> bool;
    /// Delivers the next event of the batch. False when none is left.
    fn dispatch_one(&self) -> bool;
    /// The bytes that streams have ever put in their queues, and those that are there now. The loop
    /// stays alive for the latter.
    fn queued_bytes(&self) -> (u64, usize);
    /// What a blocking job's thread must do first, so that the job comes after the writes so far.
    fn before_blocking_job(&self) -> Option<Box<dyn FnOnce() + Send>>;
}

/// Panics, with the message that says what to do, if this thread has no loop.
#[inline]
#[track_caller]
pub fn expect_loop() {
    current_loop();
}

/// The next number in the one sequence that orders tasks, handles and requests by age.
#[inline]
pub fn next_serial() -> u64 {
    state().next_serial()
}

/// Tells a host that embeds the loop that its timeout may have changed.
#[inline]
pub fn nudge_host() {
    state().nudge_host();
}
