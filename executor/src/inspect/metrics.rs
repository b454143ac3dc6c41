//! Counts of what the loop has done.

use std::fmt;
use std::time::Duration;

use super::observer;
use crate::driver::io;
use crate::guest;
use crate::handle::table;
use crate::phase::{self, Phase};

/// What a loop has done since it was created. `Display` lays it out as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Metrics {
    /// Turns started.
    pub turns: u64,
    /// Handles opened, leaving out those that are only parts of another.
    pub handles_opened: u64,
    /// How many of those have finished closing.
    pub handles_closed: u64,
    /// Bytes that streams have ever put in their queues.
    pub bytes_queued: u64,
    /// Bytes that are in those queues now.
    pub bytes_unsent: usize,
    /// How many tasks a hosted tokio has, or `None` if there is none.
    pub guest_tasks: Option<usize>,
    /// Present while [`set_timing`](super::set_timing) is on.
    pub timing: Option<Timing>,
    phases: [PhaseMetrics; Phase::ALL.len() + 1],
}

/// What has happened in one phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PhaseMetrics {
    /// Polls of tasks.
    pub polls: u64,
    /// Wakes of tasks. One from another thread counts in the poll phase.
    pub wakes: u64,
    /// Time spent while timing was on, apart from poll's waiting.
    pub time: Duration,
}

/// Where the time has gone, since timing was switched on.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Timing {
    /// Time inside runs, working.
    pub busy: Duration,
    /// Time waiting in poll.
    pub idle: Duration,
    /// The part of `busy` that a hosted tokio's tasks took.
    pub guest: Duration,
    /// How long the loop has been going without looking for events.
    pub lag: Lag,
}

/// Percentiles of the working time of a turn, which is the longest that a new event has to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lag {
    /// The median.
    pub p50: Duration,
    /// The 90th percentile.
    pub p90: Duration,
    /// The 99th percentile.
    pub p99: Duration,
    /// The longest.
    pub max: Duration,
}

impl Timing {
    /// The share of the time that was spent working, from 0 to 1.
    pub fn utilisation(&self) -> f64 {
        let total = self.busy + self.idle;
        if total.is_zero() { 0.0 } else { self.busy.div_duration_f64(total) }
    }
}

impl Metrics {
    /// The figures of one phase, or with `None`, of what ran outside any.
    pub fn phase(&self, phase: impl Into<Option<Phase>>) -> PhaseMetrics {
        self.phases[phase::index(phase.into())]
    }

    /// Polls of tasks, in all.
    pub fn polls(&self) -> u64 {
        self.phases.iter().map(|phase| phase.polls).sum()
    }

    /// Wakes of tasks, in all.
    pub fn wakes(&self) -> u64 {
        self.phases.iter().map(|phase| phase.wakes).sum()
    }
}

/// What this thread's loop has done. The counts are always on.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn metrics() -> Metrics {
    let (bytes_queued, bytes_unsent) = io().queued_bytes();
    Metrics {
        turns: phase::turn(),
        handles_opened: table::OPENED.get(),
        handles_closed: table::CLOSED.get(),
        bytes_queued,
        bytes_unsent,
        guest_tasks: guest::get().map(|guest| guest.tasks()),
        timing: observer::timing(),
        phases: std::array::from_fn(|index| {
            let counts = phase::counts(Phase::ALL.get(index).copied());
            PhaseMetrics {
                polls: counts.polls,
                wakes: counts.wakes,
                time: observer::time_in(index),
            }
        }),
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<8} {:>10} {:>10} {:>10}", "PHASE", "POLLS", "WAKES", "TIME")?;
        for phase in Phase::ALL.map(Some).into_iter().chain([None]) {
            let PhaseMetrics { polls, wakes, time } = self.phase(phase);
            let name = phase.map_or("(none)", Phase::name);
            let time = self.timing.map_or("-".to_owned(), |_| format!("{time:.1?}"));
            writeln!(f, "{name:<8} {polls:>10} {wakes:>10} {time:>10}")?;
        }
        write!(
            f,
            "turns: {}; handles opened: {}, closed: {}; bytes queued: {}, unsent: {}",
            self.turns,
            self.handles_opened,
            self.handles_closed,
            self.bytes_queued,
            self.bytes_unsent
        )?;
        if let Some(tasks) = self.guest_tasks {
            let time = self.timing.map(|timing| format!(", time: {:.1?}", timing.guest));
            write!(f, "\nguest tasks: {tasks}{}", time.unwrap_or_default())?;
        }
        if let Some(timing) = self.timing {
            let (percent, Lag { p50, p90, p99, max }) = (timing.utilisation() * 100.0, timing.lag);
            write!(
                f,
                "\nutilisation: {percent:.1}%; lag p50: {p50:.1?}, p90: {p90:.1?}, p99: {p99:.1?}, max: {max:.1?}"
            )?;
        }
        Ok(())
    }
}
