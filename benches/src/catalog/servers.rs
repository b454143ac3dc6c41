//! TCP servers. The figure is the server's CPU time for each request.

use std::time::Duration;

use super::{at_sizes, bytes, counted};
use crate::bare;
use crate::case::{Case, Entrant, Sides, Target};
use crate::clients::{Exchange, closed_loop, echoes, links, waves};
use crate::fixtures::{KIB, MIB};
use crate::workloads::Writes;

pub const HAND_BATCHED: &str = "tokio, BufWriter";

fn bare_loop() -> Entrant {
    Entrant::new("bare epoll", bare::echo)
}

pub fn busy_poll() -> Vec<Case> {
    use crate::runtimes::{phaseloop, tokio};
    let builder = || phaseloop::builder().busy_poll(Duration::from_micros(200));
    let ours =
        Entrant::new("phaseloop", move || phaseloop::run_with(builder(), phaseloop::echo::tcp(64)));
    let spinning = on!(tokio, tokio_only::beside_a_yielding_task(tokio::echo::tcp(64)));
    let sides = Sides::new(ours, on!(tokio, echo::tcp(64)));
    let case = Case::new(
        "A round trip, with busy_poll",
        waves::round_trips(64),
        sides,
        Target::Ratio(2.5),
    );
    vec![case.against(spinning.named("tokio, a task that yields"), Target::None).charted()]
}

pub fn echo() -> Vec<Case> {
    at_sizes([1, 64, 1000], |connections| {
        let title = format!("Echo 64 B, {}", counted(connections, "connection"));
        let client = echoes(links::tcp, connections, 64);
        let case = Case::new(title, client, everyone!(echo::tcp(64)), Target::Ratio(1.0))
            .against_best_peer(Target::None)
            .against(bare_loop(), Target::None);
        if connections == 64 { case.charted() } else { case }
    })
}

pub fn message_sizes() -> Vec<Case> {
    at_sizes([1, 16 * KIB, MIB], |size| {
        let title = format!("Echo {}, 16 connections", bytes(size));
        Case::new(title, echoes(links::tcp, 16, size), pair!(echo::tcp(size)), Target::Ratio(1.0))
            .against(bare_loop(), Target::None)
    })
}

pub fn connect() -> Vec<Case> {
    at_sizes([64], |at_once| {
        let title = format!("Connect, echo, close, {at_once} at a time");
        let client = waves::short_connections(at_once, 64);
        Case::new(title, client, pair!(echo::tcp(64)), Target::Ratio(1.05))
            .against(bare_loop(), Target::None)
    })
}

pub fn lines() -> Vec<Case> {
    let case = |ours, suffix, (count, target)| {
        let title = format!("write_all for each of {count} lines{suffix}");
        let client = closed_loop(links::tcp, 64, move || Exchange::lines(count));
        let batched = on!(tokio, lines::server(Writes::HandBatched)).named(HAND_BATCHED);
        let sides = Sides::new(ours, on!(tokio, lines::server(Writes::Plain)));
        Case::new(title, client, sides, Target::Ratio(target)).against(batched, Target::None)
    };
    let held =
        [(4, 2.2), (16, 4.0)].map(|it| case(on!(phaseloop, lines::server(Writes::Plain)), "", it));
    let queued = [(4, 3.0), (16, 12.0)]
        .map(|it| case(on!(phaseloop, servers::queued_lines()), ", set_queueing", it));
    held.into_iter().chain(queued).collect()
}
