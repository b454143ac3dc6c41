//! Bursts of tasks: their cost, and whether their memory is reused or given back.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use super::portable::tasks::park_and_release;
use super::portable::timers::FAR;
use super::rt;
use crate::fixtures::{KIB, MIB};
use crate::sample::Sample;
use crate::wake_slot::WakeSlot;
use crate::{slice, system};

/// CPU time to spawn, park, wake and finish each of `count` tasks, all alive at once.
pub async fn cost(count: usize) -> io::Result<Sample> {
    let slots = WakeSlot::many(count);
    slice::cpu_of(count, async { park_and_release::<0>(&slots).await.map(drop) }).await
}

/// The resident bytes that a burst of tasks, each with a timeout, leaves behind for each.
pub async fn residue(count: usize) -> io::Result<Sample> {
    let slots = WakeSlot::many(count);
    slice::figure_of(count, async {
        let before = system::resident_bytes(std::process::id())?;
        for slot in &slots {
            let slot = slot.clone();
            rt::detach(async move { rt::timeout(FAR, slot.wait()).await });
        }
        while slots.iter().any(|slot| Rc::strong_count(slot) > 1) {
            rt::sleep(Duration::from_millis(50)).await;
            slots.iter().for_each(|slot| slot.notify());
        }
        rt::sleep(Duration::from_millis(50)).await;
        Ok((system::resident_bytes(std::process::id())? - before).max(0.0) / count as f64)
    })
    .await
}

/// Resident memory at the height of the fifth burst, over that of the first. They have equal bytes in
/// ever larger futures, which a pool for each size would hoard.
pub async fn resized() -> io::Result<Sample> {
    async fn burst<const SIZE: usize>() -> io::Result<f64> {
        park_and_release::<SIZE>(&WakeSlot::many(16 * MIB / SIZE)).await
    }
    slice::figure_of(5, async {
        let first = burst::<200>().await?;
        burst::<400>().await?;
        burst::<800>().await?;
        burst::<1600>().await?;
        Ok(burst::<{ 3 * KIB }>().await? / first)
    })
    .await
}
