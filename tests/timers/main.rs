//! Timers, sleeps, timeouts, intervals and the clock.

#[path = "../common/mod.rs"]
mod common;

mod interval;
mod many;
mod order;
mod paused_clock;
mod sleep;
mod timeout;
mod timer;

use std::time::Duration;

const NANOSECOND: Duration = Duration::from_nanos(1);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
