//! The clock and the timers phase of phaseloop.
//!
//! Programs depend on the `phaseloop` crate, which re-exports what is here as `phaseloop::time`.

mod clock;
mod control;
mod driver;
mod instant;
mod interval;
mod monotonic;
mod queue;
#[cfg(feature = "sim")]
pub mod simulation;
mod sleep;
mod timeout;
mod timer;
mod wheel;

pub use control::{
    advance, is_paused, next_deadline, pause, pause_at, resume, turn_time, update_turn_time,
};
pub use driver::TimerDriver;
pub use instant::{Instant, real_now};
pub use interval::{Interval, MissedTickBehavior, interval, interval_at};
pub use sleep::{Sleep, real_sleep, sleep, sleep_until};
pub use timeout::{Elapsed, Timeout, timeout, timeout_at};
pub use timer::Timer;
