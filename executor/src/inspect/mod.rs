//! Seeing inside the loop: what keeps it alive, what it has done, and what is slow.
//!
//! Everything here is about the calling thread's loop, and needs no special build.

mod listing;
mod metrics;
mod observer;
mod table;
mod trace;
mod waits;

pub use listing::{
    HandleInfo, HandleState, Snapshot, TaskInfo, TaskState, handles, print, requests, snapshot,
    tasks,
};
pub use metrics::{Lag, Metrics, PhaseMetrics, Timing, metrics};
pub use observer::{SlowPoll, on_slow_poll, set_timing};
pub(crate) use observer::{TimedRun, clear};
pub use trace::{Activity, Event, Trace};

pub use crate::request::RequestInfo;
