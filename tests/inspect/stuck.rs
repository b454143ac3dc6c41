//! What a task waits for, and tests that explain why they do not end.

use std::future::pending;
use std::thread;

use phaseloop::phase::Notify;
use phaseloop::prelude::*;
use phaseloop::task::JoinSet;
use phaseloop::time::{Duration, sleep, timeout};
use phaseloop::{Remote, TaskGroup, Test, inspect, spawn, spawn_named, yield_now};
use tokio::sync::oneshot;

use crate::common::{TIME_LIMIT, alone, connection, ms, panic_of};

const HOUR: Duration = Duration::from_secs(3600);

fn paused() -> Test {
    Test::new().start_paused(true).timeout(TIME_LIMIT)
}

#[phaseloop::test]
async fn the_listing_says_what_each_task_waits_for_now() {
    let ((mut stream, _peer), (mut given_up, _other)) = (connection(), connection());
    let (notify, group) = (Notify::new(), TaskGroup::new());
    let ids = (stream.handle_id(), notify.handle_id(), group.handle_id());
    let reader = spawn(async move { timeout(HOUR, stream.read_u8()).await });
    let reader_id = reader.handle_id();
    drop((spawn(reader), spawn(notify.tick()), spawn(notify.closed()), spawn(group.stopping())));
    let (has_given_up, ready) = oneshot::channel();
    drop(spawn(async move {
        drop((timeout(ms(1), given_up.read_u8()).await, has_given_up.send(())));
        yield_now().await;
        pending::<()>().await;
    }));
    ready.await.unwrap();
    sleep(ms(1)).await;

    let waits: Vec<_> = inspect::tasks().iter().map(|task| task.waits_for.join(" | ")).collect();
    assert!(
        waits[1].starts_with(&format!("input from TcpStream {} | its timeout (due in 3", ids.0)),
        "{waits:?}"
    );
    let rest = [
        format!("the end of task {reader_id}"),
        format!("a tick of Notify {}", ids.1),
        format!("the close of Notify {}", ids.1),
        format!("the stopping of TaskGroup {}", ids.2),
        String::new(),
    ];
    assert_eq!(waits[2..], rest);
}

#[test]
fn a_paused_test_that_waits_for_nothing_fails_with_the_listing() {
    let message = panic_of(|| {
        paused().run(async {
            sleep(HOUR).await;
            spawn_named("worker", pending::<()>()).await
        })
    });
    for part in ["is stuck", "worker", "waits for the end of task #"] {
        assert!(message.contains(part), "{message}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn so_does_one_that_waits_for_a_channel_that_nobody_will_use() {
    alone(|| {
        let message = panic_of(|| {
            paused().run(async {
                let ((_sender, receiver), mut set) = (oneshot::channel::<()>(), JoinSet::new());
                phaseloop::spawn_blocking(|| {}).await.unwrap();
                set.spawn(receiver);
                set.join_next().await
            })
        });
        assert!(message.contains("is stuck"), "{message}");
    });
}

#[test]
fn a_wait_for_another_thread_is_no_deadlock() {
    let waits: [fn(); 3] = [
        || thread::sleep(ms(200)),
        || {
            _ = std::sync::Condvar::new()
                .wait_timeout(std::sync::Mutex::new(()).lock().unwrap(), ms(200))
                .is_ok()
        },
        || thread::park_timeout(ms(200)),
    ];
    let later = |wait: fn(), action: Box<dyn FnOnce() + Send>| {
        thread::Builder::new().name("other".into()).spawn(move || (wait(), action())).unwrap()
    };
    for wait in waits {
        let (sender, receiver) = oneshot::channel();
        later(wait, Box::new(|| sender.send(()).unwrap()));
        paused().run(receiver).unwrap();
        paused().run(async {
            let (task, remote) = (spawn(pending::<()>()), Remote::current());
            let abort = task.abort_handle();
            later(wait, Box::new(move || drop(remote.spawn(async move { abort.abort() }))));
            task.await.unwrap_err();
        });
        paused().run(async {
            let notify = Notify::new();
            let closed = notify.closed();
            thread::spawn(move || (wait(), drop(notify)));
            closed.await.unwrap();
        });
    }
}

#[test]
fn nor_is_a_wait_for_a_real_socket() {
    paused().run(async {
        let mut child = phaseloop::process::Command::new("sleep").arg("0.2").spawn().unwrap();
        assert!(child.wait().await.unwrap().success());
    });
}

#[test]
fn any_test_can_have_a_timeout() {
    let message = panic_of(|| Test::new().timeout(ms(50)).run(sleep(HOUR)));
    assert!(
        message.contains("has not ended after 50ms") && message.contains("waits for its sleep"),
        "{message}"
    );
}

#[phaseloop::test(timeout = "50ms")]
#[should_panic(expected = "has not ended after 50ms")]
async fn the_attribute_takes_one_and_it_ends_a_test_that_never_waits() {
    loop {
        yield_now().await;
    }
}

#[test]
fn a_leak_check_names_the_tasks_that_still_run_unless_they_are_in_the_background() {
    let check = || Test::new().leak_check(true);
    let message = panic_of(|| check().run(async { drop(spawn_named("forgotten", sleep(HOUR))) }));
    assert!(message.contains("leaked tasks") && message.contains("forgotten"), "{message}");
    check().run(async { spawn(sleep(HOUR)).unref() });
}
