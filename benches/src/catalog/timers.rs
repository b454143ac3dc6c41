//! Timers.

use std::time::Duration;

use super::{at_sizes, counted, grouped};
use crate::case::{Case, Target};
use crate::driver::{Driver, Unit};

pub fn arm() -> Vec<Case> {
    at_sizes([10_000], |live| {
        let title = format!("Arm and cancel a sleep beside {}", grouped(live as usize));
        let sides = everyone!(timers::arm_and_cancel(live));
        Case::new(title, Driver::job(Unit::Nanos), sides, Target::Ratio(2.0))
            .against_best_peer(Target::Ratio(1.4))
    })
}

pub fn sleep() -> Vec<Case> {
    let [few, many] = [(2000, 20), (200_000, 200)].map(|(count, millis)| {
        let title = format!("{} sleep for up to {millis} ms", counted(count, "task"));
        let sides = everyone!(timers::sleepers(count, Duration::from_millis(millis)));
        Case::new(title, Driver::job(Unit::CpuNanos), sides, Target::Ratio(1.0))
    });
    vec![few, many.against_best_peer(Target::Ratio(2.0))]
}

pub fn lateness() -> Vec<Case> {
    at_sizes([50, 1000].map(Duration::from_micros), |duration| {
        let title = format!("Median lateness of a {duration:?} sleep");
        let sides = everyone!(timers::lateness(duration));
        Case::new(title, Driver::job(Unit::Nanos), sides, Target::AtMost(100_000.0))
            .against_best_peer(Target::None)
    })
}

pub fn timeout() -> Vec<Case> {
    at_sizes([0, 10_000], |live| {
        let title = format!("timeout of a ready future beside {}", counted(live as usize, "sleep"));
        let sides = pair!(scheduling::needless_timeout(live));
        Case::new(title, Driver::job(Unit::Nanos), sides, Target::Ratio(2.0))
    })
}

pub fn deadlines() -> Vec<Case> {
    at_sizes([1000, 50_000], |count| {
        let title = format!("{} from 1 µs to a week", counted(count, "timeout"));
        let sides = pair!(scheduling::mixed_deadlines(count));
        Case::new(title, Driver::job(Unit::CpuNanos), sides, Target::Ratio(1.0))
    })
}
