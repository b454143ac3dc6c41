//! Addresses, binding and connecting.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr};

use phaseloop::net::{TcpListener, TcpSocket, TcpStream, lookup_host};
use phaseloop::prelude::*;
use phaseloop::{inspect, spawn};

use crate::common::*;
use crate::peers::*;

async fn ping_pong(listener: TcpListener, mut client: TcpStream) -> io::Result<()> {
    let (mut served, peer) = listener.accept().await?;
    assert_eq!((peer, served.peer_addr()?), (client.local_addr()?, client.local_addr()?));
    assert_eq!(
        (served.local_addr()?, client.peer_addr()?),
        (listener.local_addr()?, listener.local_addr()?)
    );
    assert!(served.nodelay()? && client.nodelay()?);
    let echo = spawn(async move {
        for _ in 0..100 {
            let number = served.read_u32().await?;
            served.write_u32(number + 1).await?;
        }
        served.close().await
    });
    for number in 0..100 {
        client.write_u32(number).await?;
        assert_eq!(client.read_u32().await?, number + 1);
    }
    echo.await?
}

/// An address that refuses connections for as long as the socket is kept.
fn refusing_address() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

#[test]
fn ping_pong_over_ipv4() {
    run(async {
        let (listener, address) = listen().await;
        ping_pong(listener, TcpStream::connect(address).await?).await
    });
}

#[test]
fn ping_pong_over_ipv6() {
    if let Err(error) = std::net::TcpListener::bind("[::1]:0") {
        return eprintln!("skipped, since this host has no IPv6 loopback: {error}");
    }
    run(async {
        let listener = TcpListener::bind("[::1]:0").await?;
        let client = TcpStream::connect(("::1", listener.local_addr()?.port())).await?;
        assert!(client.peer_addr()?.is_ipv6());
        ping_pong(listener, client).await
    });
}

#[test]
fn a_host_name_is_looked_up_on_the_pool_and_a_number_is_not() {
    run(async {
        let is_lookup = |request: &inspect::RequestInfo| request.kind == "lookup_host";
        assert!(poll_once(lookup_host("127.0.0.1:80")).await.is_ready());
        let mut lookup = std::pin::pin!(lookup_host("localhost:80"));
        assert!(poll_once(&mut lookup).await.is_pending());
        assert!(inspect::requests().iter().any(is_lookup));
        let found = Vec::from_iter(lookup.await?);
        assert!(
            !found.is_empty() && found.iter().all(|it| it.ip().is_loopback() && it.port() == 80)
        );

        let listener = TcpListener::bind("localhost:0").await?;
        let client = TcpStream::connect(("localhost", listener.local_addr()?.port())).await?;
        ping_pong(listener, client).await
    });
}

#[test]
fn each_address_is_tried_in_turn() {
    run(async {
        let ((_held, refusing), (listener, address)) = (refusing_address(), listen().await);
        let second = TcpListener::bind(&[address, (Ipv4Addr::LOCALHOST, 0).into()][..]).await?;
        assert_ne!(second.local_addr()?, address);
        ping_pong(listener, TcpStream::connect(&[refusing, address][..]).await?).await
    });
}

#[test]
fn a_bad_address_is_an_error_that_quotes_it() {
    run(async {
        for text in ["", "127.0.0.1", "127.0.0.1:65536", "localhost:http"] {
            let error = TcpListener::bind(text).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains(&format!("{text:?}")), "{error}");
        }
        assert_fails(TcpStream::connect(&[][..] as &[SocketAddr]).await, ErrorKind::InvalidInput);
        Ok(())
    });
}

#[test]
fn a_busy_port_is_an_error_until_its_listener_closes() {
    alone(|| {
        run(async {
            let (listener, address) = listen().await;
            assert_fails(TcpListener::bind(address).await, ErrorKind::AddrInUse);
            // The side that closes first leaves the port in TIME_WAIT.
            let peer = client(address);
            listener.accept().await?.0.close().await?;
            drop(peer);
            listener.close().await?;
            TcpListener::bind(address).await.map(drop)
        });
    });
}

#[test]
fn a_refused_connect_leaves_nothing_behind() {
    alone(|| {
        run(async {
            let (_held, refusing) = refusing_address();
            let before = open_descriptors();
            assert_fails(TcpStream::connect(refusing).await, ErrorKind::ConnectionRefused);
            assert_eq!((open_descriptors(), inspect::handles().len()), (before, 0));
            Ok(())
        });
    });
}

#[test]
#[cfg(target_os = "linux")]
fn giving_up_on_a_connect_closes_its_socket() {
    alone(|| {
        let event_loop = phaseloop::Loop::new().unwrap();
        event_loop.block_on(async {
            // Linux ignores a SYN while the listener's queue is full.
            let (socket, address) = refusing_address();
            let listener = socket.listen(0).unwrap().into_std().unwrap();
            let _queued = client(address);
            assert!(becomes_readable(&listener, TIME_LIMIT));
            let before = open_descriptors();
            assert!(stays_pending(TcpStream::connect(address)).await);
            assert_eq!(open_descriptors(), before);
        });
        event_loop.run(phaseloop::RunMode::NoWait);
        assert!(!phaseloop::is_alive());
    });
}

#[test]
fn a_socket_takes_options_and_an_address_before_it_connects() {
    let (socket, bound) = refusing_address();
    socket.set_keepalive(true).unwrap();
    socket.set_nodelay(false).unwrap();
    let default_size = socket.recv_buffer_size().unwrap();
    socket.set_recv_buffer_size(8 << 10).unwrap();
    assert!(socket.recv_buffer_size().unwrap() < default_size);
    run(async {
        let (listener, address) = listen().await;
        let stream = socket.connect(address).await?;
        assert!(stream.keepalive()? && !stream.nodelay()?);
        assert_eq!(listener.accept().await?.1, bound);
        Ok(())
    });
}

#[test]
fn two_listeners_share_a_port_if_both_ask_to() {
    run(async {
        let sharing = |address| {
            let socket = TcpSocket::for_address(address)?;
            socket.set_reuseport(true)?;
            socket.bind(address)?;
            socket.listen(16)
        };
        let first = sharing((Ipv4Addr::LOCALHOST, 0).into())?;
        assert_eq!(sharing(first.local_addr()?)?.local_addr()?, first.local_addr()?);
        assert_fails(TcpListener::bind(first.local_addr()?).await, ErrorKind::AddrInUse);
        Ok(())
    });
}
