//! Sleeps: what they cost, and how punctual they are.

use std::io;
use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use futures_lite::future::poll_once;

use super::{rt, tasks};
use crate::quantile::median;
use crate::sample::Sample;
use crate::{ensure, slice};

/// Long enough never to pass during a slice.
pub const FAR: Duration = Duration::from_secs(30);

/// Arms `count` sleeps with distinct deadlines on both sides of `FAR`. They last until dropped.
pub async fn bystanders(count: u32) -> io::Result<Vec<Pin<Box<impl Future>>>> {
    let sleep = |index| Box::pin(rt::sleep(FAR / 2 + FAR * index / count));
    let mut sleeps: Vec<_> = (0..count).map(sleep).collect();
    for sleep in &mut sleeps {
        ensure(poll_once(sleep).await.is_none(), "a sleep ended early")?;
    }
    Ok(sleeps)
}

/// Starts a sleep, polls it so that it is registered, and drops it.
pub async fn arm_and_cancel(live: u32) -> io::Result<Sample> {
    const BATCH: usize = 1000;
    let _bystanders = bystanders(live).await?;
    slice::repeat(BATCH, async || {
        for _ in 0..BATCH {
            let sleep = pin!(rt::sleep(FAR));
            ensure(poll_once(sleep).await.is_none(), "a sleep ended early")?;
        }
        Ok(())
    })
    .await
}

/// CPU time for each of `count` tasks that sleep once, for scattered times up to `longest`.
pub async fn sleepers(count: usize, longest: Duration) -> io::Result<Sample> {
    let sleeper = |index| {
        let duration = longest.mul_f64(scatter(index));
        async move { lateness_of(duration).await.is_some() }
    };
    slice::cpu_of(count, tasks::run_all(count, sleeper)).await
}

/// The median time by which a sleep overshoots. One early wake fails the workload.
pub async fn lateness(duration: Duration) -> io::Result<Sample> {
    let mut overshoots = Vec::new();
    let sample = slice::repeat(1, async || {
        let lateness = lateness_of(duration).await;
        overshoots.extend(lateness.map(|lateness| lateness.as_nanos() as f64));
        ensure(lateness.is_some(), "a sleep ended early")
    })
    .await?;
    Ok(sample.with_figure(median(overshoots)))
}

/// Gives `None` if the sleep ends early.
async fn lateness_of(duration: Duration) -> Option<Duration> {
    let started = Instant::now();
    rt::sleep(duration).await;
    started.elapsed().checked_sub(duration)
}

/// Spreads indices evenly over 0 to 1, in no helpful order, by steps of the golden ratio.
pub fn scatter(index: usize) -> f64 {
    (index as f64 * 0.618_033_988_749_895).fract()
}
