//! phaseloop against itself: at another size, or with other settings.

use std::fmt::Display;
use std::io;

use crate::case::{Case, Entrant, Sides, Target};
use crate::clients::{echoes, links};
use crate::driver::{Driver, Unit};
use crate::runtimes::phaseloop::{echo, observed, run, tasks};

/// A file may cost half as much again as it does among a tenth as many.
pub fn tree() -> Vec<Case> {
    let [full, tenth] = [100_000, 10_000].map(|files| on!(phaseloop, trees::scan(files)));
    let sides = Sides::new(full, tenth.named("a tenth as many"));
    vec![Case::new(
        "Watch a tree of 100,000 files, for each",
        Driver::job(Unit::CpuNanos),
        sides,
        Target::Ratio(1.0 / 1.5),
    )]
}

pub fn inspect() -> Vec<Case> {
    vec![
        observation("Spawn 1,000", Driver::job(Unit::Nanos), || tasks::spawn_and_join::<0>(1000)),
        observation("Wake, 500 pairs", Driver::job(Unit::Nanos), || tasks::wake(500, 100)),
        observation("Echo, 64 connections", echoes(links::tcp, 64, 64), || echo::tcp(64)),
    ]
}

/// Here a ratio is the factor that observing costs.
fn observation<F, T>(name: &str, driver: Driver, workload: fn() -> F) -> Case
where
    F: Future<Output = io::Result<T>> + 'static,
    T: Display + 'static,
{
    let off = Entrant::new("phaseloop", move || run(workload()));
    let timing = Entrant::new("timing on", move || run(observed::with_timing(workload())));
    let tracing = Entrant::new("tracing on", move || run(observed::with_tracing(workload())));
    Case::new(format!("{name}, unobserved"), driver, Sides::new(off, timing), Target::None)
        .against(tracing, Target::None)
}
