//! Neither side starves the other, and an idle pair sleeps.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use phaseloop::time::{sleep, timeout};
use phaseloop::{prelude::*, spawn};
use tokio::sync::mpsc;

use crate::common::{TIME_LIMIT, assert_no_spin, connection, ms};

/// Never has to wait.
async fn chatter(mut each: impl FnMut()) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    loop {
        sender.send(()).unwrap();
        receiver.recv().await;
        each();
    }
}

#[phaseloop::test]
async fn a_busy_channel_in_our_task_yields_to_both_kinds_of_timer() {
    assert!(timeout(ms(5), chatter(|| {})).await.is_err());
    assert!(tokio::time::timeout(ms(5), chatter(|| {})).await.is_err());
}

#[phaseloop::test]
async fn busy_tasks_each_get_a_budget_of_their_own() {
    let counts: Rc<[Cell<u32>; 3]> = Rc::default();
    for index in 0..3 {
        let counts = counts.clone();
        spawn(chatter(move || counts[index].update(|count| count + 1)));
    }
    for _ in 0..100 {
        phaseloop::yield_now().await;
    }
    assert!(counts.iter().all(|count| (90 * 120..110 * 130).contains(&count.get())), "{counts:?}");
}

#[phaseloop::test]
async fn tokios_yield_in_our_task_lets_tokios_tasks_run() {
    for _ in 0..3 {
        let has_run = Arc::new(AtomicBool::new(false));
        let flag = has_run.clone();
        tokio::spawn(async move { flag.store(true, Relaxed) });
        tokio::task::yield_now().await;
        assert!(has_run.load(Relaxed));
    }
}

#[phaseloop::test]
async fn busy_tasks_of_tokios_leave_our_timers_and_sockets_running() {
    tokio::spawn(chatter(|| {}));
    tokio::spawn(async {
        phaseloop::io::copy(&mut phaseloop::io::repeat(0), &mut phaseloop::io::sink()).await
    });
    let (mut stream, mut peer) = connection();
    let read = spawn(async move { stream.read_u8().await });
    sleep(ms(5)).await;
    std::io::Write::write_all(&mut peer, &[7]).unwrap();
    assert_eq!(timeout(TIME_LIMIT, read).await.unwrap().unwrap().unwrap(), 7);
}

#[phaseloop::test]
async fn a_loop_that_never_waits_leaves_tokios_timers_running() {
    spawn(std::future::poll_fn(|cx| {
        cx.waker().wake_by_ref();
        std::task::Poll::<()>::Pending
    }));
    timeout(TIME_LIMIT, tokio::time::sleep(ms(5))).await.unwrap();
}

#[phaseloop::test]
async fn an_idle_pair_sleeps() {
    tokio::spawn(tokio::time::sleep(TIME_LIMIT));
    let (mut stream, _peer) = connection();
    spawn(async move { stream.read_u8().await });
    tokio::task::spawn_blocking(|| {}).await.unwrap();
    assert_no_spin().await;
}

#[phaseloop::test]
async fn our_timers_are_not_rounded_to_tokios_millisecond() {
    tokio::spawn(tokio::time::sleep(TIME_LIMIT));
    let started = std::time::Instant::now();
    loop {
        let before = std::time::Instant::now();
        sleep(ms(1) / 20).await;
        if before.elapsed() < ms(1) * 3 / 4 {
            break;
        }
        assert!(started.elapsed() < TIME_LIMIT, "not one was on time");
    }
}
