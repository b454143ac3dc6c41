//! `interval`, and its three answers to a missed tick.

use std::time::Duration;

use futures_util::StreamExt;
use phaseloop::time::{
    Instant, Interval, MissedTickBehavior, advance, interval, interval_at, timeout,
};

use crate::common::ms;

/// When the next four ticks were due, and when they came, in milliseconds after the first. The task
/// is away for `pause` after that one.
async fn ticks_after(pause: u64, behavior: MissedTickBehavior) -> Vec<(u128, u128)> {
    let mut ticks = interval(ms(100));
    ticks.set_missed_tick_behavior(behavior);
    let start = ticks.tick().await;
    advance(ms(pause)).await;
    let times = ticks.map(|due| ((due - start).as_millis(), start.elapsed().as_millis()));
    times.take(4).collect().await
}

#[phaseloop::test(start_paused)]
async fn burst_catches_up() {
    let ticks = ticks_after(350, MissedTickBehavior::default()).await;
    assert_eq!(ticks, [(100, 350), (200, 350), (300, 350), (400, 400)]);
}

#[phaseloop::test(start_paused)]
async fn delay_starts_a_new_schedule() {
    let ticks = ticks_after(350, MissedTickBehavior::Delay).await;
    assert_eq!(ticks, [(100, 350), (450, 450), (550, 550), (650, 650)]);
}

#[phaseloop::test(start_paused)]
async fn skip_keeps_the_schedule() {
    let ticks = ticks_after(350, MissedTickBehavior::Skip).await;
    assert_eq!(ticks, [(100, 350), (400, 400), (500, 500), (600, 600)]);
}

#[phaseloop::test(start_paused)]
async fn a_tick_that_is_five_milliseconds_late_was_not_missed() {
    for behavior in [MissedTickBehavior::Delay, MissedTickBehavior::Skip] {
        assert_eq!(ticks_after(105, behavior).await[..2], [(100, 105), (200, 200)]);
    }
}

#[phaseloop::test]
async fn in_real_time_it_neither_drifts_nor_is_early() {
    let start = Instant::now() + ms(1);
    let mut ticks = interval_at(start, ms(2));
    for count in 0..10 {
        let due = ticks.tick().await;
        assert!(due == start + ms(2) * count && due <= Instant::now());
    }
}

#[phaseloop::test(start_paused)]
async fn a_wait_that_is_given_up_loses_no_tick() {
    let mut ticks = interval(ms(100));
    let start = ticks.tick().await;
    assert!(timeout(ms(50), ticks.tick()).await.is_err());
    advance(ms(70)).await;
    assert_eq!(ticks.tick().await, start + ms(100));
}

#[phaseloop::test(start_paused)]
async fn each_reset_moves_the_next_tick_and_the_schedule_after_it() {
    let check = async |reset: fn(&mut Interval), next| {
        let mut ticks = interval(ms(100));
        let start = ticks.tick().await;
        advance(ms(30)).await;
        reset(&mut ticks);
        let due = [ticks.tick().await - start, ticks.tick().await - start];
        assert_eq!(due, [ms(next), ms(next + 100)]);
    };
    check(Interval::reset, 130).await;
    check(Interval::reset_immediately, 30).await;
    check(|ticks| ticks.reset_after(ms(7)), 37).await;
    check(|ticks| ticks.reset_at(Instant::now() + ms(500)), 530).await;
}

#[phaseloop::test(start_paused)]
async fn a_huge_period_ticks_once_whatever_the_behavior() {
    use MissedTickBehavior::{Burst, Delay, Skip};
    for behavior in [Burst, Delay, Skip] {
        let mut ticks = interval(Duration::MAX);
        ticks.set_missed_tick_behavior(behavior);
        advance(ms(10)).await;
        ticks.tick().await;
        assert!(timeout(crate::DAY, ticks.tick()).await.is_err());
    }
}

#[test]
#[should_panic = "period must be more than zero"]
fn a_period_of_zero_is_refused() {
    interval(Duration::ZERO);
}
