//! A server's close frees the port, tells the handlers, and waits for the last connection.

use std::cell::Cell;
use std::future::pending;
use std::io::{self, ErrorKind, Write};
use std::net;
use std::rc::Rc;

use phaseloop::io::{AsyncRead, AsyncWrite};
use phaseloop::net::{TcpStream, UnixListener, UnixStream};
use phaseloop::prelude::*;
use phaseloop::{Loop, Phase, RunMode, Server, Stopping};

use crate::common::*;
use crate::common::{assert_no_spin, rest_of, until};
use crate::deadlines::forced;
use crate::on_close::{guard, logged};
use crate::peers::*;

/// Echoes bytes, and says goodbye when the server stops. `E` makes it fail and `P` panic.
async fn echo(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    mut stopping: Stopping,
) -> io::Result<()> {
    loop {
        let mut byte = [0];
        let count = tokio::select! {
            count = stream.read(&mut byte) => count?,
            () = &mut stopping => return stream.write_all(b"bye").await,
        };
        match &byte[..count] {
            b"" => return Ok(()),
            b"E" => return Err(io::Error::other("asked to fail")),
            b"P" => panic!("asked to panic"),
            byte => stream.write_all(byte).await?,
        }
    }
}

async fn round_trip(stream: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<()> {
    stream.write_u8(b'x').await?;
    assert_eq!(stream.read_u8().await?, b'x');
    Ok(())
}

#[test]
fn a_close_frees_the_port_at_once_and_ends_after_the_last_connection() {
    // Another test's child could hold a copy of the listener, or another test take its port.
    alone(|| {
        run(async {
            let (listener, address) = listen().await;
            let server = Server::start(listener, async |stream: TcpStream, stopping| {
                stopping.await;
                stream.try_write(&pattern(16 * MIB)).map(drop)
            });
            let peer = client(address);
            until(|| server.connections() == 1).await;

            let mut closing = server.close();
            assert_fails(net::TcpStream::connect(address), ErrorKind::ConnectionRefused);
            net::TcpListener::bind(address)?;
            assert!(stays_pending(&mut closing).await);

            let reader = on_thread(move || read_all(peer));
            closing.await?;
            assert_eq!(Phase::current(), Some(Phase::Closing));
            assert_eq!(phaseloop::inspect::handles().len(), 0);
            assert!(reader.await == pattern(16 * MIB));
            Ok(())
        });
    });
}

#[test]
fn a_unix_server_serves_and_closes_likewise() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    run(async {
        let server = Server::start(UnixListener::bind(&path)?, echo);
        let mut stream = UnixStream::connect(&path).await?;
        round_trip(&mut stream).await?;
        assert_eq!(server.connections(), 1);
        server.close().await?;
        assert_eq!(rest_of(stream).await?, "bye");
        Ok(())
    });
}

#[test]
fn a_handler_that_fails_or_panics_ends_its_own_connection_only() {
    let log = logged(async |_| {
        let (listener, address) = listen().await;
        let server = Server::start(listener, echo);
        let mut bystander = TcpStream::connect(address).await?;
        for (request, ending) in [(b"xE", None), (b"xP", Some(ErrorKind::ConnectionReset))] {
            let mut stream = TcpStream::connect(address).await?;
            stream.write_all(request).await?;
            assert_eq!(stream.read_u8().await?, b'x');
            assert_eq!(rest_of(stream).await.err().map(|error| error.kind()), ending);
            round_trip(&mut bystander).await?;
        }
        until(|| server.connections() == 1).await;
        server.close().await
    });
    let [failure, panic] = &log[..] else { panic!("{log:?}") };
    assert!(failure.contains("asked to fail") && failure.contains(file!()), "{failure}");
    assert!(panic.contains("asked to panic") && panic.contains(file!()), "{panic}");
}

#[test]
fn clients_past_the_cap_wait_until_a_connection_closes() {
    run(async {
        let (listener, address) = listen().await;
        let server = Server::start(listener, echo).max_connections(2);
        let mut first = TcpStream::connect(address).await?;
        let mut second = TcpStream::connect(address).await?;
        let mut third = TcpStream::connect(address).await?;
        round_trip(&mut first).await?;
        round_trip(&mut second).await?;

        let mut waiting = std::pin::pin!(round_trip(&mut third));
        assert!(stays_pending(&mut waiting).await);
        assert_no_spin().await;
        assert_eq!(server.connections(), 2);
        drop(first);
        waiting.await?;
        assert_eq!(server.connections(), 2);
        server.close().await
    });
}

#[test]
fn raising_the_cap_admits_those_who_wait() {
    run(async {
        let (listener, address) = listen().await;
        let server = Server::start(listener, echo).max_connections(0);
        let mut stream = TcpStream::connect(address).await?;
        let mut waiting = std::pin::pin!(round_trip(&mut stream));
        assert!(stays_pending(&mut waiting).await);
        let server = server.max_connections(1);
        waiting.await?;
        server.close().await
    });
}

