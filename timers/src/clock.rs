//! The loop's clock, which follows real time unless a test pauses it.

use std::cell::Cell;
use std::time::Duration;

use phaseloop_executor::driver::{Clock, expect_loop, nudge_host};
use phaseloop_executor::phase::Phase;

use crate::queue::with_queue;
use crate::{Instant, monotonic};

#[derive(Clone, Copy)]
enum Mode {
    Real,
    Paused(Instant),
    /// Running again, from this reading at this real moment.
    Resumed(Instant, Instant),
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Real) };
}

#[inline]
pub(crate) fn now() -> Instant {
    reading_at(real_now())
}

/// The time on the clock of [`real_sleep`](crate::real_sleep), which [`pause`] does not stop.
#[inline]
pub fn real_now() -> Instant {
    Instant(monotonic::now())
}

#[inline]
pub(crate) fn now_on(clock: Clock) -> Instant {
    match clock {
        Clock::Loop => now(),
        Clock::Real => real_now(),
    }
}

/// What the clock reads at a real moment.
#[inline]
pub(crate) fn reading_at(real: Instant) -> Instant {
    match MODE.get() {
        Mode::Real => real,
        Mode::Paused(reading) => reading,
        Mode::Resumed(reading, since) => reading + (real - since),
    }
}

/// The real moment at which the clock will read `reading`. A paused one never will.
pub(crate) fn real_moment_of(reading: Instant) -> Option<Instant> {
    match MODE.get() {
        Mode::Real => Some(reading),
        Mode::Paused(_) => None,
        Mode::Resumed(from, since) => since.checked_add(reading - from),
    }
}

#[inline]
pub(crate) fn is_real() -> bool {
    matches!(MODE.get(), Mode::Real)
}

#[inline]
pub(crate) fn is_paused() -> bool {
    matches!(MODE.get(), Mode::Paused(_))
}

pub(crate) fn pause_at(reading: Instant) {
    MODE.set(Mode::Paused(reading));
    update_turn_time();
}

pub(crate) fn reset() {
    MODE.set(Mode::Real);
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
    pause_at(now());
}

/// Lets a paused clock run on from where it stands.
///
/// # Panics
///
/// If the clock is not paused.
#[track_caller]
pub fn resume() {
    assert!(is_paused(), "the clock is not paused, so it cannot be resumed");
    MODE.set(Mode::Resumed(now(), real_now()));
    nudge_host();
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
    let target = now() + duration;
    assert!(
        target < Instant::NEVER,
        "the clock cannot advance by {duration:?}: that is past the last deadline, some 290 years on"
    );
    pause_at(target);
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
