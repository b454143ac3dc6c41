//! `pause`, `resume` and `advance`.

use std::time::{Duration, Instant as RealInstant};

use phaseloop::time::{Instant, advance, pause, real_sleep, resume, sleep, timeout, turn_time};
use phaseloop::{Loop, Phase, RunMode, block_on, fs, prelude::*, spawn, spawn_blocking, yield_now};

use crate::common::{connection, ms};
use crate::{DAY, NANOSECOND};

#[phaseloop::test]
async fn a_paused_clock_stands_still() {
    pause();
    let start = Instant::now();
    real_sleep(ms(3)).await;
    assert_eq!((Instant::now(), turn_time()), (start, start));
}

#[phaseloop::test(start_paused)]
async fn an_idle_loop_jumps_to_the_exact_deadline() {
    for duration in [NANOSECOND, Duration::new(1, 1), DAY * 3650 + NANOSECOND * 7] {
        let start = Instant::now();
        sleep(duration).await;
        assert_eq!(start.elapsed(), duration);
    }
}

#[phaseloop::test(start_paused)]
async fn advance_is_exact_and_returns_once_what_is_due_has_fired() {
    let (start, sleeper) = (Instant::now(), spawn(sleep(DAY)));
    advance(DAY - NANOSECOND).await;
    assert_eq!((start.elapsed(), sleeper.is_finished()), (DAY - NANOSECOND, false));
    advance(NANOSECOND).await;
    assert_eq!((start.elapsed(), sleeper.is_finished()), (DAY, true));
}

#[phaseloop::test(start_paused)]
async fn it_does_not_jump_while_a_task_can_run() {
    let (start, sleeper) = (Instant::now(), spawn(sleep(NANOSECOND)));
    for phase in Phase::ALL {
        phase.next().await;
        yield_now().await;
    }
    assert!(start.elapsed().is_zero() && sleeper.is_active());
}

#[phaseloop::test(start_paused)]
async fn a_short_pool_job_beats_a_long_timeout() {
    let (start, limit) = (Instant::now(), Duration::from_secs(100));
    timeout(limit, spawn_blocking(|| std::thread::sleep(ms(20)))).await.unwrap().unwrap();
    timeout(limit, fs::metadata(".")).await.unwrap().unwrap();
    assert!(start.elapsed().is_zero());
}

#[phaseloop::test(start_paused)]
async fn it_does_not_trip_the_close_limits_of_a_real_socket() {
    let (mut stream, peer) = connection();
    let mut sent = 0;
    while let Ok(count) = timeout(DAY, stream.write(&[0; 1 << 16])).await {
        sent += count.unwrap();
    }
    let mut closing = stream.close();
    assert!(timeout(DAY, &mut closing).await.is_err());
    let reader = std::thread::spawn(|| crate::common::read_all(peer).len());
    closing.await.unwrap();
    assert_eq!(reader.join().unwrap(), sent);
}

#[phaseloop::test(start_paused)]
async fn a_resumed_clock_runs_on_from_where_it_stood() {
    let (start, nap) = (Instant::now(), spawn(sleep(DAY + ms(10))));
    advance(DAY).await;
    let resumed = RealInstant::now();
    resume();
    nap.await.unwrap();
    assert!(resumed.elapsed() >= ms(10));
    pause();
    assert!((DAY + ms(10)..=DAY + resumed.elapsed()).contains(&start.elapsed()));
}

#[phaseloop::test(start_paused)]
async fn the_time_spent_paused_is_not_made_up() {
    let start = Instant::now();
    std::thread::sleep(ms(20));
    let resumed = RealInstant::now();
    resume();
    assert!(start.elapsed() <= resumed.elapsed());
}

#[test]
fn a_turn_that_may_not_wait_does_not_jump() {
    let event_loop = Loop::builder().start_paused(true).build().unwrap();
    let sleeper = spawn(sleep(DAY));
    assert!(event_loop.run(RunMode::NoWait));
    assert!(!event_loop.run(RunMode::Once) && sleeper.is_finished());
}

#[test]
fn the_clock_is_real_again_once_its_loop_has_gone() {
    Loop::builder().start_paused(true).block_on(async { sleep(DAY).await });
    assert!(block_on(async { Instant::now() }).into_std() <= RealInstant::now());
}

#[phaseloop::test(start_paused)]
#[should_panic = "paused already"]
async fn pausing_twice_is_refused() {
    pause();
}

#[phaseloop::test]
#[should_panic = "call `time::pause()` before `advance`"]
async fn advancing_a_running_clock_is_refused() {
    advance(DAY).await;
}

#[phaseloop::test]
#[should_panic = "cannot be resumed"]
async fn resuming_a_running_clock_is_refused() {
    resume();
}

#[phaseloop::test(start_paused)]
#[should_panic = "past the last deadline"]
async fn advancing_to_where_timers_would_be_wrong_is_refused() {
    advance(Duration::MAX).await;
}
