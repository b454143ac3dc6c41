//! The loop's clock, in nanoseconds. It follows real time unless a test pauses it.

use std::cell::Cell;

use phaseloop_executor::driver::{Clock, guests_paused_time, is_simulated, loop_local};

use crate::monotonic;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Real,
    PausedAt(i64),
    /// Running again, this far ahead of real time.
    Ahead(i64),
}

loop_local! {
    pub(crate) static MODE: Cell<Mode> = Cell::new(Mode::Real);
    /// In a simulation, when its network next has something to do.
    #[cfg(feature = "sim")]
    pub(crate) static NEXT_EVENT: Cell<Option<i64>> = Cell::new(None);
}

/// In a simulation there is no world outside, and so no real time.
#[inline]
pub(crate) fn now(clock: Clock) -> i64 {
    match clock {
        _ if is_simulated() => reading_at(0),
        Clock::Loop => reading_at(monotonic::now()),
        Clock::Real => monotonic::now(),
    }
}

/// What the clock reads at a real moment.
#[inline]
pub(crate) fn reading_at(real: i64) -> i64 {
    match MODE.get() {
        Mode::Real => real,
        Mode::PausedAt(reading) => paused_reading(reading),
        Mode::Ahead(lead) => real.saturating_add(lead),
    }
}

/// A task can advance a guest's clock, and ours catches up only after that task's poll.
#[inline(never)]
fn paused_reading(reading: i64) -> i64 {
    guests_paused_time().map_or(reading, |theirs| monotonic::from_std(theirs).max(reading))
}

/// The real moment at which the clock will read `reading`. A paused one never will.
pub(crate) fn real_moment_of(reading: i64) -> Option<i64> {
    match MODE.get() {
        Mode::Real => Some(reading),
        Mode::PausedAt(_) => None,
        Mode::Ahead(lead) => reading.checked_sub(lead),
    }
}

#[inline]
pub(crate) fn is_paused() -> bool {
    matches!(MODE.get(), Mode::PausedAt(_))
}
