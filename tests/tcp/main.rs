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
mod halves;
mod reading;
