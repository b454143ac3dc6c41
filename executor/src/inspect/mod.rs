//! Seeing inside the loop: what keeps it alive, what it has done, and what is slow.
//!
//! Everything here is about the calling thread's loop, and needs no special build.

/// False only in the build that `benches/hooks.sh` makes, to measure what the hooks cost.
const HOOKS: bool = !cfg!(phaseloop_no_hooks);

mod listing;
mod metrics;
mod observer;
mod table;
mod trace;

pub use listing::{
    HandleInfo, HandleState, RequestInfo, Snapshot, TaskInfo, TaskState, handles, print, requests,
    snapshot, tasks,
};
pub(crate) use metrics::Counters;
pub use metrics::{Lag, Metrics, PhaseMetrics, Timing, metrics};
pub(crate) use observer::Observer;
pub use observer::{SlowPoll, on_slow_poll, set_timing};
pub use trace::{Activity, Event, Trace};
