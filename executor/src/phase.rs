//! Where the loop is in its turn, and how much has happened in each phase.

use std::cell::Cell;
use std::fmt;

use crate::guest;

/// One step of a turn. The variants are in running order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Work that was put off: results that were known at once, yields, and what a chain left over.
    Pending,
    /// `Idle` handles.
    Idle,
    /// `Prepare` handles, just before the loop may wait.
    Prepare,
    /// Sockets, signals, results from the thread pool, and wakes from other threads.
    Poll,
    /// `Check` handles, just after the loop has waited.
    Check,
    /// Closes resolve here, last in, first out.
    Closing,
    /// Timers and sleeps, by deadline and then in start order.
    Timers,
}

impl Phase {
    /// Every phase, in running order.
    pub const ALL: [Self; 7] = [
        Self::Pending,
        Self::Idle,
        Self::Prepare,
        Self::Poll,
        Self::Check,
        Self::Closing,
        Self::Timers,
    ];

    /// The phase that this thread's loop is in. It is `None` between runs, and for the tasks that
    /// are ready when a run starts.
    #[inline]
    pub fn current() -> Option<Self> {
        PHASE.get()
    }

    /// Its name, in lower case.
    pub fn name(self) -> &'static str {
        ["pending", "idle", "prepare", "poll", "check", "closing", "timers"][self as usize]
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// What has happened in one phase, or outside any.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub(crate) polls: u64,
    pub(crate) wakes: u64,
    passes: u64,
}

const NOTHING: Counts = Counts { polls: 0, wakes: 0, passes: 0 };

loop_local! {
    static PHASE: Cell<Option<Phase>> = Cell::new(None);
    static TURN: Cell<u64> = Cell::new(0);
    static COUNTS: [Cell<Counts>; Phase::ALL.len() + 1] = [const { Cell::new(NOTHING) }; 8];
    // Since the phase last changed. Leaving the phase out keeps each count to one instruction.
    static RECENT_POLLS: Cell<u64> = Cell::new(0);
    static RECENT_WAKES: Cell<u64> = Cell::new(0);
}

/// Whether what is ready only in `phase` may be so now. A guest's tasks run in no phase but poll, so
/// for them it is enough that the phase has been.
pub(crate) fn allows(phase: Phase) -> bool {
    PHASE.get() == Some(phase) || guest::is_running()
}

/// A place for each phase in an array, and a last one for outside any.
#[inline]
pub(crate) fn index(phase: Option<Phase>) -> usize {
    phase.map_or(Phase::ALL.len(), |phase| phase as usize)
}

/// How many turns this thread's loop has started: 0 before the first, or if there is no loop.
pub fn turn() -> u64 {
    TURN.get()
}

pub(crate) fn begin_turn() {
    TURN.set(TURN.get() + 1);
}

/// Begins a pass of `next`, or with `None`, ends one.
#[inline]
pub(crate) fn enter(next: Option<Phase>) {
    switch_to(next);
    COUNTS.with(|all| all[index(next)].update(|it| Counts { passes: it.passes + 1, ..it }));
}

/// Changes the phase without beginning a pass.
#[inline]
pub(crate) fn switch_to(next: Option<Phase>) {
    COUNTS.with(|all| all[index(PHASE.get())].set(counts(PHASE.get())));
    RECENT_POLLS.set(0);
    RECENT_WAKES.set(0);
    PHASE.set(next);
}

#[inline]
pub(crate) fn counts(phase: Option<Phase>) -> Counts {
    let mut counts = COUNTS.with(|all| all[index(phase)].get());
    if phase == PHASE.get() {
        counts.polls += RECENT_POLLS.get();
        counts.wakes += RECENT_WAKES.get();
    }
    counts
}

#[inline]
pub(crate) fn count_poll() {
    RECENT_POLLS.set(RECENT_POLLS.get() + 1);
}

#[inline]
pub(crate) fn count_wake() {
    RECENT_WAKES.set(RECENT_WAKES.get() + 1);
}

pub(crate) fn clear() {
    enter(None);
    TURN.set(0);
    COUNTS.with(|all| all.iter().for_each(|counts| counts.set(NOTHING)));
}

#[inline]
pub(crate) fn passes(phase: Phase) -> u64 {
    COUNTS.with(|all| all[phase as usize].get().passes)
}
