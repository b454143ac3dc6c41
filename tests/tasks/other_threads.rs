//! Handles away from their loop: on another thread, or after it has gone.

use std::future::pending;
use std::thread;

use futures_util::FutureExt;
use phaseloop::time::{Timer, sleep};
use phaseloop::{Loop, Phase, RunMode, block_on, inspect, prelude::*, spawn};

use crate::common::{Log, connection, ms, read_all};
use crate::{assert_says, hold, panic_of, witness};

fn elsewhere<T: Send>(code: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(code).join().unwrap())
}

#[test]
fn handles_and_leaf_futures_are_send_and_sync() {
    fn shared<T: Send + Sync>(value: T) {
        elsewhere(|| drop(value));
    }
    let event_loop = Loop::new().unwrap();
    let timer = Timer::new();
    shared((timer.tick(), timer.closed(), timer.close(), Timer::new(), spawn(async {})));
    shared((sleep(ms(1)), phaseloop::yield_now(), phaseloop::drained(), Phase::Check.next()));
    shared((phaseloop::TaskGroup::new(), event_loop.remote(), event_loop.spawner()));
    assert!(!event_loop.run(RunMode::Default));
    assert!(inspect::handles().is_empty());
}

#[phaseloop::test]
async fn on_another_thread_a_handle_fails_at_once_and_says_why() {
    let (timer, mut task, (mut stream, _peer)) = (Timer::new(), spawn(async { 7 }), connection());
    elsewhere(|| {
        // A loop of that thread's own makes no difference.
        let _other = Loop::new().unwrap();
        let cause = "used on another thread";
        assert_says(panic_of(|| timer.start(ms(1))), cause);
        assert_says(panic_of(|| timer.tick().now_or_never()), cause);
        assert_says(stream.write_all(b"!").now_or_never().unwrap().unwrap_err(), cause);
        assert_says((&mut task).now_or_never().unwrap().unwrap_err(), cause);
    });
    assert!(!timer.is_active());
    assert_eq!(task.await.unwrap(), 7);
}

#[phaseloop::test]
async fn a_stream_dropped_on_another_thread_sends_its_bytes_and_closes() {
    let (mut stream, peer) = connection();
    stream.write_all(b"goodbye").await.unwrap();
    let closed = stream.closed();
    elsewhere(|| drop(stream));
    closed.await.unwrap();
    assert_eq!(read_all(peer), b"goodbye");
}

#[phaseloop::test]
async fn a_close_called_on_another_thread_still_happens() {
    let timer = Timer::new();
    let closed = timer.closed();
    drop(elsewhere(|| timer.close()));
    closed.await.unwrap();
    assert!(inspect::handles().is_empty());
}

#[phaseloop::test]
async fn a_waiting_sleep_dropped_on_another_thread_is_cancelled() {
    let mut nap = sleep(ms(3_600_000));
    assert!((&mut nap).now_or_never().is_none());
    assert_eq!(inspect::requests().len(), 1);
    elsewhere(|| drop(nap));
    Phase::Check.next().await;
    assert!(inspect::requests().is_empty());
}

#[phaseloop::test]
async fn a_task_aborted_from_another_thread_is_dropped_on_its_own() {
    let log = Log::default();
    let task = spawn(hold(witness(&log, "dropped")));
    elsewhere(|| task.abort());
    assert!(task.await.unwrap_err().is_cancelled());
    assert_eq!(log.take(), ["dropped"]);
}

#[test]
fn after_its_loop_a_handle_says_so_and_leaves_the_next_loop_alone() {
    let open = || (Timer::new(), spawn(pending::<()>()), connection());
    let (timer, task, (mut stream, peer)) = block_on(async { open() });
    assert_eq!(read_all(peer), b"", "teardown closed the stream");
    block_on(async {
        let (new_timer, new_task, _) = open();
        let cause = "after its loop had gone";
        assert_says(panic_of(|| timer.start(ms(1))), cause);
        assert!(timer.closed().is_closed());
        assert_says(timer.close().await.unwrap_err(), cause);
        assert_says(stream.write_all(b"!").await.unwrap_err(), cause);
        drop(stream);
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());

        new_timer.start(ms(1));
        assert!(new_timer.tick().await && new_task.is_active());
    });
}
