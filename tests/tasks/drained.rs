//! `drained()`: Node's `beforeExit`.

use phaseloop::time::{Timer, sleep, timeout};
use phaseloop::{Loop, RunMode, drained, is_alive, spawn, spawn_blocking};

use crate::async_witness;
use crate::common::{Log, ms};

#[phaseloop::test]
async fn it_resolves_outside_any_phase_after_tasks_jobs_and_closes() {
    let log = Log::default();
    let held = async_witness(&log, "cleaned up");
    spawn(async move {
        spawn_blocking(|| {}).await.unwrap();
        drop(held);
    });
    drained().await;
    log.push_with_phase("drained");
    assert_eq!(log.take(), ["cleaned up", "- drained"]);
}

#[phaseloop::test]
async fn it_does_not_wait_for_background_work() {
    let (timer, task) = (Timer::new(), spawn(sleep(ms(3_600_000))));
    timer.start(ms(3_600_000));
    timer.unref();
    task.unref();
    drained().await;
    assert!(timer.is_active() && task.is_active());
}

#[test]
fn work_that_its_awaiter_starts_makes_the_run_go_on() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let events = log.clone();
    spawn(async move {
        for _ in 0..2 {
            drained().await;
            events.push("drained");
            drop(async_witness(&events, "more work"));
        }
    });
    assert!(!event_loop.run(RunMode::Default));
    assert_eq!(log.take(), ["drained", "more work", "drained", "more work"]);
}

#[phaseloop::test]
async fn several_awaiters_do_not_hold_each_other_up() {
    let others = [spawn(drained()), spawn(drained())];
    drained().await;
    for other in others {
        other.await.unwrap();
    }
}

#[phaseloop::test(start_paused)]
async fn a_task_that_gives_it_up_counts_as_alive_again() {
    let timer = Timer::new();
    timer.start(ms(100));
    assert!(timeout(ms(10), drained()).await.is_err());
    timer.close().await.unwrap();
    assert!(is_alive());
}
