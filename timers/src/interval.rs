//! Ticks on a schedule.

use std::future::poll_fn;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use crate::{Instant, Sleep};

/// A tick that is later than this has been missed. Less is only the loop being busy.
const TOLERANCE: Duration = Duration::from_millis(5);

/// Ticks now, and then every `period`.
///
/// # Panics
///
/// If `period` is zero.
#[track_caller]
pub fn interval(period: Duration) -> Interval {
    interval_at(Instant::now(), period)
}

/// Ticks at `start`, and then every `period`.
///
/// # Panics
///
/// If `period` is zero.
#[track_caller]
pub fn interval_at(start: Instant, period: Duration) -> Interval {
    assert!(!period.is_zero(), "an interval's period must be more than zero");
    let next = Sleep::until(start, &"interval", Location::caller());
    Interval { next, period, on_miss: MissedTickBehavior::default() }
}

/// What an [`Interval`] does after a tick that was more than 5 ms late.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissedTickBehavior {
    /// Ticks as fast as it can until it has caught up.
    #[default]
    Burst,
    /// Starts a new schedule from the late tick.
    Delay,
    /// Keeps the schedule, and leaves out the ticks that have passed.
    Skip,
}

/// Ticks on a schedule, and is a `Stream` of the times at which they were due.
///
/// Like a [`Sleep`], it is a request while it is awaited, and not a handle.
#[derive(Debug)]
pub struct Interval {
    next: Sleep,
    period: Duration,
    on_miss: MissedTickBehavior,
}

impl Interval {
    /// Waits for the next tick, and gives the time at which it was due.
    ///
    /// # Cancelling
    ///
    /// Loses no tick.
    pub async fn tick(&mut self) -> Instant {
        poll_fn(|cx| self.poll_tick(cx)).await
    }

    /// [`tick`](Self::tick), for a future written by hand.
    pub fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        ready!(Pin::new(&mut self.next).poll(cx));
        let (due, now) = (self.next.deadline(), Instant::now());
        let late = now - due;
        self.reset_at(match self.on_miss {
            MissedTickBehavior::Delay if late > TOLERANCE => now + self.period,
            MissedTickBehavior::Skip if late > TOLERANCE => {
                let into_period = late.as_nanos() % self.period.as_nanos();
                now + (self.period - Duration::from_nanos(into_period as u64))
            }
            _ => due + self.period,
        });
        Poll::Ready(due)
    }

    /// Moves the next tick to a period from now.
    pub fn reset(&mut self) {
        self.reset_after(self.period);
    }

    /// Moves the next tick to now.
    pub fn reset_immediately(&mut self) {
        self.reset_after(Duration::ZERO);
    }

    /// Moves the next tick to `after` from now.
    pub fn reset_after(&mut self, after: Duration) {
        self.reset_at(Instant::now() + after);
    }

    /// Moves the next tick to `deadline`.
    pub fn reset_at(&mut self, deadline: Instant) {
        Pin::new(&mut self.next).reset(deadline);
    }

    /// When the next tick is due.
    pub fn deadline(&self) -> Instant {
        self.next.deadline()
    }

    /// The time between ticks.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// What it does after a missed tick.
    pub fn missed_tick_behavior(&self) -> MissedTickBehavior {
        self.on_miss
    }

    /// Sets what it does after a missed tick.
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.on_miss = behavior;
    }
}

impl futures_core::Stream for Interval {
    type Item = Instant;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Instant>> {
        self.get_mut().poll_tick(cx).map(Some)
    }
}
