//! Measures one slice from inside a worker. Each function gives the cost of one item.

use std::time::{Duration, Instant};
use std::{io, process};

use crate::system;

/// Unmeasured work at the start of a slice, which fills caches and pools and starts threads.
pub const WARM_UP: Duration = Duration::from_millis(15);
pub const MEASURED: Duration = Duration::from_millis(85);

/// Repeats `batch`, which handles `items` items, for one slice. Gives elapsed nanoseconds.
pub async fn repeat(
    items: usize,
    mut batch: impl AsyncFnMut() -> io::Result<()>,
) -> io::Result<f64> {
    repeat_for(WARM_UP, &mut batch).await?;
    let started = Instant::now();
    let batches = repeat_for(MEASURED, &mut batch).await?;
    Ok(nanos_each(started.elapsed(), batches * items))
}

async fn repeat_for(
    span: Duration,
    batch: &mut impl AsyncFnMut() -> io::Result<()>,
) -> io::Result<usize> {
    let deadline = Instant::now() + span;
    let mut batches = 0;
    while batches == 0 || Instant::now() < deadline {
        batch().await?;
        batches += 1;
    }
    Ok(batches)
}

/// Runs `work` once, with no warm-up. Gives the process's CPU nanoseconds.
pub async fn cpu_of(items: usize, work: impl Future<Output = io::Result<()>>) -> io::Result<f64> {
    let before = system::cpu_time(process::id())?;
    work.await?;
    Ok(nanos_each(system::cpu_time(process::id())? - before, items))
}

pub fn nanos_each(total: Duration, items: usize) -> f64 {
    total.as_nanos() as f64 / items as f64
}
