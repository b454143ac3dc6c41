//! Deadlines that are close together share a wake-up.

use std::time::Duration;

use phaseloop::time::{Instant, sleep_until};
use phaseloop::{Loop, RunMode, spawn};

use crate::common::ms;

/// How long the loop would wait for sleeps at these offsets from a far moment, beyond that moment.
fn wake_up_for(offsets_in_micros: &[u64]) -> Duration {
    let event_loop = Loop::new().unwrap();
    let far = Instant::now() + Duration::from_secs(1000);
    for offset in offsets_in_micros {
        spawn(sleep_until(far + Duration::from_micros(*offset)));
    }
    event_loop.run(RunMode::NoWait);
    // The tightest of many bounds, so that an interruption cannot spoil it.
    let bounds =
        (0..100).map(|_| event_loop.next_timeout().map(|timeout| Instant::now() + timeout - far));
    bounds.flatten().min().unwrap()
}

#[test]
fn a_few_deadlines_each_get_their_own() {
    assert!(wake_up_for(&[0, 400, 800, 5000]) < Duration::from_micros(400));
}

#[test]
fn many_get_one_at_the_last_within_a_millisecond() {
    let wake_up = wake_up_for(&[0, 200, 400, 600, 5000]);
    assert!(Duration::from_micros(590) < wake_up && wake_up < ms(1), "{wake_up:?}");
}
