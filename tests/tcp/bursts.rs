//! The kernel holds a burst until the pass ends, and never longer.

use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::rc::Rc;
use std::{net, thread};

use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::process::Command;
use phaseloop::time::sleep;
use phaseloop::{Loop, Phase, RunMode, spawn, spawn_blocking};

use crate::common::*;
use crate::peers::*;

/// A connection, and a way to ask about our end that the stream does not know of.
fn watched_connection() -> (TcpStream, net::TcpStream, OwnedFd) {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = client(listener.local_addr().unwrap());
    let (ours, _) = listener.accept().unwrap();
    let window = ours.try_clone().unwrap().into();
    (TcpStream::from_std(ours).unwrap(), peer, window)
}

/// The bytes that the kernel has and has not sent.
#[allow(unsafe_code)]
fn held(socket: &OwnedFd) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: this request writes one int.
    let code = unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCOUTQNSD as _, &raw mut bytes) };
    assert_eq!(code, 0);
    bytes as usize
}

/// Writes a burst in a pass of its own, and gives how much is held after each byte.
async fn burst(stream: &mut TcpStream, window: &OwnedFd, length: usize, flush: bool) -> Vec<usize> {
    Phase::Check.next().await;
    assert_eq!(held(window), 0, "the last burst was left to the kernel's timer");
    let mut after_each = Vec::new();
    for _ in 0..length {
        stream.write_u8(0).await.unwrap();
        if flush {
            stream.flush().await.unwrap();
        }
        after_each.push(held(window));
    }
    after_each
}

/// An acknowledgement, or the kernel's timer on a busy machine, sends what is held. So that it holds
/// is shown by its doing so in one of several tries.
fn sooner_or_later(test: impl AsyncFn(&mut TcpStream, &OwnedFd) -> bool) {
    run(async {
        for _ in 0..20 {
            let (mut stream, _peer, window) = watched_connection();
            if test(&mut stream, &window).await {
                return Ok(());
            }
        }
        panic!("it never came out so");
    });
}

#[test]
fn the_first_write_is_held_only_after_a_burst() {
    for flush in [false, true] {
        sooner_or_later(async |stream, window| {
            let mut seen = Vec::new();
            for length in [1, 3, 2, 1, 1] {
                seen.push(burst(stream, window, length, flush).await);
            }
            seen == [&[0][..], &[0, 1, 2], &[1, 2], &[1], &[0]]
        });
    }
}

fn is_pushed_by(action: impl AsyncFn(&mut TcpStream)) {
    sooner_or_later(async |stream, window| {
        let was_held = burst(stream, window, 2, false).await == [0, 1];
        action(stream).await;
        assert_eq!(held(window), 0);
        was_held
    });
}

#[test]
fn whatever_could_wait_on_the_peer_pushes_first() {
    is_pushed_by(async |stream| stream.flush().await.unwrap());
    is_pushed_by(async |stream| stream.shutdown().await.unwrap());
    is_pushed_by(async |stream| stream.set_batching(false));
    is_pushed_by(async |stream| _ = stream.as_fd());
    is_pushed_by(async |stream| _ = stream.try_read(&mut [0]));
    is_pushed_by(async |_| drop(spawn_blocking(|| {})));
    is_pushed_by(async |_| drop(Command::new("true").spawn().unwrap()));
}

#[test]
fn nothing_is_held_without_batching_or_without_nodelay() {
    let ways: [fn(&TcpStream); 3] = [
        |stream| stream.set_batching(false),
        |stream| stream.set_nodelay(false).unwrap(),
        |stream| socket2::SockRef::from(stream).set_tcp_nodelay(false).unwrap(),
    ];
    for (index, way) in ways.into_iter().enumerate() {
        run(async {
            let (mut stream, peer, window) = watched_connection();
            burst(&mut stream, &window, 2, false).await;
            way(&stream);
            for _ in 0..3 {
                stream.write_u8(0).await?;
            }
            // Nagle's own rule may hold some for a moment.
            assert!(index > 0 || held(&window) == 0);
            Phase::Check.next().await;
            assert_eq!(stream.nodelay()?, index == 0);
            assert_eq!(read_all(peer.take(5)).len(), 5);
            Ok(())
        });
    }
}

#[test]
fn a_long_pass_pushes_between_its_tasks() {
    run(async {
        let (mut stream, _peer, window) = watched_connection();
        let window = Rc::new(window);
        burst(&mut stream, &window, 3, true).await;
        spawn(async { thread::sleep(ms(2)) });
        let phase = spawn(async move { (Phase::current(), held(&window)) });
        assert_eq!(phase.await?, (Some(Phase::Check), 0));
        Ok(())
    });
}

#[test]
fn no_run_of_any_mode_returns_with_a_burst_held() {
    for (embedded, mode) in
        [(false, RunMode::Once), (false, RunMode::NoWait), (true, RunMode::NoWait)]
    {
        let event_loop = Loop::new().unwrap();
        if embedded {
            _ = event_loop.as_fd();
        }
        let (mut stream, _peer, window) = watched_connection();
        // Between runs too.
        stream.try_write(b"a").and_then(|_| stream.try_write(b"b")).unwrap();
        let writer = spawn(async move {
            for phase in Phase::ALL {
                stream.write_all(b"a").await.and(stream.write_all(b"b").await).unwrap();
                phase.next().await;
                stream.write_all(b"a").await.and(stream.write_all(b"b").await).unwrap();
                sleep(ms(1)).await;
            }
        });
        while writer.is_active() {
            assert_eq!(held(&window), 0);
            event_loop.run(mode);
        }
    }
}
