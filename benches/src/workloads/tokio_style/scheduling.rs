//! Yields, timeouts and channels.

use std::hint::black_box;
use std::io;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

use super::portable::{tasks, timers};
use super::rt;
use crate::sample::Sample;
use crate::wake_slot::WakeSlot;
use crate::{ensure, slice};

pub async fn yields(task_count: usize, each: usize) -> io::Result<Sample> {
    let yielder = |_| async move {
        let mut resumed = 0;
        for _ in 0..each {
            rt::yield_now().await;
            resumed += 1;
        }
        resumed == each
    };
    slice::repeat(task_count * each, async || tasks::run_all(task_count, yielder).await).await
}

/// A timeout around a future that is already ready, beside `live` sleeps.
pub async fn needless_timeout(live: u32) -> io::Result<Sample> {
    const BATCH: usize = 1000;
    let _bystanders = timers::bystanders(live).await?;
    slice::repeat(BATCH, async || {
        for index in 0..BATCH {
            let output = rt::timeout(timers::FAR, async { black_box(index) }).await;
            ensure(output.ok() == Some(index), "wrong output")?;
        }
        Ok(())
    })
    .await
}

/// CPU time for each of `count` timeouts of a microsecond to a week, spread evenly over the orders
/// of magnitude. The short ones fire, and the rest are cancelled.
pub async fn mixed_deadlines(count: usize) -> io::Result<Sample> {
    const WEEK_IN_MICROS: f64 = 7.0 * 86_400.0 * 1e6;
    let slots = WakeSlot::many(count);
    let to_release = slots.clone();
    rt::detach(async move {
        rt::sleep(Duration::from_millis(50)).await;
        to_release.iter().for_each(|slot| slot.notify());
    });
    let waiter = |index: usize| {
        let slot = slots[index].clone();
        let limit = Duration::from_micros(WEEK_IN_MICROS.powf(timers::scatter(index)) as u64);
        async move {
            let started = Instant::now();
            rt::timeout(limit, slot.wait()).await.is_ok() || started.elapsed() >= limit
        }
    };
    slice::cpu_of(count, tasks::run_all(count, waiter)).await
}

/// Each pair of tasks bounces a number through two of tokio's channels. Gives the cost of a message.
pub async fn channel_ping_pong(pairs: usize, volleys: usize) -> io::Result<Sample> {
    let pair = |_| async move {
        let (ping, mut pings) = mpsc::channel(1);
        let (pong, mut pongs) = mpsc::channel(1);
        rt::detach(async move {
            while let Some(number) = pings.recv().await
                && pong.send(number).await.is_ok()
            {}
        });
        for number in 0..volleys {
            if ping.send(number).await.is_err() || pongs.recv().await != Some(number) {
                return false;
            }
        }
        true
    };
    slice::repeat(2 * pairs * volleys, async || tasks::run_all(pairs, pair).await).await
}
