//! Tasks, on one thread and across threads.

use std::time::Duration;

use super::{at_sizes, bytes, counted, grouped};
use crate::case::{Case, Target};
use crate::driver::{Driver, Unit};
use crate::fixtures::KIB;

/// How many tasks take part, and how many steps each makes in a batch: enough to dwarf its spawn.
const ONE_AND_MANY: [(usize, usize); 2] = [(1, 10_000), (500, 400)];

pub fn spawn() -> Vec<Case> {
    let job = || Driver::job(Unit::Nanos);
    let many = |title, driver, sides| {
        Case::new(title, driver, sides, Target::None).against_best_peer(Target::Ratio(2.0))
    };
    vec![
        many(
            "Spawn 1,000 and join, on a new loop",
            job().on_a_fresh_loop(),
            everyone!(tasks::spawn_and_join::<0>(1000)),
        ),
        many(
            "Spawn 1,000 and join, after 200,000 others",
            job(),
            everyone!(tasks::spawn_after(200_000, 1000)),
        )
        .charted(),
        Case::new(
            "Spawn one and await it",
            job(),
            everyone!(tasks::spawn_and_await()),
            Target::Ratio(6.0),
        )
        .against_best_peer(Target::None),
    ]
}

pub fn steady_messages() -> Vec<Case> {
    at_sizes([10, 50, 1000].map(Duration::from_micros), |period| {
        let title = format!("A message from another thread every {period:?}");
        let driver = Driver { unit: Unit::CpuNanos, ..Driver::parallel_job() };
        Case::new(title, driver, pair!(threads::steady_messages(period)), Target::Ratio(1.0 / 1.2))
    })
}

pub fn large_futures() -> Vec<Case> {
    fn case<const SIZE: usize>() -> Case {
        let title = format!("Spawn 1,000 futures of {}", bytes(SIZE));
        let sides = pair!(tasks::spawn_and_join::<SIZE>(1000));
        Case::new(title, Driver::job(Unit::Nanos), sides, Target::Ratio(1.0))
    }
    vec![case::<KIB>(), case::<{ 64 * KIB }>()]
}

pub fn many() -> Vec<Case> {
    at_sizes([10_000, 1_000_000], |count| {
        let title = format!("Spawn, park and wake {}", counted(count, "task"));
        Case::new(
            title,
            Driver::job(Unit::CpuNanos),
            pair!(bursts::cost(count)),
            Target::Ratio(1.0),
        )
    })
}

pub fn wake() -> Vec<Case> {
    let case = Case::new(
        "Wake, 500 pairs of tasks",
        Driver::job(Unit::Nanos),
        everyone!(tasks::wake(500, 400)),
        Target::Ratio(3.0),
    );
    vec![case.against_best_peer(Target::Ratio(2.5)).charted()]
}

pub fn yields() -> Vec<Case> {
    at_sizes(ONE_AND_MANY, |(tasks, each)| {
        let title = format!("yield_now, {}", counted(tasks, "task"));
        let sides = pair!(scheduling::yields(tasks, each));
        Case::new(title, Driver::job(Unit::Nanos), sides, Target::Ratio(2.0))
    })
}

pub fn channel() -> Vec<Case> {
    at_sizes([(1, 10_000), (500, 100)], |(pairs, volleys)| {
        let title = format!("tokio::sync ping-pong, {}", counted(pairs, "pair"));
        let sides = pair!(scheduling::channel_ping_pong(pairs, volleys));
        Case::new(title, Driver::job(Unit::Nanos), sides, Target::Ratio(1.3))
    })
}

pub fn thread_wake() -> Vec<Case> {
    at_sizes([1, 1000], |count| {
        let title = format!("Wake {} from another thread", counted(count, "task"));
        let sides = pair!(threads::foreign_wakes(count));
        Case::new(title, Driver::parallel_job(), sides, Target::Ratio(1.2))
    })
}

pub fn blocking() -> Vec<Case> {
    at_sizes([(1, 1.2), (1000, 2.0)], |(at_once, target)| {
        let title = format!("spawn_blocking, {} at a time", grouped(at_once));
        let sides = pair!(threads::blocking_jobs(at_once));
        Case::new(title, Driver::parallel_job(), sides, Target::Ratio(target))
    })
}

pub fn remote() -> Vec<Case> {
    at_sizes([1, 1000], |at_once| {
        let title = format!("Remote::spawn, {} at a time", grouped(at_once));
        let sides = pair!(threads::remote_spawns(at_once)).baseline_named("tokio Handle");
        Case::new(title, Driver::parallel_job(), sides, Target::Ratio(1.0))
    })
}
