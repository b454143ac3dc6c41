//! Tasks, on one thread and across threads.

use super::{at_sizes, bytes, counted, grouped};
use crate::case::{Case, Target};
use crate::driver::{Driver, Unit};
use crate::fixtures::KIB;

/// How many tasks take part, and how many steps each makes in a batch: enough to dwarf its spawn.
const ONE_AND_MANY: [(usize, usize); 2] = [(1, 10_000), (500, 400)];

pub fn spawn() -> Vec<Case> {
    let job = || Driver::job(Unit::Nanos);
    let (many, one) =
        (everyone!(tasks::spawn_and_join::<0>(1000)), everyone!(tasks::spawn_and_await()));
    vec![
        Case::new("Spawn 1,000, then join them", job(), many, Target::Ratio(2.0))
            .against_best_peer(Target::Ratio(2.0)),
        Case::new("Spawn one and await it", job(), one, Target::Ratio(6.0)),
    ]
}

pub fn large_futures() -> Vec<Case> {
    fn case<const SIZE: usize>() -> Case {
        let title = format!("Spawn 1,000 futures of {}", bytes(SIZE));
        let sides = pair!(tasks::spawn_and_join::<SIZE>(1000));
        Case::new(title, Driver::job(Unit::Nanos), sides, Target::Ratio(1.0))
    }
    vec![case::<KIB>(), case::<{ 64 * KIB }>()]
}

pub fn crowd() -> Vec<Case> {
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
    let [one, many] = ONE_AND_MANY.map(|(pairs, volleys)| {
        let title = format!("Wake, {} of tasks", counted(pairs, "pair"));
        let sides = everyone!(tasks::wake(pairs, volleys));
        Case::new(title, Driver::job(Unit::Nanos), sides, Target::Ratio(3.0))
    });
    vec![one, many.against_best_peer(Target::Ratio(1.5))]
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
