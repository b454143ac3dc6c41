//! What a simulation needs of the executor: one source of chance, and tasks that die with their host.
//!
//! This is for phaseloop's own crates, and `phaseloop` does not re-export it.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::time::Duration;

use fastrand::Rng;

/// One life of a host, from a start to a crash. A task or a handle belongs to the one that made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Boot(pub u32);

loop_local! {
    static RNG: RefCell<Option<Rng>> = RefCell::new(None);
    static IS_RUNNING: Cell<bool> = Cell::new(false);
    static CRASHED: RefCell<Vec<bool>> = RefCell::new(Vec::new());
}

/// Makes this thread's loop a simulated one, for the rest of its life.
pub fn start(seed: u64) {
    RNG.replace(Some(Rng::with_seed(seed)));
    IS_RUNNING.set(true);
}

/// Whether this thread's loop is a simulated one.
#[inline]
pub fn is_running() -> bool {
    IS_RUNNING.get()
}

/// Lends the generator that every choice comes from.
pub fn with_rng<R>(choose: impl FnOnce(&mut Rng) -> R) -> R {
    RNG.with_borrow_mut(|rng| choose(rng.as_mut().expect("a simulation is running")))
}

/// A duration that the seed decides.
pub fn any_duration(range: &RangeInclusive<Duration>) -> Duration {
    let nanos = |duration: &Duration| duration.as_nanos().try_into().unwrap_or(u64::MAX);
    Duration::from_nanos(with_rng(|rng| rng.u64(nanos(range.start())..=nanos(range.end()))))
}

impl Boot {
    /// Whether it has ended.
    pub fn has_crashed(self) -> bool {
        CRASHED.with_borrow(|crashed| crashed.get(self.0 as usize) == Some(&true))
    }

    pub(crate) fn note_crash(self) {
        CRASHED.with_borrow_mut(|crashed| {
            crashed.resize(crashed.len().max(self.0 as usize + 1), false);
            crashed[self.0 as usize] = true;
        });
    }
}

pub(crate) fn clear() {
    drop((RNG.take(), CRASHED.take()));
    IS_RUNNING.set(false);
}
