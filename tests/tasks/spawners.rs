//! `Spawner` and `Remote`.

use std::rc::Rc;
use std::thread;

use futures_task::{LocalSpawn, Spawn};
use futures_util::task::{LocalSpawnExt, SpawnExt};
use phaseloop::{Loop, Phase, Remote, RunMode, Spawner, block_on};
use tokio::sync::oneshot;

use crate::common::Log;
use crate::{assert_says, only_entry};

fn whereabouts() -> (thread::ThreadId, Option<Phase>) {
    (thread::current().id(), Phase::current())
}

#[phaseloop::test]
async fn a_spawner_runs_local_futures() {
    let (sender, output) = oneshot::channel();
    Spawner::current().spawn_local(async { sender.send(Rc::new(7)).unwrap() }).unwrap();
    assert_eq!(*output.await.unwrap(), 7);
}

#[phaseloop::test]
async fn on_another_thread_a_spawner_takes_only_futures_that_are_send() {
    let spawner = Spawner::current();
    let elsewhere = thread::spawn(move || {
        assert!(spawner.spawn_local(async {}).unwrap_err().is_shutdown());
        let (sender, output) = oneshot::channel();
        spawner.spawn(async { sender.send(whereabouts()).unwrap() }).unwrap();
        output
    });
    assert_eq!(
        elsewhere.join().unwrap().await.unwrap(),
        (thread::current().id(), Some(Phase::Poll))
    );
}

#[test]
fn a_spawner_whose_loop_has_gone_does_not_spawn_on_the_next() {
    let spawner = Loop::new().unwrap().spawner();
    let _next = Loop::new().unwrap();
    assert!(spawner.status().is_err() && spawner.status_local().is_err());
    assert!(spawner.spawn(async {}).is_err() && spawner.spawn_local(async {}).is_err());
    assert!(!phaseloop::is_alive());
}

#[phaseloop::test]
async fn a_remote_wakes_a_waiting_loop_and_another_executor_gets_the_output() {
    let remote = Remote::current();
    let asking = phaseloop::spawn_blocking(move || {
        let task = remote.spawn_with(|| {
            let not_send = Rc::new(whereabouts());
            async move { *not_send }
        });
        tokio_test::block_on(task)
    });
    assert_eq!(asking.await.unwrap().unwrap(), (thread::current().id(), Some(Phase::Poll)));
}

#[test]
fn remote_spawns_run_in_order_even_if_the_loop_had_nothing_else() {
    let event_loop = Loop::new().unwrap();
    let (remote, (sender, order)) = (event_loop.remote(), std::sync::mpsc::channel());
    assert!(!phaseloop::is_alive());
    let spawning = thread::spawn(move || {
        for (number, sender) in (0..1000).zip(std::iter::repeat(sender)) {
            remote.spawn(async move { sender.send(number) });
        }
    });
    spawning.join().unwrap();
    event_loop.run(RunMode::Default);
    assert!(order.try_iter().eq(0..1000));
}

#[test]
fn a_remote_panic_goes_to_its_handle_or_else_to_the_hook() {
    let log = Log::default();
    log.hooked().block_on(async {
        let remote = Remote::current();
        drop(remote.spawn(async { panic!("detached") }));
        assert_says(remote.spawn(async { panic!("joined") }).await.unwrap_err(), "joined");
    });
    assert_says(only_entry(&log), "panicked: detached");
}

#[test]
fn remote_tasks_are_cancelled_if_the_loop_goes_or_has_gone() {
    let event_loop = Loop::new().unwrap();
    let remote = event_loop.remote();
    let spawn = || {
        let spawning = || remote.spawn(std::future::pending::<()>());
        thread::scope(|scope| scope.spawn(spawning).join().unwrap())
    };
    let started = spawn();
    event_loop.run(RunMode::NoWait);
    let in_the_mail = spawn();
    drop(event_loop);
    for task in [started, in_the_mail, spawn()] {
        assert!(block_on(task).unwrap_err().is_cancelled());
    }
}
