//! What the features `tokio` and `sim` cost. They change the build, so they have runs of their own.

#[cfg(feature = "hosting")]
pub fn hosting() -> Vec<crate::case::Case> {
    use std::fmt::Display;
    use std::io;

    use crate::case::{Case, Entrant, Sides, Target};
    use crate::clients::{echoes, links, tools};
    use crate::driver::{Driver, Unit};
    use crate::runtimes::phaseloop::{builder, echo, run, run_with, tasks};
    use crate::workloads::hosted;

    fn hosted<F: Future<Output = io::Result<T>> + 'static, T: Display + 'static>(
        workload: fn() -> F,
    ) -> Entrant {
        Entrant::new("phaseloop", move || run_with(builder().host_tokio(true), workload()))
    }
    macro_rules! ours {
        ($title:literal, $driver:expr, $workload:expr) => {{
            let sides =
                Sides::new(hosted(|| $workload), Entrant::new("not hosting", || run($workload)));
            Case::new($title, $driver, sides, Target::Ratio(0.95))
        }};
    }
    macro_rules! theirs {
        ($title:literal, $driver:expr, $workload:expr) => {{
            let plain = Entrant::new("tokio", || crate::runtimes::tokio::run($workload));
            Case::new($title, $driver, Sides::new(hosted(|| $workload), plain), Target::Ratio(0.9))
        }};
    }
    let job = || Driver::job(Unit::Nanos);
    vec![
        ours!("Hosting: echo, 1 connection", echoes(links::tcp, 1, 64), echo::tcp(64)),
        ours!("Hosting: echo, 64 connections", echoes(links::tcp, 64, 64), echo::tcp(64)),
        ours!("Hosting: echo, 1,000 connections", echoes(links::tcp, 1000, 64), echo::tcp(64)),
        ours!("Hosting: spawn 1,000", job(), tasks::spawn_and_join::<0>(1000)),
        ours!("Hosting: wake, 500 pairs", job(), tasks::wake(500, 400)),
        theirs!("Hosted axum under wrk, 4 connections", tools::wrk(4), hosted::axum_server()),
        theirs!("Hosted axum under wrk, 256 connections", tools::wrk(256), hosted::axum_server()),
        theirs!("Hosted reqwest, 1 at a time", job(), hosted::reqwest_client(1)),
        theirs!("Hosted reqwest, 32 at a time", job(), hosted::reqwest_client(32)),
    ]
}

#[cfg(feature = "sim")]
pub fn simulation() -> Vec<crate::case::Case> {
    use std::time::Duration;

    use crate::case::{Case, Entrant, Sides, Target};
    use crate::driver::{Driver, Unit};
    use crate::workloads::simulated::{Scenario, on_phaseloop, on_turmoil};

    let scenario = |connections_each, round_trips, millis| Scenario {
        connections_each,
        round_trips,
        pause: Duration::from_millis(millis),
    };
    let ours = |scenario| Entrant::new("phaseloop", move || on_phaseloop(scenario));
    let scenarios = [
        ("4 connections", scenario(1, 2000, 0)),
        ("200 connections", scenario(50, 200, 0)),
        ("4 that pause for 0.1 s", scenario(1, 200, 100)),
    ];
    let mut cases = super::at_sizes(scenarios, |(load, scenario)| {
        let sides =
            Sides::new(ours(scenario), Entrant::new("turmoil", move || on_turmoil(scenario)));
        Case::new(
            format!("A simulated message, {load}"),
            Driver::job(Unit::CpuNanos),
            sides,
            Target::Ratio(2.0),
        )
    });
    // 34,000 rounds of 106 ms.
    let sides = Sides::new(
        ours(scenario(1, 34_000, 100)),
        ours(scenario(1, 3400, 100)).named("six minutes"),
    );
    cases.push(Case::new(
        "The same, in an hour of 272,000",
        Driver::job(Unit::CpuNanos),
        sides,
        Target::AtMost(1e9 / 272e3),
    ));
    cases
}
