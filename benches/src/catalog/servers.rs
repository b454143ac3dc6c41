//! TCP servers. The figure is the server's CPU time for each request.

use super::{at_sizes, bytes, counted, grouped};
use crate::bare;
use crate::case::{Case, Entrant, Target};
use crate::clients::{self, Exchange, closed_loop, echoes, links, tools, waves};
use crate::fixtures::{self, KIB, MIB};
use crate::workloads::Writes;

pub const HAND_BATCHED: &str = "tokio BufWriter";

fn bare_loop() -> Entrant {
    Entrant::new("bare epoll", bare::echo)
}

pub fn idle() -> Vec<Case> {
    let sides = pair!(lines::server(Writes::Plain));
    vec![Case::new(
        "A slice with 64 idle connections",
        clients::idle::cpu(64),
        sides,
        Target::AtMost(0.0),
    )]
}

pub fn echo() -> Vec<Case> {
    at_sizes([(1, 1.0), (64, 1.2), (1000, 1.2)], |(connections, target)| {
        let title = format!("Echo 64 B, {}", counted(connections, "connection"));
        let client = echoes(links::tcp, connections, 64);
        Case::new(title, client, everyone!(echo::tcp(64)), Target::Ratio(target))
            .against(bare_loop(), Target::None)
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
    at_sizes([1, 64], |at_once| {
        let title = format!("Connect, echo, close, {at_once} at a time");
        let client = waves::short_connections(at_once, 64);
        Case::new(title, client, everyone!(echo::tcp(64)), Target::Ratio(1.1))
            .against(bare_loop(), Target::None)
    })
}

pub fn lines() -> Vec<Case> {
    at_sizes([(1, 1.0), (4, 3.0), (16, 12.0)], |(count, target)| {
        let title = format!("Line server, {} a request", counted(count, "line"));
        let client = closed_loop(links::tcp, 64, move || Exchange::echo(fixtures::lines(count)));
        let batched = on!(tokio, lines::server(Writes::HandBatched)).named(HAND_BATCHED);
        Case::new(title, client, pair!(lines::server(Writes::Plain)), Target::Ratio(target))
            .against(batched, Target::None)
            .against(bare_loop(), Target::None)
    })
}

pub fn publish() -> Vec<Case> {
    at_sizes([10, 1000], |subscribers| {
        let title = format!("Publish bursts of 8 to {}", grouped(subscribers));
        let sides = pair!(lines::broker(Writes::Plain, subscribers));
        let batched = on!(tokio, lines::broker(Writes::HandBatched, subscribers));
        Case::new(title, waves::publisher(subscribers, 8), sides, Target::Ratio(3.0))
            .against(batched.named(HAND_BATCHED), Target::Ratio(1.0))
    })
}

pub fn kv() -> Vec<Case> {
    // The tool connects anew for each test, so more connections need more requests to outweigh that.
    at_sizes([(4, 16_000), (50, 48_000)], |(connections, requests)| {
        let title = format!("kv_server, -P 16, {connections} connections");
        let client = tools::redis_benchmark(connections, 16, requests);
        Case::new(title, client, pair!(key_value::server()), Target::Ratio(3.0))
    })
}

pub fn hyper() -> Vec<Case> {
    at_sizes([4, 256], |connections| {
        let title = format!("hyper under wrk, {connections} connections");
        Case::new(title, tools::wrk(connections), pair!(http::hello()), Target::Ratio(1.1))
            .with_tail_latency(Target::Ratio(1.0))
    })
}
