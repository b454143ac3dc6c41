//! Deadlines fire in order, and ties in start order.

use std::time::Duration;

use phaseloop::time::{Instant, Timer, advance, sleep, sleep_until};
use phaseloop::{drained, spawn, yield_now};

use crate::common::{Log, ms};

fn log_when_ready(log: &Log, name: impl ToString + 'static, ready: impl Future + 'static) {
    let log = log.clone();
    spawn(async move {
        ready.await;
        log.push(name);
    });
}

#[phaseloop::test(start_paused)]
async fn ties_fire_in_start_order_whatever_order_they_are_awaited_in() {
    let (log, deadline) = (Log::default(), Instant::now() + ms(5));
    let (restarted, timer) = (Timer::new(), Timer::new());
    restarted.start_at(deadline);
    let first = sleep_until(deadline);
    timer.start_at(deadline);
    let third = sleep_until(deadline);
    restarted.start_at(deadline);
    log_when_ready(&log, 4, restarted.tick());
    log_when_ready(&log, 3, third);
    log_when_ready(&log, 2, timer.tick());
    log_when_ready(&log, 1, first);
    drained().await;
    assert_eq!(log.take(), ["1", "2", "3", "4"]);
}

#[phaseloop::test]
async fn a_sleep_that_is_over_does_not_overtake_an_earlier_timer() {
    let (log, timer) = (Log::default(), Timer::new());
    log_when_ready(&log, "earlier", timer.tick());
    yield_now().await;
    timer.start(ms(1));
    let later = sleep(ms(2));
    std::thread::sleep(ms(3));
    later.await;
    assert_eq!(log.take(), ["earlier"]);
}

#[phaseloop::test(start_paused)]
async fn a_timer_stopped_by_an_earlier_one_of_its_pass_does_not_tick() {
    let (log, first, second) = (Log::default(), sleep(ms(1)), Timer::new());
    second.start(ms(1));
    log_when_ready(&log, "second", second.tick());
    first.await;
    second.stop();
    sleep(ms(1)).await;
    assert!(log.take().is_empty());
}

/// From a nanosecond to years, with many ties.
fn any_duration(random: &mut fastrand::Rng) -> Duration {
    Duration::from_nanos(random.u64(1..8) << random.u32(..54))
}

#[test]
fn random_sleeps_fire_in_order_and_exactly_on_time_unless_they_are_cancelled() {
    for seed in 0..10 {
        phaseloop::Test::new().start_paused(true).run(async {
            let (log, start) = (Log::default(), Instant::now());
            let mut random = fastrand::Rng::with_seed(seed);
            let mut expected = Vec::new();
            let tasks = (0..500).map(|number| {
                let (log, duration) = (log.clone(), any_duration(&mut random));
                let task = spawn(async move {
                    sleep(duration).await;
                    log.push(format!("{:?}", (start.elapsed(), number)));
                });
                (task, duration, number)
            });
            let tasks: Vec<_> = tasks.collect();
            yield_now().await;
            for (task, duration, number) in tasks {
                if random.u8(..4) == 0 { task.abort() } else { expected.push((duration, number)) }
            }
            drained().await;
            expected.sort();
            let expected: Vec<_> = expected.iter().map(|entry| format!("{entry:?}")).collect();
            assert_eq!(log.take(), expected, "seed {seed}");
        });
    }
}

#[phaseloop::test(start_paused)]
async fn random_steps_of_the_clock_fire_just_the_timers_that_are_due() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut timers = [(); 50].map(|()| (Timer::new(), Instant::now()));
    for _ in 0..500 {
        let (timer, deadline) = &mut timers[random.usize(..50)];
        *deadline = Instant::now() + any_duration(&mut random);
        timer.start_at(*deadline);
        advance(any_duration(&mut random) / 1000).await;
        for (timer, deadline) in &timers {
            assert_eq!(timer.is_active(), *deadline > Instant::now());
        }
    }
}
