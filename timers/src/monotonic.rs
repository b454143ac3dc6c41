//! Real time, as a plain number of nanoseconds. Arithmetic on std's `Instant` costs half as much
//! again as reading the clock does, which is too much for a timeout around every operation.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use system::anchor;
pub(crate) use system::{now, upper_bound_on_now};

/// One moment, on std's clock and on ours.
static ANCHOR: LazyLock<(Instant, i64)> = LazyLock::new(anchor);

pub(crate) fn from_std(instant: Instant) -> i64 {
    let (anchor, at_anchor) = *ANCHOR;
    let nanos = |duration: Duration| duration.as_nanos().try_into().unwrap_or(u64::MAX);
    match instant.checked_duration_since(anchor) {
        Some(after) => at_anchor.saturating_add_unsigned(nanos(after)),
        None => at_anchor.saturating_sub_unsigned(nanos(anchor - instant)),
    }
}

pub(crate) fn to_std(time: i64) -> Instant {
    let (anchor, at_anchor) = *ANCHOR;
    let distance = Duration::from_nanos(time.abs_diff(at_anchor));
    if time >= at_anchor { anchor + distance } else { anchor - distance }
}

#[cfg(target_os = "linux")]
mod system {
    use std::time::Instant;

    /// Two ticks of the slowest kernel.
    const COARSENESS: i64 = 20_000_000;

    /// libc finds the vDSO however the program is linked.
    #[inline]
    #[allow(unsafe_code)]
    fn read(clock: libc::clockid_t) -> i64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: this writes one `timespec`. It cannot fail for these clocks.
        unsafe { libc::clock_gettime(clock, &raw mut time) };
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    }

    /// The clock that std reads too.
    #[inline]
    pub(crate) fn now() -> i64 {
        read(libc::CLOCK_MONOTONIC)
    }

    /// A bound on [`now`] that is several times cheaper to read.
    #[inline]
    pub(crate) fn upper_bound_on_now() -> i64 {
        read(libc::CLOCK_MONOTONIC_COARSE) + COARSENESS
    }

    /// std's reading cannot be seen, so it is pinned between two of ours, as tightly as a few tries
    /// allow. Taking the later one errs by nanoseconds, and towards never being early.
    pub(super) fn anchor() -> (Instant, i64) {
        let tries = (0..16).map(|_| (now(), Instant::now(), now()));
        let (_, std, after) =
            tries.min_by_key(|(before, _, after)| after - before).expect("16 tries");
        (std, after)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::time::Instant;

    pub(crate) fn now() -> i64 {
        super::from_std(Instant::now())
    }

    pub(crate) fn upper_bound_on_now() -> i64 {
        i64::MAX
    }

    pub(super) fn anchor() -> (Instant, i64) {
        (Instant::now(), 0)
    }
}
