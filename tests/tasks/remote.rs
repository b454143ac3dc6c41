//! `Remote` in blocking jobs, and the settings of the pool's threads.

use std::panic::catch_unwind;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use phaseloop::time::sleep;
use phaseloop::{Loop, Remote, spawn_blocking};

use crate::common::ms;

#[phaseloop::test]
async fn a_blocking_job_can_wait_for_a_future_that_borrows_and_uses_the_loop() {
    let job = spawn_blocking(|| {
        let (remote, mut ran_on) = (Remote::current(), None);
        remote.block_on(async {
            sleep(ms(1)).await;
            ran_on = Some(thread::current().id());
        });
        assert!(catch_unwind(|| remote.block_on(async { panic!("on purpose") })).is_err());
        (ran_on, remote.block_on(remote.spawn_blocking(|| 7)).unwrap())
    });
    assert_eq!(job.await.unwrap(), (Some(thread::current().id()), 7));
    assert!(thread::spawn(Remote::try_current).join().unwrap().is_err());
}

#[test]
fn on_the_loops_own_thread_it_runs_the_loop() {
    let event_loop = Loop::new().unwrap();
    let task = event_loop.spawn(async { (sleep(ms(1)).await, 7).1 });
    assert_eq!(event_loop.remote().block_on(task).unwrap(), 7);
}

#[test]
fn a_future_whose_loop_ends_goes_on_where_it_was_called() {
    let event_loop = Loop::new().unwrap();
    let [(started, has_started), (answer, answered)] =
        [(); 2].map(|()| tokio::sync::oneshot::channel());
    let remote = event_loop.remote();
    let caller =
        thread::spawn(move || remote.block_on(async { (started.send(1), answered.await).1 }));
    event_loop.block_on(has_started).unwrap();
    drop(event_loop);
    answer.send(7).unwrap();
    assert_eq!(caller.join().unwrap(), Ok(7));
}

#[test]
fn threads_have_their_name_and_run_their_hooks_by_the_end_of_teardown() {
    let events = Arc::new(Mutex::new(Vec::new()));
    let [start, job, stop] = ["start", "job", "stop"].map(|event| {
        let events = events.clone();
        move || {
            events.lock().unwrap().push(format!("{event} {}", thread::current().name().unwrap()))
        }
    });
    let builder = Loop::builder().thread_name("mine").thread_stack_size(1 << 20);
    let builder = builder.on_thread_start(start).on_thread_stop(stop);
    builder.block_on(async { spawn_blocking(job).await }).unwrap();
    assert_eq!(*events.lock().unwrap(), ["start mine", "job mine", "stop mine"]);
}

#[test]
fn a_shutdown_with_a_timeout_leaves_a_stuck_job_behind() {
    let (event_loop, (release, stuck)) = (Loop::new().unwrap(), mpsc::channel());
    let (started, has_started) = mpsc::channel();
    event_loop.spawn_blocking(move || (started.send(()), stuck.recv()));
    has_started.recv().unwrap();
    event_loop.shutdown_timeout(ms(10));
    assert_eq!(release.send(()), Ok(()), "the job is still there");
}

#[phaseloop::test]
async fn a_set_can_hold_a_task_of_another_loop_and_cancels_it() {
    let (remote, elsewhere) = tokio::sync::oneshot::channel();
    let (done, is_done) = tokio::sync::oneshot::channel::<()>();
    let other = thread::spawn(|| {
        phaseloop::block_on(async { (remote.send(Remote::current()).unwrap(), is_done.await).1 })
    });
    let (remote, mut set) = (elsewhere.await.unwrap(), phaseloop::task::JoinSet::new());
    assert_ne!(remote.id(), Remote::current().id());
    set.spawn_on(async { thread::current().id() }, &remote);
    assert_eq!(set.join_next().await.unwrap().unwrap(), other.thread().id());
    set.spawn_on(async move { (std::future::pending().await, done).0 }, &remote);
    set.shutdown().await;
    assert!(spawn_blocking(|| other.join()).await.unwrap().unwrap().is_err());
}

#[test]
fn the_park_hooks_surround_a_wait_and_work_that_the_first_makes_is_not_slept_on() {
    let log = crate::common::Log::default();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let ([before, after], sender) =
        ([log.clone(), log.clone()], std::cell::Cell::new(Some(sender)));
    let builder =
        Loop::builder().on_thread_unpark(move || after.push("unpark")).on_thread_park(move || {
            before.push("park");
            sender.take().into_iter().for_each(|sender| sender.send(()).unwrap());
        });
    let event_loop = builder.build().unwrap();
    event_loop.block_on(receiver).unwrap();
    assert_eq!(log.take(), ["park", "unpark"]);
}
