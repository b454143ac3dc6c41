//! What keeps the loop running.

use std::future::pending;
use std::time::Duration;

use phaseloop::time::sleep;
use phaseloop::{Loop, Phase, RunMode, drained, is_alive, spawn, turn, yield_now};

use crate::common::{Log, ms};
use crate::far_timer;

#[test]
fn a_handle_counts_while_it_is_active_and_referenced() {
    let (_event_loop, timer) = (Loop::new().unwrap(), far_timer());
    assert!(is_alive());
    timer.unref();
    timer.unref();
    assert!(!is_alive() && timer.is_active());
    timer.set_ref(true);
    assert!(is_alive());
    timer.stop();
    assert!(!is_alive());
}

#[test]
fn an_unfinished_close_counts_even_if_unreferenced() {
    let (event_loop, timer) = (Loop::new().unwrap(), far_timer());
    timer.unref();
    let closed = timer.closed();
    drop(timer);
    assert!(is_alive() && !closed.is_closed());
    assert!(!event_loop.run(RunMode::Default));
    assert_eq!((turn(), closed.is_closed()), (1, true));
}

#[test]
fn a_task_counts_while_it_is_referenced() {
    let (event_loop, task) = (Loop::new().unwrap(), spawn(pending::<()>()));
    assert!(event_loop.run(RunMode::NoWait));
    task.unref();
    assert!(!event_loop.run(RunMode::Default));
    task.set_ref(true);
    assert!(is_alive());
}

#[test]
fn the_waits_of_an_unreferenced_task_are_background_work() {
    let event_loop = Loop::new().unwrap();
    spawn(sleep(Duration::from_secs(24 * 3600))).unref();
    spawn(Phase::Check.next()).unref();
    spawn(yield_now()).unref();
    assert!(!event_loop.run(RunMode::Default));
    assert_eq!(turn(), 0);
}

#[test]
fn background_work_runs_while_something_else_counts() {
    let event_loop = Loop::new().unwrap();
    let far = far_timer();
    let background = spawn(async move {
        sleep(ms(5)).await;
        drop(far);
    });
    background.unref();
    assert!(!event_loop.run(RunMode::Default));
    assert!(background.is_finished());
}

#[test]
fn drained_resolves_each_time_that_the_work_runs_out() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let events = log.clone();
    spawn(async move {
        for _ in 0..2 {
            let work = events.clone();
            spawn(async move {
                Phase::Check.next().await;
                work.push_with_phase("work");
            });
            drained().await;
            events.push_with_phase("drained");
        }
    });
    assert!(!event_loop.run(RunMode::Default));
    assert_eq!(log.take(), ["check work", "- drained", "check work", "- drained"]);
}
