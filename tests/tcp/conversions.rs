//! Sockets come from std and go back with nothing lost.

use std::io::{ErrorKind, Read, Write};
use std::net;

use phaseloop::io::StillBuffered;
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::prelude::*;
use phaseloop::{Phase, inspect};

use crate::common::*;
use crate::peers::*;

fn take_back(refusal: std::io::Result<net::TcpStream>) -> TcpStream {
    refusal.unwrap_err().downcast::<StillBuffered<TcpStream>>().unwrap().into_inner()
}

#[test]
fn into_std_sends_what_is_queued_and_leaves_the_connection_open() {
    run(async {
        let (mut stream, mut peer) = connection();
        peer.write_all(b"ab")?;
        assert_eq!(stream.read_u8().await?, b'a');
        stream.write_all(b"ours, ").await?;
        let closed = stream.closed();
        let mut plain = stream.into_std()?;
        closed.await?;
        assert_eq!(inspect::handles().len(), 0);

        let mut rest = [0; 2];
        assert_eq!((plain.read(&mut rest)?, rest[0]), (1, b'b'));
        assert_fails(plain.read(&mut rest), ErrorKind::WouldBlock);
        plain.write_all(b"std's")?;
        drop(plain);
        assert_eq!(read_all(peer), b"ours, std's");
        Ok(())
    });
}

#[test]
fn into_std_gives_the_stream_back_rather_than_strand_input() {
    run(async {
        let (mut stream, mut peer) = connection();
        peer.write_all(b"x")?;
        stream.fill_buf().await?;
        let mut stream = take_back(stream.into_std());
        assert_eq!(stream.read_u8().await?, b'x');
        stream.into_std().map(drop)
    });
}

#[test]
fn into_std_gives_the_stream_back_rather_than_strand_output() {
    run(async {
        let (stream, peer) = clogged_connection();
        let mut stream = take_back(stream.into_std());
        let reader = on_thread(move || read_all(peer));
        stream.flush().await?;
        drop(stream.into_std()?);
        assert!(reader.await == backlog());
        Ok(())
    });
}

#[test]
fn a_stream_that_was_waited_on_can_leave_and_come_back() {
    run(async {
        let (mut stream, mut peer) = connection();
        assert!(poll_once(stream.read_u8()).await.is_pending());
        let mut stream = TcpStream::try_from(stream.into_std()?)?;
        assert!(poll_once(stream.read_u8()).await.is_pending());
        Phase::Closing.next().await;
        peer.write_all(b"x")?;
        assert_eq!(stream.read_u8().await?, b'x');
        Ok(())
    });
}

#[test]
fn a_listener_keeps_its_waiting_connections_through_both_conversions() {
    run(async {
        let plain = net::TcpListener::bind("127.0.0.1:0")?;
        let peers = [(); 2].map(|()| client(plain.local_addr().unwrap()));
        let listener = TcpListener::from_std(plain)?;
        let (stream, address) = listener.accept().await?;
        assert!(stream.nodelay()? && address == peers[0].local_addr()?);

        let plain = listener.into_std()?;
        assert!(becomes_readable(&plain, TIME_LIMIT));
        assert_eq!(plain.accept()?.1, peers[1].local_addr()?);
        assert_fails(plain.accept(), ErrorKind::WouldBlock);
        Ok(())
    });
}
