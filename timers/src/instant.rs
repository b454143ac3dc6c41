//! A moment on the loop's clock.

use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::Duration;

use phaseloop_executor::driver::Clock;

use crate::{clock, monotonic};

/// The time on the clock of [`real_sleep`](crate::real_sleep), which [`pause`](crate::pause) does
/// not stop.
#[inline]
pub fn real_now() -> Instant {
    Instant::now_on(Clock::Real)
}

/// A moment on the loop's clock. It is like [`std::time::Instant`], except that
/// [`pause`](crate::pause) stops it and that adding a huge duration saturates, some 290 years on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Instant(pub(crate) i64);

impl Instant {
    /// Where deadlines saturate. It never comes.
    pub(crate) const NEVER: Self = Self(i64::MAX);

    /// The time now. On a thread with no loop this is real time.
    #[inline]
    pub fn now() -> Self {
        Self::now_on(Clock::Loop)
    }

    #[inline]
    pub(crate) fn now_on(clock: Clock) -> Self {
        Self(clock::now(clock))
    }

    /// The same moment.
    #[inline]
    pub fn from_std(instant: std::time::Instant) -> Self {
        Self(monotonic::from_std(instant))
    }

    /// The same moment.
    #[inline]
    pub fn into_std(self) -> std::time::Instant {
        monotonic::to_std(self.0)
    }

    /// The time since `earlier`, or zero if that is later.
    #[inline]
    pub fn duration_since(&self, earlier: Self) -> Duration {
        self.checked_duration_since(earlier).unwrap_or_default()
    }

    /// The same as [`duration_since`](Self::duration_since).
    pub fn saturating_duration_since(&self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }

    /// The time since `earlier`, unless that is later.
    pub fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        (*self >= earlier).then(|| Duration::from_nanos(self.0.abs_diff(earlier.0)))
    }

    /// The time since this moment, or zero if it is yet to come.
    pub fn elapsed(&self) -> Duration {
        Self::now().duration_since(*self)
    }

    /// The moment `duration` later, if there is one.
    #[inline]
    pub fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add_unsigned(duration.as_nanos().try_into().ok()?).map(Self)
    }

    /// The moment `duration` earlier, if there is one.
    pub fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub_unsigned(duration.as_nanos().try_into().ok()?).map(Self)
    }
}

impl From<std::time::Instant> for Instant {
    fn from(instant: std::time::Instant) -> Self {
        Self::from_std(instant)
    }
}

impl From<Instant> for std::time::Instant {
    fn from(instant: Instant) -> Self {
        instant.into_std()
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        self.checked_add(duration).unwrap_or(Self::NEVER)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        self.checked_sub(duration).unwrap_or(Self(i64::MIN))
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        *self = *self - duration;
    }
}

impl Sub for Instant {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        self.duration_since(earlier)
    }
}
