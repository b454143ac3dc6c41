//! Pausing the clock, moving it by hand, and its cached reading.

use std::time::Duration;

use phaseloop_executor::Phase;
use phaseloop_executor::driver::{Clock, clock_has_changed, is_simulated};
use phaseloop_executor::raw::expect_loop;

use crate::clock::{self, MODE, Mode};
use crate::instant::{Instant, real_now};
use crate::queue::with_queue;

/// Stops the clock at `reading`, which must not be in its past.
pub fn pause_at(reading: Instant) {
    MODE.set(Mode::PausedAt(reading.0));
    update_turn_time();
}

/// Stops the clock, for a test.
///
/// From now on it moves only through [`advance`], or by jumping to the next deadline when the loop
/// would otherwise wait and no job is out on the thread pool. The limits on closing a socket stay in
/// real time.
///
/// # Panics
///
/// If the clock is paused already, or this thread has no loop.
#[track_caller]
pub fn pause() {
    expect_loop();
    assert!(!is_paused(), "the clock is paused already");
    pause_at(Instant::now());
    clock_has_changed();
}

/// Lets a paused clock run on from where it stands.
///
/// # Panics
///
/// If the clock is not paused, or is a simulation's.
#[track_caller]
pub fn resume() {
    assert!(is_paused(), "the clock is not paused, so it cannot be resumed");
    assert!(!is_simulated(), "a simulation's clock cannot be resumed");
    MODE.set(Mode::Ahead(Instant::now().0.saturating_sub(real_now().0)));
    clock_has_changed();
}

/// Moves a paused clock on by exactly `duration`, and resumes once the timers which that made due
/// have fired.
///
/// # Cancelling
///
/// The clock moves on the first poll, and stays moved.
///
/// # Panics
///
/// If the clock is not paused, or would pass the point at which an [`Instant`] saturates.
pub async fn advance(duration: Duration) {
    assert!(is_paused(), "the clock is not paused: call `time::pause()` before `advance`");
    let target = Instant::now() + duration;
    assert!(
        target < Instant::NEVER,
        "the clock cannot advance by {duration:?}: that is past the last deadline, some 290 years on"
    );
    pause_at(target);
    clock_has_changed();
    Phase::Timers.next().await;
}

/// The loop's cached clock: `uv_now`. It is read as poll ends and as the timers phase begins.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn turn_time() -> Instant {
    expect_loop();
    with_queue(|queue| queue.turn_time())
}

/// Reads the clock into [`turn_time`] now: `uv_update_time`.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn update_turn_time() {
    expect_loop();
    with_queue(|queue| queue.refresh());
}

/// Whether the clock is paused.
pub fn is_paused() -> bool {
    clock::is_paused()
}

/// The next deadline on the loop's clock.
pub fn next_deadline() -> Option<Instant> {
    let earliest = with_queue(|queue| queue.earliest(Clock::Loop));
    #[cfg(feature = "sim")]
    let earliest = earliest.into_iter().chain(clock::NEXT_EVENT.get().map(Instant)).min();
    earliest
}
