//! Waiting for another thread by looking again and again, for as long as that keeps paying.
//!
//! Putting a thread to sleep and waking it takes tens of microseconds, and a typical job takes one.
//! So each side of a hand-off spins briefly before it sleeps. A spin that comes to nothing doubles
//! the number of waits that skip it, so slow jobs and busy machines cost next to no CPU.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A little more than it takes to wake a sleeping thread, or two spinners would never meet.
const LONGEST: Duration = Duration::from_micros(60);
/// Each look takes a cache line from the other thread, which slows it if it is busy sending.
const BETWEEN_LOOKS: Duration = Duration::from_micros(1);
const MOST_SKIPPED: u16 = 256;

pub(crate) struct Spinner {
    to_skip: Cell<u16>,
    penalty: Cell<u16>,
}

impl Spinner {
    pub(crate) const fn new() -> Self {
        Self { to_skip: Cell::new(0), penalty: Cell::new(0) }
    }

    /// Counts a wait, and says whether it should start with a spin.
    pub(crate) fn is_due(&self) -> bool {
        self.to_skip.replace(self.to_skip.get().saturating_sub(1)) == 0
    }

    /// True if `has_come` said so in time.
    pub(crate) fn spin_until(&self, mut has_come: impl FnMut() -> bool) -> bool {
        let started = Instant::now();
        for look in 1.. {
            while started.elapsed() < BETWEEN_LOOKS * look {
                std::hint::spin_loop();
            }
            if has_come() {
                break;
            }
            // A model checker has no time, and learns nothing from a second look.
            if cfg!(phaseloop_loom) || started.elapsed() > LONGEST {
                self.penalty.update(|penalty| (penalty * 2 + 1).min(MOST_SKIPPED));
                self.to_skip.set(if cfg!(phaseloop_loom) { 0 } else { self.penalty.get() });
                return false;
            }
        }
        self.penalty.update(|penalty| penalty / 2);
        true
    }
}

thread_local! {
    static EXPECTS_MAIL: Cell<bool> = const { Cell::new(false) };
    static FOR_MAIL: Spinner = const { Spinner::new() };
}

/// Another thread has just been given work, or has just been heard from.
pub(crate) fn expect_mail() {
    EXPECTS_MAIL.set(true);
}

/// True if mail was expected, and `has_come` said so in time.
pub(crate) fn spin_for_mail(has_come: impl FnMut() -> bool) -> bool {
    EXPECTS_MAIL.take() && FOR_MAIL.with(|it| it.is_due() && it.spin_until(has_come))
}
