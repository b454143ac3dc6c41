//! With `set_queueing`, writes gather until the pass ends, or until something could observe that they have not gone.

use std::io::{IoSlice, Read};
use std::net;
use std::os::fd::AsFd;

use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::process::Command;
use phaseloop::{Loop, Phase, spawn, spawn_blocking};

use crate::common::*;
use crate::peers::*;

/// Reads without letting the loop run.
#[track_caller]
fn assert_arrives(mut peer: &net::TcpStream, expected: &[u8]) {
    let mut bytes = vec![0; expected.len()];
    peer.read_exact(&mut bytes).unwrap();
    assert!(bytes == expected);
}

fn queueing_connection() -> (TcpStream, net::TcpStream) {
    let (stream, peer) = connection();
    stream.set_queueing(true);
    (stream, peer)
}

fn is_sent_by(action: impl AsyncFnOnce(&mut TcpStream)) {
    run(async {
        let (mut stream, peer) = queueing_connection();
        stream.write_all(b"queued").await?;
        assert_eq!(stream.queued_bytes(), 6);
        let (turn, phase) = (phaseloop::turn(), Phase::current());
        action(&mut stream).await;
        assert_eq!((phaseloop::turn(), Phase::current()), (turn, phase));
        assert_arrives(&peer, b"queued");
        Ok(())
    });
}

#[test]
fn the_writes_of_every_task_in_a_pass_go_out_together_when_it_ends() {
    run(async {
        let (stream, peer) = queueing_connection();
        let (stream, peer) = (std::rc::Rc::new(stream), std::rc::Rc::new(peer));
        for digit in 0..10 {
            let (stream, peer) = (stream.clone(), peer.clone());
            spawn(async move {
                Phase::Check.next().await;
                (&*stream).write_u8(b'0' + digit).await.unwrap();
                assert_eq!(stream.queued_bytes(), usize::from(digit) + 1);
                assert!(!becomes_readable(&*peer, ms(0)));
            });
        }
        Phase::Closing.next().await;
        assert_arrives(&peer, b"0123456789");
        Ok(())
    });
}

#[test]
fn a_flush_sends_now() {
    is_sent_by(async |stream| stream.flush().await.unwrap());
}

#[test]
fn lending_the_descriptor_sends_now() {
    is_sent_by(async |stream| _ = stream.as_fd());
}

#[test]
fn spawning_a_blocking_job_sends_now() {
    is_sent_by(async |_| drop(spawn_blocking(|| {})));
}

#[test]
fn spawning_a_process_sends_now() {
    is_sent_by(async |_| drop(Command::new("sh").args(["-c", ":"]).spawn().unwrap()));
}

#[test]
fn without_batching_every_write_goes_at_once() {
    run(async {
        let (mut stream, peer) = queueing_connection();
        stream.write_all(b"before").await?;
        stream.set_batching(false);
        assert_arrives(&peer, b"before");
        stream.write_all(b"after").await?;
        assert_arrives(&peer, b"after");
        stream.try_write(b"tried")?;
        assert_arrives(&peer, b"tried");
        Ok(())
    });
}

#[test]
fn a_large_write_goes_at_once_behind_what_was_queued() {
    run(async {
        let (mut stream, peer) = queueing_connection();
        stream.write_all(b"header").await?;
        stream.write_all(&pattern(40_000)).await?;
        assert_eq!(stream.queued_bytes(), 0);
        assert_arrives(&peer, &[b"header", &pattern(40_000)[..]].concat());
        Ok(())
    });
}

#[test]
fn returning_from_a_run_sends_and_nothing_waits_between_runs() {
    let event_loop = Loop::new().unwrap();
    let (mut stream, peer) = queueing_connection();
    event_loop.block_on(stream.write_all(b"in a run")).unwrap();
    assert_arrives(&peer, b"in a run");

    stream.try_write(b"between runs").unwrap();
    assert_arrives(&peer, b"between runs");
}

#[test]
fn writes_of_every_size_and_shape_arrive_whole_and_in_order() {
    for seed in 0..4 {
        run(async {
            let ((mut stream, peer), mut rng) =
                (narrow_connection(), fastrand::Rng::with_seed(seed));
            let (reader, message) = (on_thread(move || read_all(peer)), pattern(2 * MIB));
            let mut rest = &message[..];
            while !rest.is_empty() {
                let scale = rng.u32(..18);
                let piece = &rest[..rng.usize(..=rest.len().min(1 << scale))];
                let slices = Vec::from_iter(piece.chunks(rng.usize(1..5000)).map(IoSlice::new));
                rest = &rest[match rng.u8(..9) {
                    8 => (stream.set_queueing(rng.bool()), 0).1,
                    0 => stream.flush().await.map(|()| 0)?,
                    1 => (stream.set_batching(rng.bool()), 0).1,
                    2 => stream.writable().await.and_then(|()| stream.try_write(piece))?,
                    3 | 4 => stream.write_vectored(&slices).await?,
                    _ => stream.write(piece).await?,
                }..];
            }
            stream.close().await?;
            assert!(reader.await == message, "seed {seed}");
            Ok(())
        });
    }
}

const ADDRESS: &str = "PHASELOOP_TEST_ADDRESS";

/// What a process sends that queues `b"once"` and then does `leave`.
fn sent_by_a_process_that(leave: impl AsyncFnOnce(&mut TcpStream)) -> Vec<u8> {
    let Some(mut command) = rerun() else {
        // In a thread-local, the loop is dropped by `exit` in the middle of a poll.
        thread_local!(static LOOP: Loop = Loop::new().unwrap());
        LOOP.with(|event_loop| {
            event_loop.block_on(async {
                let mut stream = TcpStream::connect(std::env::var(ADDRESS).unwrap()).await.unwrap();
                stream.set_queueing(true);
                stream.write_all(b"once").await.unwrap();
                leave(&mut stream).await;
            });
        });
        unreachable!("`leave` exits");
    };
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let output = command.env(ADDRESS, listener.local_addr().unwrap().to_string()).output().unwrap();
    assert_eq!(output.status.code(), Some(42), "{}", String::from_utf8_lossy(&output.stderr));
    read_all(listener.accept().unwrap().0)
}

#[test]
fn exiting_the_process_sends_what_is_queued() {
    assert_eq!(sent_by_a_process_that(async |_| std::process::exit(42)), b"once");
}

#[test]
#[allow(unsafe_code)]
fn a_forked_child_that_exits_does_not_send_its_parents_bytes() {
    let fork_and_exit = async |_: &mut TcpStream| {
        // SAFETY: the only other thread is the harness's, which waits for this one and holds no lock.
        if unsafe { libc::fork() } == 0 {
            // SAFETY: as above. Unlike `process::exit`, this does not care which thread began exiting.
            unsafe { libc::exit(0) };
        }
        let (_, status) =
            rustix::process::wait(rustix::process::WaitOptions::empty()).unwrap().unwrap();
        assert_eq!(status.exit_status(), Some(0));
        std::process::exit(42);
    };
    assert_eq!(sent_by_a_process_that(fork_and_exit), b"once");
}

#[test]
fn a_listener_passes_the_choice_on() {
    run(async {
        let (listener, address) = listen().await;
        for queueing in [true, false] {
            listener.set_queueing(queueing);
            let (_peer, (stream, _)) = (client(address), listener.accept().await?);
            stream.try_write(b"!")?;
            assert_eq!(stream.queued_bytes(), usize::from(queueing));
        }
        Ok(())
    });
}
