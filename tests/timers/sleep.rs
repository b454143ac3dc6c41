//! `sleep` and `sleep_until`.

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use phaseloop::time::{Instant, sleep, sleep_until, timeout, turn_time, update_turn_time};
use phaseloop::{Loop, Phase, RunMode, inspect, spawn, turn, yield_now};
use tokio_test::{assert_pending, assert_ready, task};

use crate::DAY;
use crate::common::ms;

#[phaseloop::test]
async fn none_of_thousands_of_short_sleeps_on_a_busy_loop_is_early() {
    spawn(async {
        loop {
            yield_now().await;
        }
    });
    let sleepers = (0..100).map(|seed| async move {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..50 {
            let duration = Duration::from_nanos(random.u64(..2_000_000));
            let start = std::time::Instant::now();
            sleep(duration).await;
            assert!(start.elapsed() >= duration);
        }
    });
    join_all(sleepers.map(spawn)).await.into_iter().for_each(Result::unwrap);
}

#[phaseloop::test]
async fn it_counts_from_the_call_and_not_from_the_cached_clock() {
    std::thread::sleep(ms(10));
    let start = std::time::Instant::now();
    sleep(ms(10)).await;
    assert!(start.elapsed() >= ms(10));
}

#[phaseloop::test]
async fn one_that_is_over_before_it_is_awaited_is_ready_at_once() {
    let nap = sleep(ms(100));
    std::thread::sleep(ms(100));
    assert!(nap.is_elapsed());
    assert_eq!(nap.now_or_never(), Some(()));
}

#[phaseloop::test]
async fn a_sleep_of_zero_waits_for_the_timers_phase() {
    Phase::Check.next().await;
    sleep(Duration::ZERO).await;
    assert_eq!((turn(), Phase::current()), (1, Some(Phase::Timers)));
}

#[phaseloop::test]
async fn an_idle_loop_sleeps_in_one_turn() {
    sleep(ms(150)).await;
    assert!(turn() <= 1);
}

#[phaseloop::test(start_paused)]
async fn reset_moves_the_deadline_either_way_and_keeps_the_waker() {
    let start = Instant::now();
    let mut nap = task::spawn(sleep(ms(10)));
    assert_pending!(nap.poll());
    nap.enter(|_, nap| nap.reset(start + DAY));
    sleep(ms(20)).await;
    assert!(!nap.is_woken());
    nap.enter(|_, nap| nap.reset(start + ms(30)));
    sleep(ms(10)).await;
    assert!(nap.is_woken());
    assert_ready!(nap.poll());
}

#[phaseloop::test(start_paused)]
async fn one_that_has_ended_can_be_reset() {
    let (start, mut nap) = (Instant::now(), pin!(sleep(ms(10))));
    nap.as_mut().await;
    nap.as_mut().reset(start + ms(25));
    assert_eq!((nap.deadline(), nap.is_elapsed()), (start + ms(25), false));
    nap.await;
    assert_eq!(start.elapsed(), ms(25));
}

#[test]
fn one_polled_outside_a_task_keeps_the_loop_alive_until_it_is_dropped() {
    let mut nap = task::spawn(sleep(DAY));
    let event_loop = Loop::new().unwrap();
    assert_pending!(nap.poll());
    assert!(event_loop.run(RunMode::NoWait));
    drop(nap);
    assert!(!phaseloop::is_alive() && inspect::requests().is_empty());
}

#[phaseloop::test]
async fn huge_durations_saturate() {
    let far = Instant::now() + Duration::MAX;
    assert!(far + Duration::MAX >= far && far > Instant::now() + DAY * 365 * 200);
    assert_eq!((Instant::now() - far, far.checked_add(Duration::MAX)), (Duration::ZERO, None));
    for nap in [sleep(Duration::MAX), sleep(Duration::from_nanos(u64::MAX)), sleep_until(far)] {
        assert!(timeout(ms(2), nap).await.is_err());
    }
}

#[phaseloop::test]
async fn a_deadline_from_before_the_loop_began_is_ready_at_once() {
    assert_eq!(sleep_until(turn_time() - ms(1000)).now_or_never(), Some(()));
}

#[phaseloop::test]
async fn the_turns_time_stands_still_until_it_is_updated() {
    let cached = turn_time();
    std::thread::sleep(ms(2));
    assert_eq!(turn_time(), cached);
    update_turn_time();
    assert!(turn_time() >= cached + ms(2));
}

#[phaseloop::test(start_paused)]
async fn one_that_is_reset_into_the_past_is_ready_when_polled_and_still_wakes_its_waiter() {
    let mut sleep = tokio_test::task::spawn(sleep(ms(50)));
    assert!(sleep.poll().is_pending());
    sleep.enter(|_, sleep| sleep.reset(Instant::now() - ms(1)));
    assert!(sleep.poll().is_ready());

    sleep.enter(|_, sleep| sleep.reset(Instant::now() + ms(50)));
    assert!(sleep.poll().is_pending());
    sleep.enter(|_, sleep| sleep.reset(Instant::now()));
    phaseloop::Phase::Timers.next().await;
    assert!(sleep.is_woken());
}
