//! Opening many handles and then closing them all. Each gives the CPU time for one.

use std::io;

use phaseloop::fs::FsPoll;
use phaseloop::time::Timer;
use phaseloop::{Close, inspect};

use crate::runtimes::phaseloop::timers::FAR;
use crate::{ensure, fixtures, slice};

pub async fn timers(count: usize) -> io::Result<f64> {
    slice::cpu_of(count, async {
        let timers = (0..count).map(|_| Timer::new()).inspect(|timer| timer.start(FAR));
        close_all(timers.collect()).await
    })
    .await
}

pub async fn file_polls(count: usize) -> io::Result<f64> {
    let (_, files) = fixtures::directory_of(count)?;
    slice::cpu_of(count, async {
        let starts = files.into_iter().map(|file| phaseloop::spawn(FsPoll::start(file, FAR)));
        let mut polls = Vec::with_capacity(count);
        for start in starts.collect::<Vec<_>>() {
            polls.push(start.await.map_err(io::Error::other)??);
        }
        close_all(polls).await
    })
    .await
}

async fn close_all(handles: Vec<impl Close>) -> io::Result<()> {
    for closing in handles.into_iter().map(Close::close).collect::<Vec<_>>() {
        closing.await?;
    }
    ensure(inspect::handles().is_empty(), "a handle is still open")
}
