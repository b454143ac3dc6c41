//! The load on server workloads. No client uses a runtime under test, and ours check every byte.

mod closed_loop;
mod exchange;
pub mod idle;
pub mod links;
pub mod tools;
pub mod waves;

use std::io;
use std::time::{Duration, Instant};

pub use closed_loop::{closed_loop, echoes};
pub use exchange::Exchange;

use crate::quantile::quantile;
use crate::sample::Sample;
use crate::slice;
use crate::worker::Worker;

/// How long a client waits for a reply before it calls the server broken.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Warms `server` up, then measures its CPU time for each request over one slice.
///
/// `load` sends requests until the deadline, awaits their replies, and records each one's latency.
fn measure(
    server: &Worker,
    mut load: impl FnMut(Instant, &mut Vec<Duration>) -> io::Result<()>,
) -> io::Result<Sample> {
    let mut latencies = Vec::new();
    load(Instant::now() + slice::WARM_UP, &mut latencies)?;
    latencies.clear();

    let cpu_before = server.cpu_time()?;
    let started = Instant::now();
    load(started + slice::MEASURED, &mut latencies)?;
    let elapsed = started.elapsed();
    let cpu = server.cpu_time()? - cpu_before;

    let nanos = latencies.iter().map(|latency| latency.as_nanos() as f64);
    Ok(Sample { p99: Some(quantile(nanos, 0.99)), ..Sample::of(latencies.len(), cpu, elapsed) })
}
