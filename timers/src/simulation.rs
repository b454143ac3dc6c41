//! The clock of a simulation. This is for phaseloop's own crates.

use std::time::Duration;

use crate::clock::NEXT_EVENT;
use crate::control::pause_at;
use crate::instant::Instant;

/// Stops the clock where every simulation starts, so that nothing depends on when one is run.
pub fn start() {
    pause_at(Instant(1 << 50));
}

/// Has the clock stop at this moment too, when it jumps.
pub fn set_next_event(at: Option<Instant>) {
    NEXT_EVENT.set(at.map(|instant| instant.0));
}

/// The first moment from `at` on that is a whole number of steps, if `step` is not zero.
#[inline]
pub fn next_multiple(at: Instant, step: Duration) -> Instant {
    let step = step.as_nanos().try_into().unwrap_or(u64::MAX);
    at.0.cast_unsigned()
        .checked_next_multiple_of(step)
        .and_then(|it| it.try_into().ok())
        .map_or(at, Instant)
}
