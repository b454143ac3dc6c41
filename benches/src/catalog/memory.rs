//! Resident memory.

use super::servers::HAND_BATCHED;
use super::{at_sizes, grouped};
use crate::case::{Case, Target};
use crate::clients::idle;
use crate::driver::{Driver, Unit};
use crate::workloads::Writes;

pub fn per_task() -> Vec<Case> {
    at_sizes([10_000, 200_000], |count| {
        let title = format!("Memory per parked task, of {}", grouped(count));
        let sides = everyone!(tasks::parked_size(count));
        Case::new(title, Driver::job(Unit::Bytes), sides, Target::Ratio(3.0))
    })
}

pub fn per_connection() -> Vec<Case> {
    at_sizes([1000, 10_000], |count| {
        let title = format!("Memory per idle connection, of {}", grouped(count));
        let sides = pair!(lines::server(Writes::Plain));
        let batched = on!(tokio, lines::server(Writes::HandBatched)).named(HAND_BATCHED);
        Case::new(title, idle::memory(count), sides, Target::AtMost(1024.0))
            .against(batched, Target::Ratio(10.0))
    })
}

pub fn after_bursts() -> Vec<Case> {
    let bursts = [
        ("Memory growth over 5 equal bursts", pair!(bursts::repeated(100_000))),
        ("Memory growth over 5 bursts of other sizes", pair!(bursts::resized())),
    ];
    at_sizes(bursts, |(title, sides)| {
        Case::new(title, Driver::job(Unit::Growth), sides, Target::AtMost(1.1))
    })
}
