//! Resident memory.

use super::servers::HAND_BATCHED;
use super::{at_sizes, grouped};
use crate::case::{Case, Target};
use crate::clients::idle;
use crate::driver::{Driver, Unit};
use crate::workloads::Writes;

pub fn per_task() -> Vec<Case> {
    at_sizes([200_000], |count| {
        let title = format!("Memory per parked task, of {}", grouped(count));
        let sides = everyone!(tasks::parked_size(count));
        Case::new(title, Driver::job(Unit::Bytes), sides, Target::Ratio(3.0))
            .against_best_peer(Target::Ratio(1.0))
    })
}

pub fn per_connection() -> Vec<Case> {
    at_sizes([10_000], |count| {
        let title = format!("Memory per idle connection, of {}", grouped(count));
        let sides = pair!(lines::server(Writes::Plain));
        let batched = on!(tokio, lines::server(Writes::HandBatched)).named(HAND_BATCHED);
        Case::new(title, idle::memory(count), sides, Target::AtMost(1024.0))
            .against(batched, Target::Ratio(10.0))
    })
}

pub fn after_bursts() -> Vec<Case> {
    let (residue, resized) = (pair!(bursts::residue(500_000)), pair!(bursts::resized()));
    vec![
        Case::new(
            "Memory kept after 500,000 tasks, for each",
            Driver::job(Unit::Bytes),
            residue,
            Target::None,
        ),
        Case::new(
            "Memory growth over 5 bursts of other sizes",
            Driver::job(Unit::Growth),
            resized,
            Target::AtMost(1.1),
        ),
    ]
}
