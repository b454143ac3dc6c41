//! How long a run goes on.

use std::io::Write;
use std::time::Duration;

use futures_util::FutureExt;
use phaseloop::io::AsyncFd;
use phaseloop::time::{Instant, Timer, sleep};
use phaseloop::{Loop, Phase, RunMode, block_on, spawn, stop, turn};

use crate::common::{Log, ms};
use crate::{far_timer, socket_pair};

const MODES: [RunMode; 3] = [RunMode::Default, RunMode::Once, RunMode::NoWait];

#[test]
fn a_dead_loop_runs_no_turn() {
    let event_loop = Loop::new().unwrap();
    assert_eq!(MODES.map(|mode| event_loop.run(mode)), [false; 3]);
    assert_eq!(turn(), 0);
}

#[test]
fn tasks_spawned_between_runs_go_first_outside_any_phase() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    for mode in MODES {
        let events = log.clone();
        spawn(async move {
            events.push_with_phase("parent");
            spawn(async move { events.push_with_phase("child") });
        });
        assert!(!event_loop.run(mode));
        assert_eq!(log.take(), ["- parent", "- child"]);
    }
}

#[test]
fn once_waits_for_a_timer_within_its_one_turn() {
    let (event_loop, timer) = (Loop::new().unwrap(), Timer::new());
    let deadline = Instant::now() + ms(20);
    timer.start_at(deadline);
    assert!(!event_loop.run(RunMode::Once));
    assert!(Instant::now() >= deadline);
    assert_eq!((turn(), timer.tick().now_or_never()), (1, Some(true)));
}

#[test]
fn once_does_not_wait_for_a_far_timer_when_another_is_due() {
    let (event_loop, _far, due) = (Loop::new().unwrap(), far_timer(), Timer::new());
    due.start(Duration::ZERO);
    assert!(event_loop.run(RunMode::Once));
    assert_eq!(due.tick().now_or_never(), Some(true));
}

#[test]
fn nowait_is_one_turn_that_never_waits() {
    let (event_loop, _far) = (Loop::new().unwrap(), far_timer());
    for turns in 1..=3 {
        assert!(event_loop.run(RunMode::NoWait));
        assert_eq!(turn(), turns);
    }
}

#[test]
fn stop_lets_the_turn_finish_without_waiting_and_the_next_run_goes_on() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let (far, events) = (far_timer(), log.clone());
    spawn(async move {
        Phase::Prepare.next().await;
        stop();
        for phase in [Phase::Timers, Phase::Idle] {
            phase.next().await;
            events.push_with_phase(turn());
        }
        drop(far);
    });
    assert!(event_loop.run(RunMode::Default));
    assert_eq!(log.take(), ["timers 1"]);
    assert!(!event_loop.run(RunMode::Default));
    assert_eq!(log.take(), ["idle 2"]);
}

#[test]
fn stop_between_runs_uses_up_one_run() {
    let event_loop = Loop::new().unwrap();
    for mode in MODES {
        let task = spawn(async {});
        stop();
        assert!(event_loop.run(mode) && !task.is_finished());
        assert!(!event_loop.run(mode) && task.is_finished());
    }
}

#[test]
fn block_on_outlasts_a_stop() {
    let output = block_on(async {
        stop();
        sleep(ms(5)).await;
        7
    });
    assert_eq!(output, 7);
}

#[test]
fn a_zero_timer_that_restarts_itself_ticks_once_a_turn_and_io_goes_on() {
    block_on(async {
        let ((ours, mut peer), timer) = (socket_pair(), Timer::new());
        let reader = spawn(async { AsyncFd::new(ours).unwrap().readable().await.map(drop) });
        Phase::Check.next().await;
        peer.write_all(b"x").unwrap();
        for expected in 1..=5 {
            timer.start(Duration::ZERO);
            assert!(timer.tick().await);
            assert_eq!((turn(), reader.is_finished()), (expected, expected > 1));
        }
    });
}

#[test]
#[should_panic(expected = "already running")]
fn a_nested_run_panics() {
    let event_loop = Loop::new().unwrap();
    event_loop.block_on(async { event_loop.run(RunMode::NoWait) });
}
