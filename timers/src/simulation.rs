//! The clock of a simulation. This is for phaseloop's own crates.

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
