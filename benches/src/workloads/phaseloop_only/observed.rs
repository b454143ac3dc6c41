//! Runs another workload while the loop observes itself.

use phaseloop::inspect::{self, Trace};

const TRACE_CAPACITY: usize = 1 << 16;

pub async fn with_timing<F: Future>(workload: F) -> F::Output {
    inspect::set_timing(true);
    workload.await
}

pub async fn with_tracing<F: Future>(workload: F) -> F::Output {
    let _trace = Trace::start(TRACE_CAPACITY);
    workload.await
}
