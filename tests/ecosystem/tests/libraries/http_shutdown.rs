//! Closing an HTTP server.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::rc::Rc;

use http_body_util::Full;
use hyper::Response;
use hyper::body::Bytes;
use hyper::service::service_fn;
use phaseloop::hyper::serve;
use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::{Phase, Server};
use tokio::sync::Barrier;

use crate::common::{TIME_LIMIT, ms, pattern};
use crate::support::{Client, VERSIONS, body_of, echo, listen, post};

const LARGE: usize = 8 << 20;

/// A server whose handler meets the test at the barrier twice, and then gives a large answer.
async fn gated_server() -> (Server, SocketAddr, Rc<Barrier>) {
    let (listener, address) = listen().await;
    let gate = Rc::new(Barrier::new(2));
    let handlers_gate = gate.clone();
    let respond = move |_| {
        let gate = handlers_gate.clone();
        async move {
            gate.wait().await;
            gate.wait().await;
            Ok::<_, Infallible>(Response::new(Full::new(Bytes::from(pattern(LARGE)))))
        }
    };
    (serve(listener, service_fn(respond)), address, gate)
}

#[phaseloop::test]
async fn close_ends_idle_connections() {
    let (listener, address) = listen().await;
    let server = serve(listener, service_fn(echo));
    let mut never_used = TcpStream::connect(address).await.unwrap();
    let mut kept_alive = Vec::new();
    for version in VERSIONS {
        let mut client = Client::connect(address, version).await;
        client.fetch("/", "").await;
        kept_alive.push(client);
    }
    assert_eq!(server.connections(), 3);

    // Short of the header timeout, which would end them too.
    server.close().within(TIME_LIMIT / 2).await.unwrap();
    assert_eq!(Phase::current(), Some(Phase::Closing));
    assert_eq!(never_used.read(&mut [0]).await.unwrap(), 0);
    for client in kept_alive {
        client.assert_ends_cleanly().await;
    }
}

#[phaseloop::test]
async fn close_frees_the_port_and_waits_for_a_request_that_has_begun() {
    for version in VERSIONS {
        let (server, address, gate) = gated_server().await;
        let mut client = Client::connect(address, version).await;
        let response = client.start(post("/", "")).await;
        gate.wait().await;

        let closed = server.closed();
        let closing = server.close();
        Phase::Closing.next().await;
        assert_eq!(
            TcpStream::connect(address).await.unwrap_err().kind(),
            ErrorKind::ConnectionRefused
        );
        assert!(!closed.is_closed());

        gate.wait().await;
        assert!(body_of(response.await.unwrap().unwrap()).await == pattern(LARGE));
        closing.await.unwrap();
    }
}

#[phaseloop::test]
async fn close_does_not_cut_off_a_body_that_is_half_sent() {
    for version in VERSIONS {
        let (server, address, gate) = gated_server().await;
        let mut client = Client::connect(address, version).await;
        let response = client.start(post("/", "")).await;
        gate.wait().await;
        gate.wait().await;
        let response = response.await.unwrap().unwrap();

        let closing = server.close();
        assert!(body_of(response).await == pattern(LARGE));
        closing.await.unwrap();
    }
}

#[phaseloop::test]
async fn a_deadline_cancels_a_request_that_will_not_finish() {
    for version in VERSIONS {
        let (server, address, gate) = gated_server().await;
        let mut client = Client::connect(address, version).await;
        let response = client.start(post("/", "")).await;
        gate.wait().await;

        assert_eq!(server.close().within(ms(20)).await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(Rc::strong_count(&gate), 1, "the handler is still there");
        response.await.unwrap().unwrap_err();
    }
}
