//! A loop on each core.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, TcpStream as Peer};
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use hyper::service::service_fn;
use phaseloop::net::TcpListener;
use phaseloop::prelude::*;
use phaseloop::{Cores, Server, Stopping};

use crate::support::{Client, VERSIONS, echo};

const LOOPS: usize = 3;

fn start(
    main: impl AsyncFn(TcpListener, Stopping) -> io::Result<()> + Send + Sync + 'static,
) -> Cores {
    Cores::start_exactly(NonZero::new(LOOPS).unwrap(), any_port(), main).unwrap()
}

fn any_port() -> SocketAddr {
    ([127, 0, 0, 1], 0).into()
}

fn thread_name() -> String {
    thread::current().name().unwrap().to_owned()
}

async fn idle(_listener: TcpListener, stopping: Stopping) -> io::Result<()> {
    stopping.await;
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn connections_are_spread_over_every_loop() {
    let cores = start(async |listener, stopping| {
        let server = Server::start(listener, async |mut stream, _| {
            stream.write_all(thread_name().as_bytes()).await
        });
        stopping.await;
        server.close().await
    });
    let ask = |_| io::read_to_string(Peer::connect(cores.local_addr()).unwrap()).unwrap();
    let names: BTreeSet<_> = (0..100).map(ask).collect();
    assert_eq!(Vec::from_iter(names), ["phaseloop-0", "phaseloop-1", "phaseloop-2"]);
    cores.shutdown().unwrap();
}

#[test]
fn shutdown_waits_for_the_goodbyes_of_every_loop() {
    let cores = start(async |listener, stopping| {
        let server = Server::start(listener, async |mut stream, stopping| {
            stream.write_all(b"!").await?;
            stopping.await;
            stream.write_all(b"bye").await
        });
        stopping.await;
        server.close().await
    });
    let peers = [(); 12].map(|()| {
        let mut peer = Peer::connect(cores.local_addr()).unwrap();
        peer.read_exact(&mut [0]).unwrap();
        peer
    });
    cores.shutdown().unwrap();
    for peer in peers {
        peer.set_nonblocking(true).unwrap();
        assert_eq!(io::read_to_string(peer).unwrap(), "bye");
    }
}

#[test]
fn each_loop_serves_http_to_a_client_on_yet_another() {
    let cores = start(async |listener, stopping| {
        let server = phaseloop::hyper::serve(listener, service_fn(echo));
        stopping.await;
        server.close().await
    });
    phaseloop::block_on(async {
        for version in VERSIONS.repeat(10) {
            assert_eq!(
                Client::connect(cores.local_addr(), version).await.fetch("/", "hi").await,
                "hi"
            );
        }
    });
    cores.shutdown().unwrap();
}

#[test]
fn start_runs_a_loop_for_each_core_and_drop_waits_for_them() {
    let ended = Arc::new(AtomicUsize::new(0));
    let counter = ended.clone();
    let cores = Cores::start(any_port(), async move |listener, stopping| {
        idle(listener, stopping).await?;
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(())
    });
    drop(cores.unwrap());
    assert_eq!(ended.load(Ordering::Relaxed), thread::available_parallelism().unwrap().get());
}

#[test]
fn an_error_on_one_loop_stops_the_rest() {
    let cores = start(async |listener, stopping| match &*thread_name() {
        "phaseloop-1" => Err(io::Error::other("broken")),
        _ => idle(listener, stopping).await,
    });
    phaseloop::block_on(cores.stopping());
    assert_eq!(cores.join().unwrap_err().to_string(), "broken");
}

#[test]
#[should_panic(expected = "shattered")]
fn a_panic_on_one_loop_stops_the_rest_and_reaches_join() {
    let cores = start(async |listener, stopping| {
        assert_ne!(thread_name(), "phaseloop-2", "shattered");
        idle(listener, stopping).await
    });
    cores.join().unwrap();
}

#[test]
fn a_second_server_on_the_address_is_an_error_and_not_a_partner() {
    let cores = start(idle);
    assert_eq!(Cores::start(cores.local_addr(), idle).unwrap_err().kind(), ErrorKind::AddrInUse);
}
