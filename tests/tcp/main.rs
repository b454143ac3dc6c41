//! TCP listeners and streams, over loopback.

#[path = "../common/mod.rs"]
mod common;
mod peers;

mod accepting;
mod back_pressure;
#[cfg(target_os = "linux")]
mod bursts;
mod connecting;
mod conversions;
mod ending;
mod errors;
mod fairness;
mod given_up;
mod halves;
mod lending;
mod queueing;
mod readiness;
mod reading;
#[cfg(target_os = "linux")]
mod send_order;
mod writing;
