//! Accepting loses no connection, even when descriptors run out.

use std::io::Write;

use futures_util::StreamExt;
use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::{Phase, Server, spawn};

use crate::common::*;
use crate::common::{assert_no_spin, until};
use crate::peers::*;

#[test]
fn connections_wait_without_a_spin_until_they_are_accepted() {
    run(async {
        let (mut listener, address) = listen().await;
        assert!(poll_once(listener.accept()).await.is_pending());
        let peers = [(); 20].map(|()| client(address));
        assert_no_spin().await;
        for peer in peers {
            assert_eq!(listener.next().await.unwrap()?.peer_addr()?, peer.local_addr()?);
        }
        Ok(())
    });
}

#[test]
fn an_accept_that_had_to_wait_ends_in_the_poll_phase() {
    run(async {
        let (listener, address) = listen().await;
        spawn(TcpStream::connect(address));
        listener.accept().await?;
        assert_eq!(Phase::current(), Some(Phase::Poll));
        Ok(())
    });
}

#[test]
fn many_clients_connect_at_once() {
    run(async {
        let (listener, address) = listen().await;
        let server = Server::start(listener, async |mut stream: TcpStream, _| {
            let number = stream.read_u8().await?;
            stream.write_u8(number).await
        });
        let clients = (0..100).map(|number| async move {
            let mut stream = TcpStream::connect(address).await?;
            stream.write_u8(number).await?;
            stream.read_u8().await
        });
        assert_eq!(futures_util::future::try_join_all(clients).await?, Vec::from_iter(0..100));
        server.close().await
    });
}

#[test]
fn a_client_that_left_before_it_was_accepted_does_not_stop_the_next() {
    run(async {
        let (listener, address) = listen().await;
        vanish(client(address));
        let stayed = client(address);
        while listener.accept().await?.1 != stayed.local_addr()? {}
        Ok(())
    });
}

#[test]
fn out_of_descriptors_handlers_still_run_and_accepting_resumes_by_itself() {
    alone(|| {
        run(async {
            let (listener, address) = listen().await;
            let mut clients = Vec::new();
            for _ in 0..6 {
                clients.push(TcpStream::from_std(client(address))?);
            }
            let mut hoard = hoard_descriptors();
            hoard.truncate(hoard.len() - 2);
            let server = Server::start(listener, async |stream: TcpStream, _| {
                let (mut reader, mut writer) = stream.split();
                phaseloop::io::copy(&mut reader, &mut writer).await.map(drop)
            });
            until(|| server.connections() == 2).await;
            assert_no_spin().await;
            assert_eq!(server.connections(), 2);

            // The clients keep their own descriptors, so only a handler's ending makes room.
            for stream in &mut clients {
                stream.write_u8(7).await?;
                assert_eq!(stream.read_u8().await?, 7);
                stream.end().await?;
            }
            server.close().await
        });
    });
}

#[test]
fn a_reused_descriptor_gets_no_event_of_its_last_owner() {
    run(async {
        let [(first, mut first_peer), (second, mut second_peer)] = [connection(), connection()];
        let (first, second) = (std::rc::Rc::new(first), std::rc::Rc::new(second));
        // Both are ready in one batch. Whichever runs first destroys the other, and opens another.
        let rivals = [(first.clone(), second.clone()), (second, first)].map(|(own, other)| {
            spawn(async move {
                own.readable().await?;
                own.try_read(&mut [0])?;
                other.destroy();
                let (fresh, _peer) = connection();
                std::io::Result::Ok(stays_pending(fresh.readable()).await)
            })
        });
        Phase::Check.next().await;
        first_peer.write_all(b"1")?;
        second_peer.write_all(b"2")?;
        let outcomes = futures_util::future::try_join_all(rivals).await?;
        assert!(matches!(outcomes[..], [Ok(true), Err(_)] | [Err(_), Ok(true)]), "{outcomes:?}");
        Ok(())
    });
}
