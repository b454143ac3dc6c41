//! The counts, and the times.

use std::time::Instant;

use phaseloop::inspect::{metrics, set_timing};
use phaseloop::time::{Timer, sleep};
use phaseloop::{Loop, Phase, fs::FsPoll, prelude::*, spawn};

use crate::common::{connection, ms};
use crate::{HOUR, block};

#[phaseloop::test]
async fn polls_and_wakes_are_counted_in_their_phase() {
    for _ in 0..3 {
        Phase::Check.next().await;
    }
    Phase::Idle.next().await;
    spawn(async {}).await.unwrap();
    let metrics = metrics();
    let counts = |phase| (metrics.phase(phase).polls, metrics.phase(phase).wakes);
    assert_eq!([None, Some(Phase::Check), Some(Phase::Idle)].map(counts), [(1, 0), (3, 3), (3, 2)]);
    assert_eq!((metrics.turns, metrics.polls(), metrics.wakes()), (4, 7, 5));
}

#[phaseloop::test]
async fn handles_are_counted_without_their_parts() {
    let _open = Timer::new();
    FsPoll::start(".", HOUR).await.unwrap().close().await.unwrap();
    spawn(async {}).close().await.unwrap();
    assert_eq!((metrics().handles_opened, metrics().handles_closed), (2, 1));
}

#[phaseloop::test]
async fn queued_bytes_are_unsent_until_the_pass_ends() {
    let (mut stream, _peer) = connection();
    stream.set_queueing(true);
    stream.write_all(b"12345").await.unwrap();
    assert_eq!((metrics().bytes_queued, metrics().bytes_unsent), (5, 5));
    Phase::Check.next().await;
    assert_eq!((metrics().bytes_queued, metrics().bytes_unsent), (5, 0));
}

#[phaseloop::test]
async fn timing_charges_work_to_its_phase_and_waiting_to_none() {
    let start = Instant::now();
    set_timing(true);
    Phase::Check.next().await;
    block(20);
    while metrics().timing.unwrap().idle < ms(20) {
        sleep(ms(20)).await;
    }
    let (metrics, total) = (metrics(), start.elapsed());
    let timing = metrics.timing.unwrap();
    assert!(
        metrics.phase(Phase::Check).time >= ms(20) && metrics.phase(Phase::Idle).time.is_zero()
    );
    assert!(timing.busy >= Phase::ALL.iter().map(|phase| metrics.phase(*phase).time).sum());
    assert!(timing.busy + timing.idle <= total);
    assert_eq!(timing.utilisation(), timing.busy.div_duration_f64(timing.busy + timing.idle));
}

#[phaseloop::test]
async fn one_slow_turn_shows_in_the_longest_lag_and_not_in_the_median() {
    // This turn's wait is timed and its start is not, which must not hide the next turn's work.
    Phase::Prepare.next().await;
    set_timing(true);
    sleep(ms(50)).await;
    for turn in 0..200 {
        Phase::Check.next().await;
        block(if turn == 0 { 40 } else { 0 });
    }
    let lag = metrics().timing.unwrap().lag;
    assert!(lag.max >= ms(40) && lag.p50 < ms(40), "{lag:?}");
    assert!([lag.p50, lag.p90, lag.p99, lag.max].is_sorted());
}

#[test]
fn the_time_between_runs_is_neither_busy_nor_idle() {
    let event_loop = Loop::new().unwrap();
    set_timing(true);
    event_loop.block_on(async { block(5) });
    let before = metrics().timing;
    block(2);
    assert_eq!(metrics().timing, before);
    assert!(metrics().phase(None).time >= ms(5));
}

#[test]
fn timing_is_off_at_first_and_starts_from_zero() {
    let event_loop = Loop::new().unwrap();
    assert_eq!(metrics().timing, None);
    set_timing(true);
    event_loop.block_on(sleep(ms(1)));
    set_timing(true);
    assert!(!metrics().timing.unwrap().busy.is_zero());
    assert!(metrics().to_string().contains("utilisation"));
    set_timing(false);
    assert!(!metrics().to_string().contains("utilisation"));
    set_timing(true);
    assert_eq!(metrics().timing.unwrap().utilisation(), 0.0);
}
