//! Servers as people write them. The figure is the server's CPU time for each request.

use super::{at_sizes, bytes, counted, grouped};
use crate::bare;
use crate::case::{Case, Entrant, Sides, Target};
use crate::clients::{Exchange, closed_loop, links, tools, waves};
use crate::fixtures::{self, KIB, MIB};
use crate::workloads::Library::{self, Framed, Http2, Hyper, Tungstenite};
use crate::workloads::Writes::{HandBatched, Plain};

/// A request of `count` messages, beside the library's own way to send their replies together.
fn bursts(library: Library, count: usize, uses_tls: bool, target: f64) -> Case {
    let (name, by_hand, exchange): (_, _, fn(_) -> _) = match library {
        Framed => (format!("Framed, {}", counted(count, "line")), "tokio, feed", Exchange::lines),
        Tungstenite => (
            format!("WebSocket echo, {}", counted(count, "frame")),
            "tokio, feed",
            Exchange::frames,
        ),
        _ => (format!("hyper, {count} pipelined"), "tokio, pipeline_flush", Exchange::gets),
    };
    let client =
        closed_loop(if uses_tls { links::tls } else { links::tcp }, 64, move || exchange(count));
    let title = format!("{name}{}", if uses_tls { ", rustls" } else { "" });
    let batched = on!(tokio, libraries::server(library, HandBatched, uses_tls)).named(by_hand);
    Case::new(
        title,
        client,
        pair!(libraries::server(library, Plain, uses_tls)),
        Target::Ratio(target),
    )
    .against(batched, Target::None)
}

pub fn framed() -> Vec<Case> {
    vec![
        bursts(Framed, 1, false, 1.0),
        bursts(Framed, 4, false, 2.2),
        bursts(Framed, 16, false, 4.0).charted(),
    ]
}

pub fn web_socket() -> Vec<Case> {
    let broadcast = |subscribers| {
        let title = format!("WebSocket broadcast, bursts of 8 to {}", grouped(subscribers));
        let batched =
            on!(tokio, libraries::broadcast(HandBatched, subscribers)).named("tokio, feed");
        let client = waves::publisher(subscribers, || Exchange::frames(8));
        Case::new(
            title,
            client,
            pair!(libraries::broadcast(Plain, subscribers)),
            Target::Ratio(2.0),
        )
        .against(batched, Target::None)
    };
    vec![bursts(Tungstenite, 16, false, 3.5).charted(), broadcast(64), broadcast(1000)]
}

pub fn hyper() -> Vec<Case> {
    let hello = |library| pair!(libraries::server(library, Plain, false));
    vec![
        bursts(Hyper, 16, false, 3.0).charted(),
        Case::new("hyper under wrk, 256 connections", tools::wrk(256), hello(Hyper), Target::None)
            .with_tail_latency(Target::None)
            .charted(),
        Case::new(
            "HTTP/2 under h2load, 16 streams each",
            tools::h2load(64, 16),
            hello(Http2),
            Target::None,
        ),
    ]
}

pub fn tls() -> Vec<Case> {
    vec![
        bursts(Framed, 16, true, 2.0),
        bursts(Tungstenite, 16, true, 2.0),
        bursts(Hyper, 16, true, 2.0).charted(),
    ]
}

pub fn kv() -> Vec<Case> {
    let title = "Redis server that flushes each reply, -P 16";
    let batched = on!(tokio, key_value::server(HandBatched)).named("tokio, flushing when dry");
    let case = Case::new(
        title,
        tools::redis_benchmark(50, 16, 48_000),
        pair!(key_value::server(Plain)),
        Target::Ratio(2.0),
    );
    vec![case.against(batched, Target::None).charted()]
}

pub fn static_files() -> Vec<Case> {
    let client = |size, connections| {
        closed_loop(links::tcp, connections, move || Exchange {
            request: vec![0],
            reply: fixtures::pattern(size),
        })
    };
    let loads = [(4 * KIB, 16, 3.0), (100_000, 16, 3.0), (MIB, 4, 5.0)];
    let mut cases = at_sizes(loads, |(size, connections, target)| {
        let title = format!("Open a file of {} and io::copy it", bytes(size));
        let whole = on!(tokio, tokio_only::by_reading_it_whole(size)).named("tokio, fs::read");
        let case = Case::new(
            title,
            client(size, connections),
            pair!(static_files::by_copy(size)),
            Target::Ratio(target),
        );
        let case = case.against(whole, Target::None);
        if size == 100_000 { case } else { case.charted() }
    });
    cases.extend(at_sizes(
        [(4 * KIB, 16, Target::None), (MIB, 4, Target::Ratio(0.85))],
        |(size, connections, target)| {
            let sides = Sides::new(
                on!(phaseloop, servers::send_file(size)),
                on!(tokio, static_files::by_copy(size)),
            );
            Case::new(
                format!("The same with send_file, {}", bytes(size)),
                client(size, connections),
                sides,
                Target::None,
            )
            .against(Entrant::new("bare sendfile", move || bare::send_file(size)), target)
        },
    ));
    cases
}
