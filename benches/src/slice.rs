//! Measures one slice from inside a worker. Each function gives the cost of one item.

use std::time::{Duration, Instant};
use std::{io, process};

use crate::sample::Sample;
use crate::system;

/// Unmeasured work at the start of a slice, which fills caches and pools and starts threads.
pub const WARM_UP: Duration = Duration::from_millis(15);
pub const MEASURED: Duration = Duration::from_millis(85);

/// Repeats `batch`, which handles `items` items, for one slice. The figure is the wall time.
pub async fn repeat(
    items: usize,
    mut batch: impl AsyncFnMut() -> io::Result<()>,
) -> io::Result<Sample> {
    repeat_for(WARM_UP, &mut batch).await?;
    let stopwatch = Stopwatch::start()?;
    let batches = repeat_for(MEASURED, &mut batch).await?;
    stopwatch.stop(batches * items).map(Sample::by_wall_time)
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

/// Runs `work` once, with no warm-up. The figure is the CPU time.
pub async fn cpu_of(
    items: usize,
    work: impl Future<Output = io::Result<()>>,
) -> io::Result<Sample> {
    let stopwatch = Stopwatch::start()?;
    work.await?;
    stopwatch.stop(items)
}

/// Runs `work` once. The figure is what it gives.
pub async fn figure_of(
    items: usize,
    work: impl Future<Output = io::Result<f64>>,
) -> io::Result<Sample> {
    let stopwatch = Stopwatch::start()?;
    let figure = work.await?;
    Ok(stopwatch.stop(items)?.with_figure(figure))
}

struct Stopwatch(Duration, Instant);

impl Stopwatch {
    fn start() -> io::Result<Self> {
        Ok(Self(system::cpu_time(process::id())?, Instant::now()))
    }

    fn stop(self, items: usize) -> io::Result<Sample> {
        Ok(Sample::of(items, system::cpu_time(process::id())? - self.0, self.1.elapsed()))
    }
}
