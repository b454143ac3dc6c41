//! The paused clock, with two sets of timers.

use std::panic::Location;
use std::time::Duration;

use phaseloop::raw::{Job, JobClass};
use phaseloop::time::{self, Instant, sleep, timeout};
use phaseloop::{prelude::*, spawn, spawn_blocking};

use crate::common::{Log, connection, ms};

const HOUR: Duration = Duration::from_secs(3600);

#[phaseloop::test(start_paused = true)]
async fn both_clocks_jump_together_and_timers_fire_in_order() {
    let (log, ours, theirs) = (Log::default(), Instant::now(), tokio::time::Instant::now());
    let mut tasks = Vec::new();
    for millis in [3_600_000, 10, 9, 11, 1, 500, 501] {
        let log = log.clone();
        tasks.push(spawn(async move {
            if millis % 2 == 0 {
                sleep(ms(millis)).await
            } else {
                tokio::time::sleep(ms(millis)).await
            }
            // tokio rounds a deadline up to its own next millisecond.
            assert!((ms(millis)..=ms(millis + millis % 2)).contains(&ours.elapsed()));
            assert_eq!(ours.elapsed(), theirs.elapsed());
            log.push(millis);
        }));
    }
    for task in tasks {
        task.await.unwrap();
    }
    assert_eq!(log.take(), ["1", "9", "10", "11", "500", "501", "3600000"]);
}

#[phaseloop::test(start_paused = true)]
async fn our_deadlines_stay_exact() {
    for nanos in [1, 999_999, 1_000_001, 2_500_000, 86_400_000_000_123] {
        let (started, duration) = (Instant::now(), Duration::from_nanos(nanos));
        sleep(duration).await;
        assert_eq!(started.elapsed(), duration);
    }
}

#[phaseloop::test(start_paused)]
async fn either_advance_moves_both() {
    let (ours, theirs) = (Instant::now(), tokio::time::Instant::now());
    time::advance(HOUR).await;
    assert_eq!((ours.elapsed(), theirs.elapsed()), (HOUR, HOUR));
    tokio::time::advance(HOUR).await;
    assert_eq!((ours.elapsed(), theirs.elapsed()), (2 * HOUR, 2 * HOUR));
}

#[phaseloop::test(start_paused)]
async fn neither_jumps_past_a_job_of_either_pool_or_bytes_on_their_way() {
    let job = || std::thread::sleep(ms(20));
    tokio::time::timeout(ms(1), spawn_blocking(job)).await.unwrap().unwrap();
    timeout(HOUR, tokio::task::spawn_blocking(job)).await.unwrap().unwrap();

    let (mut stream, peer) = connection();
    tokio::spawn(async move { std::io::Write::write_all(&mut &peer, &[7]) });
    assert_eq!(timeout(HOUR, stream.read_u8()).await.unwrap().unwrap(), 7);
}

#[phaseloop::test]
async fn tokios_own_pause_works_as_it_does_in_tokio() {
    let ours = Instant::now();
    tokio::time::pause();
    tokio::time::sleep(HOUR).await;
    assert!(ours.elapsed() < HOUR);
}

#[phaseloop::test]
async fn tokios_own_pause_waits_for_a_job_that_its_task_starts() {
    let task = tokio::spawn(async {
        tokio::time::pause();
        tokio::time::sleep(HOUR).await;
        let slow = || std::thread::sleep(ms(20));
        let job = Job::spawn(JobClass::Query, "slow", Location::caller(), slow);
        let ended = tokio::time::timeout(ms(1), job).await;
        // The clock is free again once the job is over.
        tokio::time::sleep(HOUR).await;
        ended.is_ok()
    });
    assert!(task.await.unwrap());
}

#[phaseloop::test(start_paused)]
async fn resuming_ours_resumes_tokios() {
    sleep(HOUR).await;
    time::resume();
    sleep(ms(1)).await;
    let started = std::time::Instant::now();
    tokio::time::sleep(ms(20)).await;
    assert!(started.elapsed() >= ms(20));
}

#[phaseloop::test]
async fn tokios_task_can_pause_both() {
    let task = tokio::spawn(async {
        tokio::time::sleep(ms(1)).await;
        time::pause();
        let ours = Instant::now();
        tokio::time::sleep(ms(5)).await;
        tokio::time::sleep(HOUR).await;
        ours.elapsed()
    });
    assert!(task.await.unwrap() >= HOUR);
}

#[phaseloop::test]
async fn the_cached_clock_is_fresh_after_tokios_waits() {
    let task = tokio::spawn(async {
        let before = Instant::now();
        tokio::time::sleep(ms(20)).await;
        time::turn_time() - before
    });
    assert!(task.await.unwrap() >= ms(20));
}

#[phaseloop::test(start_paused)]
async fn tokios_sleeps_are_exact_from_a_paused_start() {
    let (started, second) = (tokio::time::Instant::now(), Duration::from_secs(1));
    tokio::time::sleep(second).await;
    assert_eq!(started.elapsed(), second);

    let task = tokio::spawn(tokio::time::sleep(second));
    tokio::time::advance(second).await;
    tokio::task::yield_now().await;
    assert!(task.is_finished());
}

#[phaseloop::test]
async fn no_move_of_either_clock_is_lost_in_either_kind_of_task() {
    async fn moves() -> [Duration; 2] {
        time::pause();
        let (ours, theirs) = (Instant::now(), tokio::time::Instant::now());
        tokio::time::advance(HOUR).await;
        assert_eq!(ours.elapsed(), HOUR);
        time::advance(HOUR).await;
        tokio::join!(biased; tokio::time::advance(HOUR), time::advance(HOUR));
        sleep(HOUR).await;
        let elapsed = [ours.elapsed(), theirs.elapsed()];
        time::resume();
        elapsed
    }
    assert_eq!(moves().await, [5 * HOUR; 2]);
    assert_eq!(tokio::spawn(moves()).await.unwrap(), [5 * HOUR; 2]);
}

#[phaseloop::test(start_paused)]
async fn resuming_tokios_resumes_ours() {
    tokio::time::resume();
    tokio::task::yield_now().await;
    let started = std::time::Instant::now();
    for _ in 0..10 {
        sleep(ms(2)).await;
    }
    assert!(started.elapsed() >= ms(20));
}
