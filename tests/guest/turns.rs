//! What tokio's tasks do to the loop is noticed, however it was waiting.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use phaseloop::net::UnixStream;
use phaseloop::phase::{Check, Prepare};
use phaseloop::time::{Timer, sleep};
use phaseloop::{Loop, RunMode, drained, prelude::*, raw, spawn};
use tokio::sync::Notify;

use crate::common::{TIME_LIMIT, ms};

/// A lost wake would otherwise hang the test. This limit is on tokio's side, which is never lost.
async fn in_tokios_task<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let started = std::time::Instant::now();
    let output = tokio::time::timeout(TIME_LIMIT, tokio::spawn(future)).await;
    assert!(started.elapsed() < TIME_LIMIT, "only the time limit ended the wait");
    output.unwrap().unwrap()
}

/// Keeps tokio from ever sleeping, and then gives up.
async fn stay_busy(has_given_up: Arc<AtomicBool>) {
    let started = std::time::Instant::now();
    while started.elapsed() < TIME_LIMIT {
        tokio::task::yield_now().await;
    }
    has_given_up.store(true, Relaxed);
}

#[test]
fn a_sleep_that_begins_while_the_loop_spins_ends() {
    for limit in [ms(0), ms(1), 2 * TIME_LIMIT] {
        Loop::builder().busy_poll(limit).block_on(async {
            for _ in 0..20 {
                // Hearing from another thread makes the loop spin for more.
                tokio::task::spawn_blocking(|| std::thread::sleep(ms(1))).await.unwrap();
                in_tokios_task(async { sleep(ms(2)).await }).await;
            }
        });
    }
}

#[phaseloop::test]
async fn prepare_and_check_tick_around_tokios_work() {
    in_tokios_task(async {
        let (prepare, check) = (Prepare::new(), Check::new());
        prepare.start();
        check.start();
        for _ in 0..3 {
            assert!(prepare.tick().await && check.tick().await);
            tokio::time::sleep(ms(1)).await;
        }
    })
    .await;
}

#[test]
fn a_run_of_one_turn_does_not_sleep_through_the_end_of_tokios_task() {
    for (sleeps, yields) in [(false, 0), (true, 0), (true, 3), (false, 10_000)] {
        let event_loop = Loop::new().unwrap();
        let timer = Timer::new();
        timer.start(TIME_LIMIT);
        let task = tokio::spawn(async move {
            if sleeps {
                tokio::time::sleep(ms(10)).await;
            }
            for _ in 0..yields {
                tokio::task::yield_now().await;
            }
        });
        while !task.is_finished() {
            assert!(event_loop.run(RunMode::Once), "only the timer ended the turn");
        }
    }
}

#[test]
fn a_busy_task_that_lets_go_of_the_last_thing_alive_ends_the_run() {
    type LetGo = Box<dyn FnMut() + Send>;
    let ways: [fn() -> LetGo; 4] = [
        || {
            let timer = Timer::new();
            timer.start(2 * TIME_LIMIT);
            Box::new(move || timer.unref())
        },
        || {
            let timer = Timer::new();
            timer.start(2 * TIME_LIMIT);
            Box::new(move || timer.stop())
        },
        || {
            let task = spawn(std::future::pending::<()>());
            Box::new(move || task.unref())
        },
        || {
            let mut request = Some(raw::Request::new("a request"));
            Box::new(move || drop(request.take()))
        },
    ];
    for (way, waits_to_drain) in ways.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (event_loop, has_given_up) = (Loop::new().unwrap(), Arc::<AtomicBool>::default());
        let (mut let_go, busy) = (way(), stay_busy(has_given_up.clone()));
        tokio::spawn(async move {
            tokio::time::sleep(ms(2)).await;
            let_go();
            busy.await;
        });
        waits_to_drain.then(|| spawn(drained()));
        assert!(!event_loop.run(RunMode::Default) && !has_given_up.load(Relaxed));
    }
}

#[test]
fn the_park_hooks_are_called_around_each_of_tokios_sleeps() {
    let (parks, is_parked) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (count, parking, unparking) = (parks.clone(), is_parked.clone(), is_parked.clone());
    let builder = Loop::builder().on_thread_unpark(move || unparking.store(false, Relaxed));
    let builder = builder.on_thread_park(move || {
        count.fetch_add(1, Relaxed);
        parking.store(true, Relaxed);
    });
    builder.block_on(in_tokios_task(async move {
        while parks.load(Relaxed) < 10 {
            assert!(!is_parked.load(Relaxed));
            tokio::time::sleep(ms(1)).await;
        }
    }));
}

#[test]
fn a_park_hook_can_give_tokios_task_work_again_and_again() {
    for busy_poll in [ms(0), ms(5)] {
        let idle = Arc::new(Notify::new());
        let hooks = idle.clone();
        let builder = Loop::builder().on_thread_park(move || hooks.notify_waiters());
        builder.busy_poll(busy_poll).block_on(in_tokios_task(async move {
            for _ in 0..10 {
                // The sleep is due by the time that tokio runs out of work.
                tokio::spawn(async { std::thread::sleep(ms(3)) });
                tokio::time::sleep(ms(1)).await;
                idle.notified().await;
            }
        }));
    }
}

#[test]
fn a_park_hook_that_restarts_a_timer_lets_the_pair_sleep() {
    let (parks, timer) = (Arc::new(AtomicUsize::new(0)), OnceCell::new());
    let count = parks.clone();
    let builder = Loop::builder().on_thread_park(move || {
        count.fetch_add(1, Relaxed);
        timer.get_or_init(Timer::new).start(TIME_LIMIT);
    });
    builder.block_on(in_tokios_task(async { tokio::time::sleep(ms(100)).await }));
    assert!(parks.load(Relaxed) < 20, "{parks:?}");
}

#[test]
fn a_guest_with_no_task_changes_nothing_for_the_park_hooks() {
    let parks = [false, true].map(|hosts| {
        let parks = Arc::new(AtomicUsize::new(0));
        let count = parks.clone();
        let builder = Loop::builder().on_thread_park(move || _ = count.fetch_add(1, Relaxed));
        builder.host_tokio(hosts).block_on(async {
            let (mut ours, mut theirs) = UnixStream::pair().unwrap();
            spawn(async move {
                while theirs.read_u8().await.is_ok() && theirs.write_u8(1).await.is_ok() {}
            });
            for _ in 0..20 {
                ours.write_u8(1).await.unwrap();
                ours.read_u8().await.unwrap();
            }
            parks.load(Relaxed)
        })
    });
    assert!(parks[0] >= 20 && parks[0] == parks[1], "{parks:?}");
}
