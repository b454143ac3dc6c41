//! TCP listeners and streams, over loopback.

#[path = "../common/mod.rs"]
mod common;
mod peers;

mod accepting;
mod back_pressure;
mod batching;
mod connecting;
mod conversions;
mod ending;
mod errors;
mod fairness;
mod given_up;
mod halves;
mod lending;
mod reading;
#[cfg(target_os = "linux")]
mod send_order;
