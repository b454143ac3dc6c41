//! A server is shut down at a random moment, under load from clients of every temper.
//!
//! The clients are blocking threads, so that they share no code with what they test.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::thread;

use fastrand::Rng;
use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::{JoinHandle, Loop, Phase, Server, Stopping, inspect, spawn};

use crate::common::*;
use crate::peers::*;

const CLIENTS: u8 = 200;
const SEEDS: u64 = 5;
const MOST_REQUESTS: usize = 12;

/// Who asks, and for how large a reply.
type Request = [u8; 2];

fn reply_to([client, size]: Request) -> Vec<u8> {
    let mut reply = vec![client; if size < 16 { 6000 * size as usize } else { size as usize }];
    reply.push(size);
    reply
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Temper {
    /// Asks, and reads the whole answer before it asks again.
    Orderly,
    /// Asks for everything, then reads it in small pieces.
    Slow,
    /// Keeps asking while it reads, so there is always input that the server has not read.
    Chatty,
    Vanishing,
}

/// All that the client received, unless it did not stay.
fn behave(temper: Temper, id: u8, address: SocketAddr, mut rng: Rng) -> Option<Vec<u8>> {
    let requests: Vec<Request> = (0..MOST_REQUESTS).map(|_| [id, rng.u8(..)]).collect();
    thread::sleep(ms(rng.u64(..20)));
    let mut received = Vec::new();
    // A refusal or a reset is a fault only if it costs a reply, which the comparison will show.
    let Ok(mut peer) = try_client(address) else { return Some(received) };
    let mut receive = |peer: &std::net::TcpStream, most: usize| {
        peer.take(most as u64).read_to_end(&mut received).is_ok_and(|count| count == most)
    };
    match temper {
        Temper::Orderly => {
            for request in requests {
                drop(peer.write_all(&request));
                receive(&peer, reply_to(request).len());
            }
        }
        Temper::Slow => drop(peer.write_all(requests.as_flattened())),
        Temper::Chatty => {
            // A byte at a time, so that the shutdown can come in the middle of a request.
            for byte in requests.as_flattened() {
                drop(peer.write_all(&[*byte]));
                thread::sleep(ms(rng.u64(..4)));
            }
        }
        Temper::Vanishing => {
            drop(peer.write_all(requests.as_flattened()));
            thread::sleep(ms(rng.u64(..30)));
            vanish(peer);
            return None;
        }
    }
    while receive(&peer, 8 << 10) {
        thread::sleep(ms(rng.u64(..3)));
    }
    Some(received)
}

struct Ledger {
    /// For each client, the replies that a handler wrote.
    answered: Vec<Vec<u8>>,
    requests: usize,
    /// For each connection, a task that gives the phase in which its close resolved.
    closes: Vec<JoinHandle<Option<Phase>>>,
}

async fn answer(
    mut stream: TcpStream,
    mut stopping: Stopping,
    ledger: &RefCell<Ledger>,
) -> io::Result<()> {
    let closed = stream.closed();
    ledger.borrow_mut().closes.push(spawn(async { (closed.await, Phase::current()).1 }));
    socket2::SockRef::from(&stream).set_send_buffer_size(16 << 10)?;
    loop {
        let mut request = Request::default();
        tokio::select! {
            biased;
            () = &mut stopping => break,
            read = stream.read_exact(&mut request) => read?,
        };
        let reply = reply_to(request);
        stream.write_all(&reply).await?;
        let mut ledger = ledger.borrow_mut();
        ledger.answered[usize::from(request[0])].extend(reply);
        ledger.requests += 1;
    }
    // Some handlers await their close, and the others leave it to the drop.
    if ledger.borrow().requests.is_multiple_of(2) { stream.close().await } else { Ok(()) }
}

async fn shut_down_under_load(mut rng: Rng) -> io::Result<()> {
    let descriptors = open_descriptors();
    let (listener, address) = listen().await;
    let ledger = Ledger { answered: vec![vec![]; CLIENTS.into()], requests: 0, closes: vec![] };
    let ledger = Rc::new(RefCell::new(ledger));
    let shared = ledger.clone();
    let server = Server::start(listener, async move |stream, stopping| {
        answer(stream, stopping, &shared).await
    });

    let tempers = [Temper::Orderly, Temper::Slow, Temper::Chatty, Temper::Vanishing];
    let clients = Vec::from_iter((0..CLIENTS).map(|id| {
        let (temper, rng) = (rng.choice(tempers).unwrap(), rng.fork());
        (temper, on_thread(move || behave(temper, id, address, rng)))
    }));
    // Those who stay make more requests than this.
    let moment = rng.usize(1..usize::from(CLIENTS) * MOST_REQUESTS / 2);
    while ledger.borrow().requests < moment {
        phaseloop::yield_now().await;
    }
    server.close().await?;
    assert_eq!(Phase::current(), Some(Phase::Closing));
    assert_eq!(inspect::handles().len(), 0, "a connection outlived its server");

    let closes = std::mem::take(&mut ledger.borrow_mut().closes);
    for close in closes {
        assert_eq!(close.await?, Some(Phase::Closing));
    }
    let metrics = inspect::metrics();
    assert_eq!((metrics.handles_closed, metrics.bytes_unsent), (metrics.handles_opened, 0));
    for (id, (temper, client)) in clients.into_iter().enumerate() {
        if let Some(received) = client.await {
            let answered = &ledger.borrow().answered[id];
            let sizes = (received.len(), answered.len());
            assert!(received == *answered, "{temper:?} client {id}: (got, sent) = {sizes:?}");
        }
    }
    assert_eq!(open_descriptors(), descriptors);
    Ok(())
}

#[test]
fn every_answer_reaches_every_client_that_stays() {
    alone(|| {
        for seed in 0..SEEDS {
            println!("seed {seed}");
            let log = Log::default();
            let faults = log.clone();
            let builder = Loop::builder().on_error(move |error| {
                if !error.is_peer_departure() {
                    faults.push(error);
                }
            });
            run_on(builder, shut_down_under_load(Rng::with_seed(seed)));
            assert_eq!(log.take(), [""; 0]);
        }
    });
}
