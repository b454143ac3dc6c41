//! Waiting for another thread by looking again and again, where that saves CPU time.
//!
//! Putting a thread to sleep and waking it costs several times what a typical job does. So the loop
//! keeps an account: a spin that spares it a sleep earns that cost, and every spin pays for its time.
//! When the account is empty the loop only sleeps, until a small share of those sleeps has paid for
//! another try. No steady load can therefore cost more than a few percent extra.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// What a sleep and a wake cost on a fast machine, in nanoseconds as the other amounts are.
const SLEEP_COST: i64 = 4000;
const SHARE_OF_A_SLEEP: i64 = SLEEP_COST / 40;
/// A little more than it takes to wake a sleeping thread, or two spinners would never meet.
const LONGEST: Duration = Duration::from_micros(40);
const ENOUGH_FOR_A_TRY: i64 = 60_000;
const MOST_CREDIT: i64 = 200_000;
/// Each look takes a cache line from the other thread, which slows it if it is busy sending.
const BETWEEN_LOOKS: Duration = Duration::from_micros(1);

loop_local! {
    static EXPECTS_MAIL: Cell<bool> = Cell::new(false);
    /// Below zero, it is how far off the next try is.
    static CREDIT: Cell<i64> = Cell::new(MOST_CREDIT);
}

/// Another thread has just been given work, or has just been heard from. True if the loop will spin.
pub(crate) fn expect_mail() -> bool {
    EXPECTS_MAIL.set(true);
    CREDIT.get() > 0
}

#[inline]
pub(crate) fn expects_mail() -> bool {
    EXPECTS_MAIL.replace(false)
}

/// True if the loop could afford to spin, and `has_come` said so in time.
pub(crate) fn spin_for_mail(has_come: impl FnMut() -> bool) -> bool {
    let credit = CREDIT.get();
    if credit <= 0 {
        let saved = credit + SHARE_OF_A_SLEEP;
        CREDIT.set(if saved > 0 { ENOUGH_FOR_A_TRY } else { saved });
        return false;
    }
    let started = Instant::now();
    let has_come = spin_until(LONGEST, has_come);
    let left = credit + i64::from(has_come) * SLEEP_COST - started.elapsed().as_nanos() as i64;
    // Time during which the thread was not running at all is no debt.
    let debt = left.max(-(LONGEST.as_nanos() as i64)) - ENOUGH_FOR_A_TRY;
    CREDIT.set(if left > 0 { left.min(MOST_CREDIT) } else { debt });
    has_come
}

/// True if `has_come` said so within `limit`.
pub(crate) fn spin_until(limit: Duration, mut has_come: impl FnMut() -> bool) -> bool {
    let (started, mut next_look) = (Instant::now(), Duration::ZERO);
    // A model checker has no time, and learns nothing from a second look.
    while next_look < limit && !cfg!(phaseloop_loom) {
        next_look += BETWEEN_LOOKS;
        while started.elapsed() < next_look {
            std::hint::spin_loop();
        }
        if has_come() {
            return true;
        }
        next_look = started.elapsed();
    }
    has_come()
}
