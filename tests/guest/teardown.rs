//! tokio's tasks run on through teardown, and are then dropped.

use std::any::Any;
use std::cell::Cell;
use std::future::pending;
use std::sync::{Arc, Mutex};

use phaseloop::{Remote, on_close};
use tokio::sync::{mpsc, oneshot};

use crate::common::{Log, ms, on_drop};

#[test]
fn a_body_can_use_tokios_tasks_and_they_are_dropped_after_it() {
    let log = Log::default();
    log.hooked().local_flavor(true).block_on(async {
        let (requests, mut incoming) = mpsc::channel::<oneshot::Sender<&str>>(1);
        let [pools, bodys] = [log.clone(), log.clone()];
        tokio::task::spawn_local(async move {
            let _dropped = on_drop(|| pools.push("task dropped"));
            let reply = incoming.recv().await.unwrap();
            tokio::time::sleep(ms(5)).await;
            reply.send("pool closed").unwrap();
            pending::<()>().await;
        });
        let _pool = on_close(requests, async move |requests| {
            let (reply, closed) = oneshot::channel();
            requests.send(reply).await.unwrap();
            bodys.push(closed.await.unwrap());
            Ok(())
        });
    });
    assert_eq!(log.take(), ["pool closed", "task dropped"]);
}

#[test]
fn the_closes_that_dropping_them_starts_are_finished_and_can_still_use_tokio() {
    let log = Log::default();
    log.hooked().local_flavor(true).block_on(async {
        let guard = on_close(log.clone(), async |log| {
            tokio::spawn(tokio::time::sleep(ms(5))).await?;
            log.push("body ran");
            Ok(())
        });
        tokio::task::spawn_local(async move { (pending::<()>().await, guard) });
    });
    assert_eq!(log.take(), ["body ran"]);
}

#[test]
fn tokios_blocking_jobs_are_waited_for_even_if_they_ask_for_the_loop() {
    for holds_a_handle in [false, true] {
        let finished = Arc::new(Mutex::new(false));
        let flag = finished.clone();
        phaseloop::block_on(async {
            let (started, has_started) = oneshot::channel();
            let timer = holds_a_handle.then(phaseloop::time::Timer::new);
            tokio::task::spawn_blocking(move || {
                started.send(()).unwrap();
                std::thread::sleep(ms(50));
                Remote::current().block_on(async { *flag.lock().unwrap() = true });
                drop(timer);
            });
            has_started.await.unwrap();
        });
        assert!(*finished.lock().unwrap());
    }
}

#[test]
fn the_destructors_of_tokios_tasks_can_use_its_blocking_pool() {
    let (answer, heard) = std::sync::mpsc::channel();
    phaseloop::block_on(async {
        let cleaner = on_drop(move || {
            let (done, is_done) = std::sync::mpsc::channel();
            tokio::task::spawn_blocking(move || done.send(()));
            answer.send(is_done.recv()).unwrap();
        });
        tokio::spawn(async move { (pending::<()>().await, cleaner) });
        tokio::task::spawn_blocking(|| ()).await.unwrap();
    });
    assert_eq!(heard.try_recv(), Ok(Ok(())));
}

#[test]
fn a_blocking_job_that_waits_for_a_tasks_drop_is_released_and_waited_for() {
    let (answer, heard) = std::sync::mpsc::channel();
    let event_loop = phaseloop::Loop::new().unwrap();
    event_loop.block_on(async {
        let (held, released) = oneshot::channel::<()>();
        let (started, has_started) = oneshot::channel();
        tokio::spawn(async move { (pending::<()>().await, held) });
        tokio::task::spawn_blocking(move || {
            started.send(()).unwrap();
            let was_dropped = released.blocking_recv().is_err();
            answer.send(was_dropped).unwrap();
        });
        has_started.await.unwrap();
    });
    drop(event_loop);
    assert_eq!(heard.try_recv(), Ok(true));
}

#[test]
fn a_write_to_tokios_file_is_finished_though_its_thread_has_only_just_been_spawned() {
    let directory = tempfile::tempdir().unwrap();
    for round in 0..50 {
        let path = directory.path().join(round.to_string());
        phaseloop::block_on(async {
            let mut file = tokio::fs::File::from_std(std::fs::File::create(&path).unwrap());
            tokio::io::AsyncWriteExt::write_all(&mut file, b"kept").await.unwrap();
        });
        assert_eq!(std::fs::read(path).unwrap(), b"kept");
    }
}

#[test]
fn a_job_that_a_late_body_starts_is_waited_for() {
    let (finished, has_finished) = std::sync::mpsc::channel();
    phaseloop::block_on(async {
        let value = on_close(finished, async |finished| {
            let (started, has_started) = oneshot::channel();
            tokio::task::spawn_blocking(move || {
                started.send(()).unwrap();
                std::thread::sleep(ms(50));
                finished.send(()).unwrap();
            });
            has_started.await.map_err(std::io::Error::other)
        });
        tokio::spawn(async move { (pending::<()>().await, value) });
    });
    assert_eq!(has_finished.try_recv(), Ok(()));
}

#[test]
fn the_thread_locals_of_either_pools_jobs_are_dropped_before_the_loop_is() {
    thread_local!(static HELD: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) });
    for is_tokios in [true, false] {
        let (flushed, has_flushed) = std::sync::mpsc::channel();
        let flush = move || {
            std::thread::sleep(ms(20));
            flushed.send(()).unwrap();
        };
        let hold = || HELD.set(Some(Box::new(on_drop(flush))));
        phaseloop::block_on(async {
            match is_tokios {
                true => tokio::task::spawn_blocking(hold).await.unwrap(),
                false => phaseloop::spawn_blocking(hold).await.unwrap(),
            }
        });
        assert_eq!(has_flushed.try_recv(), Ok(()));
    }
}

#[test]
fn a_panic_in_a_threads_last_hook_does_not_hold_teardown() {
    let builder = phaseloop::Loop::builder().on_thread_stop(|| panic!("in the hook"));
    assert_eq!(builder.block_on(async { tokio::task::spawn_blocking(|| 7).await.unwrap() }), 7);
}
