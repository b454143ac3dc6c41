//! What `Idle`, `Prepare` and `Check` do that libuv's callbacks cannot show.

use crate::common::assert_no_spin;
use futures_util::{FutureExt, StreamExt};
use phaseloop::phase::{Check, Idle, Prepare};
use phaseloop::{Loop, Phase, RunMode, block_on, spawn, turn};

#[test]
fn one_tick_that_nobody_awaited_is_remembered_until_a_stop() {
    let (event_loop, idle) = (Loop::new().unwrap(), Idle::new());
    idle.start();
    event_loop.run(RunMode::NoWait);
    event_loop.run(RunMode::NoWait);
    assert_eq!([idle.tick(), idle.tick()].map(FutureExt::now_or_never), [Some(true), None]);
    event_loop.run(RunMode::NoWait);
    idle.stop();
    assert_eq!(idle.tick().now_or_never(), None);
}

#[test]
fn a_tick_reaches_every_task_that_waits() {
    block_on(async {
        let check = Check::new();
        let tasks = [(); 3].map(|()| spawn(check.tick().map(|it| (it, Phase::current(), turn()))));
        check.start();
        Phase::Closing.next().await;
        for task in tasks {
            assert_eq!(task.await.unwrap(), (true, Some(Phase::Check), 1));
        }
    });
}

#[test]
fn closing_ends_the_wait_for_a_tick() {
    block_on(async {
        let prepare = Prepare::new();
        let waiter = spawn(prepare.tick());
        Phase::Check.next().await;
        prepare.close().await.unwrap();
        assert!(!waiter.await.unwrap());
    });
}

#[test]
fn a_watcher_is_a_stream_of_its_ticks() {
    block_on(async {
        let idle = Idle::new();
        idle.start();
        assert_eq!(idle.map(|()| turn()).take(3).collect::<Vec<_>>().await, [1, 2, 3]);
    });
}

#[test]
fn prepare_and_check_let_poll_wait() {
    block_on(async {
        let (prepare, check) = (Prepare::new(), Check::new());
        prepare.start();
        check.start();
        assert_no_spin().await;
    });
}
