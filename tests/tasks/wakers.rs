//! Wakers, on any thread and at any time.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::task::{Poll, Waker};
use std::thread;

use phaseloop::{Loop, Phase, RunMode, block_on, inspect, spawn, yield_now};

use crate::common::TIME_LIMIT;

async fn own_waker() -> Waker {
    poll_fn(|cx| Poll::Ready(cx.waker().clone())).await
}

/// A task that never ends, with its waker and a count of its polls.
async fn parked_task() -> (Waker, Rc<Cell<u32>>) {
    let (waker, polls) = (Rc::new(Cell::new(None)), Rc::new(Cell::new(0)));
    let shared = (waker.clone(), polls.clone());
    spawn(poll_fn(move |cx| {
        shared.0.set(Some(cx.waker().clone()));
        shared.1.update(|polls| polls + 1);
        Poll::<()>::Pending
    }));
    yield_now().await;
    (waker.take().unwrap(), polls)
}

#[phaseloop::test]
async fn many_wakes_before_a_poll_cause_one_poll() {
    let (waker, polls) = parked_task().await;
    (0..1000).for_each(|_| waker.wake_by_ref());
    yield_now().await;
    assert_eq!(polls.get(), 2);
}

#[phaseloop::test]
async fn a_storm_of_wakes_from_another_thread_is_merged_into_one() {
    let (waker, polls) = parked_task().await;
    let before = inspect::metrics().phase(Phase::Poll).wakes;
    thread::spawn(move || (0..10_000).for_each(|_| waker.wake_by_ref())).join().unwrap();
    yield_now().await;
    assert_eq!((polls.get(), inspect::metrics().phase(Phase::Poll).wakes - before), (2, 1));
}

#[phaseloop::test]
async fn a_wake_from_another_thread_arrives_in_poll() {
    let mut waking = None;
    poll_fn(|cx| match waking.take() {
        Some(_) => Poll::Ready(()),
        None => {
            let waker = cx.waker().clone();
            waking = Some(thread::spawn(|| waker.wake()));
            Poll::Pending
        }
    })
    .await;
    assert_eq!(Phase::current(), Some(Phase::Poll));
}

#[phaseloop::test]
async fn the_waker_of_an_ended_task_does_not_wake_the_next_in_its_slot() {
    let stale = spawn(own_waker()).await.unwrap();
    let (fresh, polls) = parked_task().await;
    assert!(!stale.will_wake(&fresh));
    stale.wake();
    yield_now().await;
    assert_eq!(polls.get(), 1);
}

#[test]
fn a_wake_between_runs_is_kept_for_the_next() {
    let event_loop = Loop::new().unwrap();
    let (waker, polls) = event_loop.block_on(parked_task());
    waker.wake();
    assert_eq!(polls.get(), 1);
    event_loop.run(RunMode::NoWait);
    assert_eq!(polls.get(), 2);
}

#[test]
fn the_waker_of_a_loop_that_has_gone_wakes_nothing_on_the_next() {
    let (stale, _) = block_on(parked_task());
    stale.wake_by_ref();
    block_on(async {
        let (_, polls) = parked_task().await;
        stale.wake_by_ref();
        thread::spawn(|| stale.wake()).join().unwrap();
        yield_now().await;
        assert_eq!(polls.get(), 1);
    });
}

#[phaseloop::test]
async fn a_wake_from_another_loops_task_goes_to_the_right_loop() {
    let (waker, polls) = parked_task().await;
    let other = thread::spawn(|| {
        block_on(async {
            let (_, polls_in_same_slot) = parked_task().await;
            waker.wake();
            yield_now().await;
            polls_in_same_slot.get()
        })
    });
    assert_eq!((other.join().unwrap(), polls.get()), (1, 1));
    yield_now().await;
    assert_eq!(polls.get(), 2);
}

#[test]
fn wakers_are_cloned_woken_and_dropped_elsewhere_while_loops_come_and_go() {
    let (sender, wakers) = mpsc::channel::<Waker>();
    let home = thread::current().id();
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut all = Vec::new();
            for waker in wakers {
                all.push(waker);
                all.clone().into_iter().for_each(Waker::wake);
            }
        });
        for _ in 0..100 {
            let mut first = true;
            block_on(poll_fn(|cx| {
                assert_eq!(thread::current().id(), home);
                if !std::mem::take(&mut first) {
                    return Poll::Ready(());
                }
                sender.send(cx.waker().clone()).unwrap();
                Poll::Pending
            }));
        }
        drop(sender);
    });
}

/// The last wake of every round is one that nothing would make up for.
#[test]
fn none_of_a_million_wakes_from_four_threads_is_lost() {
    const THREADS: usize = 4;
    const ROUNDS: usize = 100;
    const WAKES: usize = 2500;
    let sent = &AtomicUsize::new(0);
    thread::scope(|scope| {
        block_on(async {
            let waker = own_waker().await;
            let starters = [(); THREADS].map(|()| {
                let (waker, (starter, starts)) = (waker.clone(), mpsc::channel());
                scope.spawn(move || {
                    for () in starts {
                        for _ in 0..WAKES {
                            sent.fetch_add(1, Relaxed);
                            waker.wake_by_ref();
                        }
                    }
                });
                starter
            });
            for round in 1..=ROUNDS {
                starters.iter().for_each(|starter| starter.send(()).unwrap());
                let all_sent = poll_fn(|_| match sent.load(Relaxed) == round * THREADS * WAKES {
                    true => Poll::Ready(()),
                    false => Poll::Pending,
                });
                tokio::select! {
                    biased;
                    () = phaseloop::time::sleep(TIME_LIMIT) => panic!("a wake was lost in round {round}"),
                    () = all_sent => {}
                }
            }
        });
    });
    assert_eq!(sent.load(Relaxed), 1_000_000);
}
