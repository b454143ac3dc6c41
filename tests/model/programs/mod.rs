//! Random programs of spawn, wake, abort, panic, close, drop, forget, nested `on_close` and teardown.
//!
//! Every future, output and panic payload is dropped once, futures and outputs on the loop's thread.
//! Every `on_close` body runs once. Every close resolves, only in the closing phase, and only after
//! what it covers. Nothing is left over.

mod elsewhere;
mod ledger;
mod world;

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use phaseloop::time::{sleep, timeout};
use phaseloop::{Loop, LoopErrorKind, RunMode, inspect};

use crate::common::seeds::for_each_seed;
use ledger::Ledger;
use world::{PLANNED, World};

/// On the paused clock, this passes only when nothing else can happen.
const AGES: Duration = Duration::from_secs(3600);

#[test]
fn random_programs_drop_everything_once_and_close_in_the_closing_phase() {
    for_each_seed(300, |mut rng| {
        let ledger = Ledger::default();
        let event_loop = a_loop_that_reports_to(ledger.clone());
        let world = World::enter(rng.fork(), ledger.clone());
        play(&event_loop, &world, &mut rng);

        world.stop_racing();
        match rng.u8(..3) {
            0 => wind_down(&event_loop, &world),
            1 => drop(world.empty_the_shelf()),
            _ => world.excuse_what_is_shelved(),
        }
        drop(event_loop);
        world.leave();
        ledger.audit();
    });
}

fn a_loop_that_reports_to(ledger: Ledger) -> Loop {
    let builder = Loop::builder().start_paused(true).on_error(move |error| {
        let text = error.to_string();
        let is_expected = [PLANNED, "(not a string)", "reached its deadline", "outlived the loop"]
            .iter()
            .any(|cause| text.contains(cause));
        ledger.require(is_expected || error.kind() == LoopErrorKind::SlowTeardown, &text);
    });
    builder.build().unwrap()
}

/// Acts between runs, and runs the loop in every way that cannot block for good.
fn play(event_loop: &Loop, world: &Rc<World>, rng: &mut Rng) {
    for _ in 0..rng.u8(1..40) {
        (0..rng.u8(..6)).for_each(|_| world.act());
        match rng.u8(..4) {
            0 => event_loop.block_on(sleep(Duration::from_millis(rng.u64(..4)))),
            1 => event_loop.block_on(async { world.act() }),
            _ => drop(event_loop.run(RunMode::NoWait)),
        }
    }
}

/// Lets everything end by itself, so that teardown has nothing to cover up.
fn wind_down(event_loop: &Loop, world: &World) {
    drop(world.empty_the_shelf());
    world.wake_everyone();
    event_loop.block_on(async {
        let drained = timeout(AGES, phaseloop::drained()).await;
        assert!(drained.is_ok(), "the loop is stuck:\n{}", inspect::snapshot());
        // Background tasks are not waited for by `drained`.
        sleep(AGES).await;
    });
    assert_eq!(world.unresolved_closes(), 0);
    assert!(!event_loop.run(RunMode::Default));
    let left = inspect::snapshot();
    assert_eq!(left.handles.len(), world.forgotten_handles(), "{left}");
    assert!(left.tasks.is_empty() && left.requests.is_empty(), "{left}");
}
