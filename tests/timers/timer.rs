//! The `Timer` handle.

use std::io::Write;
use std::time::Duration;

use futures_util::FutureExt;
use phaseloop::time::{Instant, Timer, advance, sleep, timeout, turn_time};
use phaseloop::{Loop, Phase, RunMode, prelude::*, spawn, turn};

use crate::DAY;
use crate::common::{connection, ms};

fn started(after: Duration) -> Timer {
    let timer = Timer::new();
    timer.start(after);
    timer
}

#[phaseloop::test]
async fn it_ticks_in_the_timers_phase_and_is_then_inactive() {
    let start = Instant::now();
    let timer = started(ms(2));
    assert!(timer.is_active());
    assert!(timer.tick().await);
    assert_eq!(Phase::current(), Some(Phase::Timers));
    assert!(start.elapsed() >= ms(2) && !timer.is_active());
}

#[phaseloop::test(start_paused)]
async fn a_restart_replaces_the_deadline() {
    let (start, timer) = (Instant::now(), started(ms(10)));
    timer.start_at(start + ms(30));
    timer.tick().await;
    assert_eq!(start.elapsed(), ms(30));
    assert!(timeout(DAY, timer.tick()).await.is_err());
}

#[phaseloop::test(start_paused)]
async fn a_task_that_waits_through_a_stop_gets_the_tick_of_the_next_start() {
    let (start, timer) = (Instant::now(), started(ms(10)));
    let waiting = spawn(timer.tick());
    sleep(ms(5)).await;
    timer.stop();
    sleep(ms(95)).await;
    timer.start(ms(1));
    assert!(waiting.await.unwrap());
    assert_eq!(start.elapsed(), ms(101));
}

#[phaseloop::test(start_paused)]
async fn one_tick_that_nobody_awaited_is_remembered() {
    let timer = started(ms(10));
    timer.set_repeat(ms(10));
    sleep(ms(55)).await;
    assert_eq!([(); 2].map(|()| timer.tick().now_or_never()), [Some(true), None]);
}

#[phaseloop::test(start_paused)]
async fn stop_and_restart_forget_that_tick() {
    for forget in [Timer::stop, |timer: &Timer| timer.start(DAY)] {
        let timer = started(ms(1));
        sleep(ms(2)).await;
        forget(&timer);
        assert_eq!(timer.tick().now_or_never(), None);
    }
}

#[phaseloop::test]
async fn a_close_ends_every_wait_with_false() {
    let timer = started(DAY);
    let (waiting, unpolled) = ([spawn(timer.tick()), spawn(timer.tick())], timer.tick());
    phaseloop::yield_now().await;
    timer.close().await.unwrap();
    for task in waiting {
        assert!(!task.await.unwrap());
    }
    assert!(!unpolled.await);
}

#[phaseloop::test(start_paused)]
async fn a_repeat_follows_the_present_deadline_and_makes_up_no_missed_periods() {
    let (start, timer) = (Instant::now(), started(ms(3)));
    timer.set_repeat(ms(10));
    let next = async || timer.tick().map(|_| start.elapsed()).await;
    assert_eq!([next().await, next().await], [ms(3), ms(13)]);
    advance(ms(45)).await;
    assert_eq!([next().await, next().await], [ms(58), ms(68)]);
    timer.set_repeat(Duration::ZERO);
    assert_eq!((next().await, timer.repeat(), timer.is_active()), (ms(78), None, false));
}

#[phaseloop::test]
async fn a_task_that_takes_a_whole_period_does_not_double_it() {
    let timer = started(ms(5));
    timer.set_repeat(ms(5));
    timer.tick().await;
    for _ in 0..5 {
        std::thread::sleep(ms(5));
        let before = turn();
        Phase::Timers.next().await;
        assert_eq!((timer.tick().now_or_never(), turn()), (Some(true), before + 1));
    }
}

#[phaseloop::test]
async fn a_zero_timer_restarted_from_its_tick_ticks_once_a_turn_while_io_goes_on() {
    let (mut stream, mut peer) = connection();
    let reader = spawn(async move { stream.read_u8().await });
    let timer = started(Duration::ZERO);
    timer.tick().await;
    peer.write_all(b"!").unwrap();
    while turn() < 100 || reader.is_active() {
        let before = turn();
        timer.start(Duration::ZERO);
        timer.tick().await;
        assert_eq!(turn(), before + 1);
    }
    assert_eq!(reader.await.unwrap().unwrap(), b'!');
}

#[test]
fn a_single_turn_with_a_zero_timer_and_a_one_day_timer_does_not_block() {
    let event_loop = Loop::new().unwrap();
    let (soon, late) = (started(Duration::ZERO), started(DAY));
    assert!(event_loop.run(RunMode::Once));
    assert_eq!((soon.tick().now_or_never(), late.is_active()), (Some(true), true));
}

#[test]
fn a_single_turn_waits_for_the_next_timer() {
    let event_loop = Loop::new().unwrap();
    let (start, timer) = (Instant::now(), started(ms(30)));
    assert!(!event_loop.run(RunMode::Once));
    assert_eq!((timer.tick().now_or_never(), turn()), (Some(true), 1));
    assert!(turn_time() >= start + ms(30));
}

#[test]
fn an_unreferenced_timer_ticks_only_while_something_else_keeps_the_loop_alive() {
    let event_loop = Loop::builder().start_paused(true).build().unwrap();
    let background = started(ms(10));
    background.unref();
    assert!(!event_loop.run(RunMode::Default));
    assert!(background.is_active());
    let _foreground = started(ms(20));
    event_loop.run(RunMode::Default);
    assert_eq!(background.tick().now_or_never(), Some(true));
}

#[phaseloop::test]
async fn huge_deadlines_and_periods_never_come() {
    let (never, once) = (started(Duration::MAX), started(Duration::ZERO));
    once.set_repeat(Duration::MAX);
    assert!(once.tick().await);
    sleep(ms(2)).await;
    for timer in [never, once] {
        assert_eq!((timer.tick().now_or_never(), timer.is_active()), (None, true));
    }
}
