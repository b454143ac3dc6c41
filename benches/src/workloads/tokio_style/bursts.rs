//! Crowds of tasks: their cost, and whether their memory is reused or given back.

use std::io;

use super::portable::tasks::crowd;
use crate::fixtures::{KIB, MIB};
use crate::slice;
use crate::wake_slot::WakeSlot;

/// CPU time to spawn, park, wake and finish each of `count` tasks, all alive at once.
pub async fn cost(count: usize) -> io::Result<f64> {
    let slots = WakeSlot::many(count);
    slice::cpu_of(count, async { crowd::<0>(&slots).await.map(drop) }).await
}

/// Resident memory at the height of the fifth burst, over that of the first.
pub async fn repeated(count: usize) -> io::Result<f64> {
    let slots = WakeSlot::many(count);
    let first = crowd::<0>(&slots).await?;
    for _ in 0..3 {
        crowd::<0>(&slots).await?;
    }
    Ok(crowd::<0>(&slots).await? / first)
}

/// The same for bursts of equal bytes in ever larger futures, which a pool for each size hoards.
pub async fn resized() -> io::Result<f64> {
    async fn burst<const SIZE: usize>() -> io::Result<f64> {
        crowd::<SIZE>(&WakeSlot::many(16 * MIB / SIZE)).await
    }
    let first = burst::<200>().await?;
    burst::<400>().await?;
    burst::<800>().await?;
    burst::<1600>().await?;
    Ok(burst::<{ 3 * KIB }>().await? / first)
}