#[test]
fn a_deadline_says_how_many_connections_it_forced() {
    let log = logged(async |_| {
        let (listener, address) = listen().await;
        let (asked, requests) = (Rc::new(Cell::new(0)), [b"polite", b"deaf  ", b"unread"]);
        let count = asked.clone();
        let server = Server::start(listener, async move |mut stream: TcpStream, stopping| {
            let mut request = [0; 6];
            stream.read_exact(&mut request).await?;
            count.update(|count| count + 1);
            match &request {
                b"polite" => stopping.await,
                b"deaf  " => pending().await,
                _ => drop(stream.try_write(&pattern(16 * MIB))?),
            }
            Ok(())
        });
        let [polite, deaf, unread] = requests.map(|request| {
            let mut peer = client(address);
            peer.write_all(request).unwrap();
            peer
        });
        until(|| asked.get() == 3).await;

        let mut closing = server.close();
        assert!(stays_pending(&mut closing).await);
        assert_eq!(forced(closing.within(ms(0)).await), 2);
        assert_eq!(read_all(polite), b"");
        assert_reset(deaf);
        assert_reset(unread);
        Ok(())
    });
    assert_eq!(log, [""; 0]);
}

/// Serves a bystander and a client whose handler gives the server to `shut_down`.
fn closed_by_a_handler(shut_down: impl AsyncFn(Server) -> io::Result<()> + 'static) -> Vec<u8> {
    let mut answer = Vec::new();
    run(async {
        let (listener, address) = listen().await;
        let owner = Rc::new(Cell::new(None));
        let shared = owner.clone();
        let server = Server::start(listener, async move |mut stream: TcpStream, stopping| {
            if stream.fill_buf().await? != b"S" {
                return echo(stream, stopping).await;
            }
            stream.consume(1);
            shut_down(shared.take().unwrap()).await?;
            stream.write_all(b"done").await
        });
        let closed = server.closed();
        owner.set(Some(server));

        let mut bystander = TcpStream::connect(address).await?;
        round_trip(&mut bystander).await?;
        let mut operator = client(address);
        operator.write_all(b"S")?;
        closed.await?;
        assert_eq!(rest_of(bystander).await?, "bye");
        answer = on_thread(move || read_all(operator)).await;
        Ok(())
    });
    answer
}

#[test]
fn a_handler_can_await_the_close_of_its_own_server() {
    assert_eq!(closed_by_a_handler(async |server| server.close().await), b"done");
}

#[test]
fn a_handler_can_start_the_close_of_its_own_server_and_carry_on() {
    let start_only = async |server: Server| {
        server.close();
        phaseloop::time::sleep(ms(5)).await;
        Ok(())
    };
    assert_eq!(closed_by_a_handler(start_only), b"done");
}

#[test]
fn a_handler_can_close_its_server_from_a_destructor() {
    let nested = async |server| {
        phaseloop::on_close(server, async |server: Server| server.close().await).close().await
    };
    assert_eq!(closed_by_a_handler(nested), b"done");
}

#[test]
fn a_dropped_server_tells_its_handlers_and_cancels_those_that_stay() {
    let log = logged(async |log| {
        let (listener, address) = listen().await;
        let handler_log = log.clone();
        let server = Server::start(listener, async move |mut stream: TcpStream, stopping| {
            let _value = guard(&handler_log, "body");
            stopping.await;
            stream.write_all(b"bye").await?;
            pending().await
        });
        let peer = client(address);
        until(|| server.connections() == 1).await;
        phaseloop::time::pause();
        let closed = server.closed();
        drop(server);
        closed.await?;
        log.push("closed");
        assert_eq!(read_until_reset(peer), b"bye");
        Ok(())
    });
    assert_eq!(log, ["body", "closed"]);
}

#[test]
fn an_unreferenced_server_holds_the_loop_only_while_it_has_connections() {
    let event_loop = Loop::new().unwrap();
    let (listener, address) = event_loop.block_on(listen());
    let server = Server::start(listener, echo);
    assert!(event_loop.run(RunMode::NoWait));
    server.unref();
    assert!(!event_loop.run(RunMode::NoWait));

    let mut peer = client(address);
    event_loop.block_on(until(|| server.connections() == 1));
    peer.write_all(b"x").unwrap();
    peer.shutdown(net::Shutdown::Write).unwrap();
    assert!(!event_loop.run(RunMode::Default));
    assert_eq!((server.connections(), read_all(peer).len()), (0, 1));
}

#[phaseloop::test]
async fn a_listener_that_is_taken_back_keeps_its_clients_while_connections_go_on() {
    use phaseloop::net::{TcpListener, UnixListener};
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let server = Server::start(listener, async |mut stream, _| {
        let byte = stream.read_u8().await?;
        stream.write_u8(byte).await
    });
    assert!(
        server.take_listener::<UnixListener>().unwrap_err().to_string().contains("another type")
    );
    let mut early = TcpStream::connect(address).await.unwrap();
    until(|| server.connections() == 1).await;

    let waiting = std::net::TcpStream::connect(address).unwrap();
    let listener: TcpListener = server.take_listener().unwrap();
    assert!(server.take_listener::<TcpListener>().unwrap_err().to_string().contains("no listener"));
    early.write_u8(7).await.unwrap();
    assert_eq!(early.read_u8().await.unwrap(), 7);
    drop(early);
    server.close().await.unwrap();
    assert_eq!(listener.accept().await.unwrap().1, waiting.local_addr().unwrap());
}
