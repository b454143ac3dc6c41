//! `spawn` and `JoinHandle`.

use std::future::pending;
use std::rc::Rc;

use futures_util::FutureExt;
use phaseloop::time::sleep;
use phaseloop::{Loop, Phase, RunMode, spawn, yield_now};

use crate::common::{Log, ms};
use crate::{async_witness, hold, witness};

#[phaseloop::test]
async fn a_task_that_is_not_send_gives_its_output() {
    let shared = Rc::new(21);
    assert_eq!(*spawn(async move { Rc::new(*shared * 2) }).await.unwrap(), 42);
}

#[phaseloop::test]
async fn futures_and_outputs_of_any_size_and_alignment_arrive_intact() {
    #[repr(align(512))]
    struct Aligned([u8; 5000]);

    let task = spawn(async {
        let value = Aligned([7; 5000]);
        yield_now().await;
        (std::ptr::from_ref(&value).addr(), value)
    });
    let (address, value) = task.await.unwrap();
    assert_eq!((address % 512, value.0), (0, [7; 5000]));
}

#[phaseloop::test]
async fn tasks_start_in_order_once_their_spawner_yields_and_in_its_phase() {
    let log = Log::default();
    Phase::Check.next().await;
    let [_, second] = ["first", "second"].map(|name| {
        let log = log.clone();
        spawn(async move { log.push_with_phase(name) })
    });
    log.push("spawned");
    second.await.unwrap();
    log.push_with_phase("joined");
    assert_eq!(log.take(), ["spawned", "check first", "check second", "check joined"]);
}

#[test]
fn tasks_spawned_from_a_task_and_between_two_runs_both_run() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    for name in ["first run", "second run"] {
        let log = log.clone();
        spawn(async move { drop(spawn(async move { log.push(name) })) });
        assert!(!event_loop.run(RunMode::Default));
    }
    assert_eq!(log.take(), ["first run", "second run"]);
}

#[phaseloop::test]
async fn a_join_that_is_given_up_loses_nothing() {
    let mut task = spawn(sleep(ms(1)).map(|()| 7));
    assert!((&mut task).now_or_never().is_none());
    assert!(task.is_active());
    while !task.is_finished() {
        sleep(ms(1)).await;
    }
    assert_eq!(task.now_or_never().unwrap().unwrap(), 7);
}

#[phaseloop::test]
async fn a_detached_task_runs_on_and_its_output_is_dropped() {
    let log = Log::default();
    let output = witness(&log, "output dropped");
    drop(spawn(sleep(ms(1)).map(|()| output)));
    phaseloop::drained().await;
    assert_eq!(log.take(), ["output dropped"]);
}

#[phaseloop::test]
async fn abort_drops_a_waiting_future() {
    let log = Log::default();
    let task = spawn(hold(witness(&log, "dropped")));
    yield_now().await;
    task.abort();
    let error = task.await.unwrap_err();
    assert!(error.is_cancelled() && !error.is_panic());
    assert_eq!(log.take(), ["dropped"]);
}

#[phaseloop::test]
async fn a_task_aborted_before_its_first_poll_never_starts() {
    let task = spawn(async { unreachable!("it was aborted") });
    task.abort();
    assert!(task.await.unwrap_err().is_cancelled());
}

#[phaseloop::test]
async fn abort_leaves_a_finished_task_its_output() {
    let task = spawn(async { 7 });
    yield_now().await;
    task.abort();
    assert_eq!(task.await.unwrap(), 7);
}

#[phaseloop::test]
async fn close_cancels_a_task_and_waits_for_the_closes_of_what_it_held() {
    let log = Log::default();
    let task = spawn(hold((witness(&log, "dropped"), async_witness(&log, "cleaned up"))));
    yield_now().await;
    task.close().await.unwrap();
    log.push_with_phase("closed");
    assert_eq!(log.take(), ["dropped", "cleaned up", "closing closed"]);
}

#[phaseloop::test]
async fn close_waits_for_the_handles_in_an_untaken_output() {
    let log = Log::default();
    let task = spawn(std::future::ready(async_witness(&log, "cleaned up")));
    yield_now().await;
    task.close().await.unwrap();
    assert_eq!(log.take(), ["cleaned up"]);
}

#[phaseloop::test]
async fn a_join_is_ready_at_once_but_closed_waits_for_the_tasks_closes() {
    let log = Log::default();
    let held = async_witness(&log, "cleaned up");
    let task = spawn(async move { drop(held) });
    let closed = task.closed();
    task.await.unwrap();
    log.push("joined");
    assert!(!closed.is_closed());
    closed.await.unwrap();
    log.push_with_phase("closed");
    assert_eq!(log.take(), ["joined", "cleaned up", "closing closed"]);
}

#[phaseloop::test]
async fn a_task_can_close_itself() {
    let (sender, own_handle) = tokio::sync::oneshot::channel::<phaseloop::JoinHandle<()>>();
    let task = spawn(async {
        own_handle.await.unwrap().close().await.unwrap();
        pending().await
    });
    let closed = task.closed();
    sender.send(task).unwrap();
    closed.await.unwrap();
}

#[test]
fn only_a_referenced_task_keeps_the_loop_alive() {
    let event_loop = Loop::new().unwrap();
    let task = spawn(sleep(ms(3_600_000)));
    assert!(event_loop.run(RunMode::NoWait));
    task.unref();
    task.unref();
    assert!(!event_loop.run(RunMode::Default));
    task.set_ref(true);
    assert!(phaseloop::is_alive());
}
