//! Spawning and waking.

use std::cell::Cell;
use std::hint::black_box;
use std::rc::Rc;
use std::{io, process};

use super::rt;
use crate::sample::Sample;
use crate::wake_slot::WakeSlot;
use crate::{ensure, slice, system};

/// Spawns `at_once` tasks that each carry `BALLAST` more bytes, then joins them.
pub async fn spawn_and_join<const BALLAST: usize>(at_once: usize) -> io::Result<Sample> {
    let mut tasks = Vec::with_capacity(at_once);
    slice::repeat(at_once, async || {
        tasks.extend((0..at_once).map(|index| {
            let ballast = [0_u8; BALLAST];
            rt::spawn(async move { index + black_box(&ballast).len() })
        }));
        for (index, task) in tasks.drain(..).enumerate() {
            ensure(rt::join(task).await == index + BALLAST, "wrong output")?;
        }
        Ok(())
    })
    .await
}

/// The same, after `burst` tasks of another size have come and gone.
pub async fn spawn_after(burst: usize, at_once: usize) -> io::Result<Sample> {
    park_and_release::<200>(&WakeSlot::many(burst)).await?;
    spawn_and_join::<0>(at_once).await
}

pub async fn spawn_and_await() -> io::Result<Sample> {
    const BATCH: usize = 1000;
    slice::repeat(BATCH, async || {
        for index in 0..BATCH {
            let task = rt::spawn(async move { index });
            ensure(rt::join(task).await == index, "wrong output")?;
        }
        Ok(())
    })
    .await
}

/// Runs `count` tasks at once, and checks that each gives `true`.
pub async fn run_all<F>(count: usize, task: impl FnMut(usize) -> F) -> io::Result<()>
where
    F: Future<Output = bool> + 'static,
{
    let tasks: Vec<_> = (0..count).map(task).map(rt::spawn).collect();
    for task in tasks {
        ensure(rt::join(task).await, "a task's check failed")?;
    }
    Ok(())
}

/// The two tasks of each pair wake each other in turn, `volleys` times each.
pub async fn wake(pairs: usize, volleys: usize) -> io::Result<Sample> {
    slice::repeat(2 * pairs * volleys, async || {
        let courts: Vec<Rc<Court>> = (0..pairs).map(|_| Rc::default()).collect();
        run_all(2 * pairs, |index| play(courts[index / 2].clone(), index % 2, volleys)).await
    })
    .await
}

#[derive(Default)]
struct Court {
    players: [WakeSlot; 2],
    strokes: Cell<usize>,
}

/// Says whether every stroke came in its turn.
async fn play(court: Rc<Court>, side: usize, volleys: usize) -> bool {
    let (me, opponent) = (&court.players[side], &court.players[1 - side]);
    if side == 0 {
        me.notify();
    }
    let mut in_turn = true;
    for stroke in (0..volleys).map(|volley| 2 * volley + side) {
        me.wait().await;
        in_turn &= court.strokes.replace(stroke + 1) == stroke;
        opponent.notify();
    }
    in_turn
}

/// Resident bytes for each small task that waits.
pub async fn parked_size(count: usize) -> io::Result<Sample> {
    let slots = WakeSlot::many(count);
    let before = system::resident_bytes(process::id())?;
    slice::figure_of(count, async {
        Ok((park_and_release::<0>(&slots).await? - before) / count as f64)
    })
    .await
}

/// Parks a task on each slot, then lets them all finish. Gives the resident bytes in between.
pub async fn park_and_release<const BALLAST: usize>(slots: &[Rc<WakeSlot>]) -> io::Result<f64> {
    let gate = Rc::new(Gate::default());
    for slot in slots {
        let (slot, gate, ballast) = (slot.clone(), gate.clone(), [1_u8; BALLAST]);
        rt::detach(async move {
            gate.arrive();
            slot.wait().await;
            black_box(&ballast);
            gate.arrive();
        });
    }
    gate.expect(slots.len()).await;
    let resident = system::resident_bytes(process::id())?;
    slots.iter().for_each(|slot| slot.notify());
    gate.expect(slots.len()).await;
    Ok(resident)
}

/// Counts tasks past a point, where join handles would add to the memory being measured.
#[derive(Default)]
struct Gate {
    awaited: Cell<usize>,
    all_arrived: WakeSlot,
}

impl Gate {
    /// Call this before any of the `count` tasks can run.
    async fn expect(&self, count: usize) {
        self.awaited.set(count);
        self.all_arrived.wait().await;
    }

    fn arrive(&self) {
        if self.awaited.replace(self.awaited.get() - 1) == 1 {
            self.all_arrived.notify();
        }
    }
}
