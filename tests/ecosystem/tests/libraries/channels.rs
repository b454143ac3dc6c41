//! `tokio::sync`.

use std::rc::Rc;
use std::thread;

use phaseloop::time::sleep;
use phaseloop::{Phase, spawn, yield_now};
use tokio::sync::{Mutex, Semaphore, broadcast, mpsc, oneshot, watch};

use crate::common::{Log, ms};

#[phaseloop::test]
async fn a_bounded_channel_carries_values_from_threads_in_order() {
    let (sender, mut receiver) = mpsc::channel(4);
    for thread in 0..2 {
        let sender = sender.clone();
        thread::spawn(move || (0..2000).for_each(|n| sender.blocking_send((thread, n)).unwrap()));
    }
    drop(sender);
    let mut expected = [0; 2];
    while let Some((thread, n)) = receiver.recv().await {
        assert_eq!(n, expected[thread]);
        expected[thread] += 1;
    }
    assert_eq!(expected, [2000; 2]);
}

#[phaseloop::test]
async fn a_receiver_runs_in_the_phase_of_its_sender() {
    let (sender, receiver) = oneshot::channel();
    spawn(async {
        Phase::Check.next().await;
        sender.send(()).unwrap();
    });
    receiver.await.unwrap();
    assert_eq!(Phase::current(), Some(Phase::Check));
}

#[phaseloop::test(start_paused)]
async fn a_mutex_is_held_across_a_sleep_and_is_fair() {
    let (mutex, log) = (Rc::new(Mutex::new(())), Log::default());
    let tasks = [3, 2, 1].map(|millis| {
        let (mutex, log) = (mutex.clone(), log.clone());
        spawn(async move {
            let _held = mutex.lock().await;
            sleep(ms(millis)).await;
            log.push(millis);
        })
    });
    futures_util::future::try_join_all(tasks).await.unwrap();
    assert_eq!(log.take(), ["3", "2", "1"]);
}

#[phaseloop::test]
async fn a_cancelled_task_gives_its_permit_back() {
    let semaphore = Rc::new(Semaphore::new(1));
    let theirs = semaphore.clone();
    let holder = spawn(async move {
        let _permit = theirs.acquire().await;
        std::future::pending::<()>().await;
    });
    yield_now().await;
    assert_eq!(semaphore.available_permits(), 0);
    holder.close().await.unwrap();
    assert_eq!(semaphore.available_permits(), 1);
}

#[phaseloop::test]
async fn broadcast_and_watch_wake_every_listener() {
    let (news, state) = (broadcast::Sender::new(1), watch::Sender::new(0));
    let listeners = [(); 3].map(|()| {
        let (mut news, mut state) = (news.subscribe(), state.subscribe());
        spawn(async move {
            state.changed().await.unwrap();
            (news.recv().await.unwrap(), *state.borrow())
        })
    });
    yield_now().await;
    state.send(7).unwrap();
    yield_now().await;
    news.send("news").unwrap();
    assert_eq!(futures_util::future::try_join_all(listeners).await.unwrap(), [("news", 7); 3]);
}

#[phaseloop::test]
async fn two_tasks_that_pass_a_ball_for_ever_do_not_starve_a_timer() {
    let ((to_left, left), (to_right, right)) = (mpsc::channel(1), mpsc::channel(1));
    to_left.send(()).await.unwrap();
    let players = [(left, to_right), (right, to_left)].map(|(mut from, to)| {
        spawn(async move { while from.recv().await.is_some() && to.send(()).await.is_ok() {} })
    });
    sleep(ms(5)).await;
    assert!(players.iter().all(|player| !player.is_finished()));
}
