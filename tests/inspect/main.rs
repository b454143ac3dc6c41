//! Seeing inside the loop, and the two attributes.

#[path = "../common/mod.rs"]
mod common;

mod attributes;
mod listings;
mod metrics;
mod sites;
mod slowness;
mod stuck;
#[cfg(feature = "tracing")]
mod subscriber;
mod table;
mod trace;

use std::time::Duration;

const HOUR: Duration = Duration::from_secs(60 * 60);

/// Holds up the loop.
fn block(millis: u64) {
    std::thread::sleep(common::ms(millis));
}
