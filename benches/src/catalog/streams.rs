//! The other transports. Except for the pipe, the figure is the server's CPU time for each request.

use super::{at_sizes, bytes, counted};
use crate::case::{Case, Sides, Target};
use crate::clients::links::{self, Connect};
use crate::clients::{Exchange, closed_loop, echoes};
use crate::driver::{Driver, Unit};
use crate::fixtures::{self, KIB, MIB};
use crate::workloads::Writes;

const NO_WORSE: Target = Target::Ratio(1.0);

/// Message sizes, each with its number of clients.
type Loads = [(usize, usize); 2];
const STREAM_LOADS: Loads = [(64, 64), (MIB, 4)];
/// No more in flight than a default receive buffer holds, so that nothing is dropped.
const DATAGRAM_LOADS: Loads = [(64, 1), (1200, 32)];

/// Cases in which each message must come back unchanged.
fn round_trips(name: &str, connect: Connect, loads: Loads, sides: fn(usize) -> Sides) -> Vec<Case> {
    at_sizes(loads, |(size, clients)| {
        let title = format!("{name} {}, {}", bytes(size), counted(clients, "client"));
        Case::new(title, echoes(connect, clients, size), sides(size), NO_WORSE)
    })
}

pub fn bulk() -> Vec<Case> {
    const TOTAL: usize = 4 * MIB;
    at_sizes([16 * KIB, MIB], |size| {
        let title = format!("Send {} in writes of {}", bytes(TOTAL), bytes(size));
        let exchange = || Exchange { request: vec![0], reply: fixtures::pattern(TOTAL) };
        Case::new(
            title,
            closed_loop(links::tcp, 1, exchange),
            pair!(streams::bulk(size, TOTAL)),
            NO_WORSE,
        )
    })
}

pub fn copy() -> Vec<Case> {
    round_trips("copy", links::tcp_pair, STREAM_LOADS, |_| pair!(streams::copy()))
}

pub fn proxy() -> Vec<Case> {
    round_trips("copy_bidirectional proxy", links::tcp_pair, STREAM_LOADS, |_| {
        pair!(streams::proxy())
    })
}

pub fn datagram_batches() -> Vec<Case> {
    let exchange = || Exchange { request: vec![0], reply: fixtures::pattern(32 * 1200) };
    let one_by_one = |writes| on!(tokio, tokio_only::replies(32, 1200, writes));
    let sides =
        Sides::new(on!(phaseloop, servers::datagram_batches(32, 1200)), one_by_one(Writes::Plain));
    let case = Case::new(
        "32 datagrams of 1,200 B, send_batch",
        closed_loop(links::udp, 4, exchange),
        sides,
        Target::Ratio(3.0),
    );
    vec![
        case.against(one_by_one(Writes::HandBatched).named("tokio, UDP_SEGMENT"), Target::None)
            .charted(),
    ]
}

pub fn udp() -> Vec<Case> {
    let batches = |size| {
        Sides::new(
            on!(phaseloop, servers::udp_echo_in_batches()),
            on!(tokio, datagrams::udp_echo(size)),
        )
    };
    let mut cases = round_trips("UDP echo", links::udp, DATAGRAM_LOADS, |size| {
        pair!(datagrams::udp_echo(size))
    });
    cases.extend(round_trips("UDP echo by recv_batch", links::udp, DATAGRAM_LOADS, batches));
    cases
}

pub fn unix() -> Vec<Case> {
    let mut cases =
        round_trips("Unix echo", links::unix, STREAM_LOADS, |size| pair!(streams::unix_echo(size)));
    let client = closed_loop(links::unix, 64, || Exchange::lines(1));
    cases.push(Case::new(
        "Unix, read_until and write_all",
        client,
        pair!(lines::unix_server()),
        NO_WORSE,
    ));
    cases
}

pub fn stdio() -> Vec<Case> {
    let sides = |size| pair!(streams::stdio_echo(size));
    round_trips("stdin to stdout", links::stdio, [(64, 1), (MIB, 1)], sides)
}

pub fn pipe() -> Vec<Case> {
    at_sizes([64, 64 * KIB], |size| {
        let title = format!("Pipe between tasks, {} writes", bytes(size));
        Case::new(title, Driver::job(Unit::Nanos), pair!(streams::pipe(size)), NO_WORSE)
    })
}
