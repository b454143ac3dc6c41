//! `AsyncFd`, in tokio's style and in libuv's.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::thread;

use futures_util::{FutureExt, poll};
use phaseloop::io::{AsyncFd, Interest, Ready};
use phaseloop::time::timeout;
use phaseloop::{Loop, Phase, RunMode, block_on, is_alive, spawn, turn};

use crate::common::{TIME_LIMIT, assert_no_spin, pattern, read_all};
use crate::socket_pair;

fn watched_pair() -> (AsyncFd<UnixStream>, UnixStream) {
    let (ours, peer) = socket_pair();
    (AsyncFd::new(ours).unwrap(), peer)
}

/// Started for reading, with a byte to read.
fn started_and_readable() -> (AsyncFd<UnixStream>, UnixStream) {
    let (fd, mut peer) = watched_pair();
    fd.start(Interest::READABLE).unwrap();
    peer.write_all(b"x").unwrap();
    (fd, peer)
}

#[test]
fn readable_resumes_in_poll_and_lasts_until_an_operation_would_block() {
    block_on(async {
        let (fd, mut peer) = watched_pair();
        let mut readable = pin!(fd.readable());
        assert!(poll!(&mut readable).is_pending());
        peer.write_all(b"x").unwrap();
        let mut guard = readable.await.unwrap();
        assert_eq!((Phase::current(), guard.ready()), (Some(Phase::Poll), Ready::READABLE));

        let read = |fd: &AsyncFd<UnixStream>| fd.get_ref().read(&mut [0; 8]);
        assert_eq!(guard.try_io(read).unwrap().unwrap(), 1);
        assert!(guard.try_io(read).is_err());
        assert!(fd.readable().now_or_never().is_none());
    });
}

#[test]
fn clearing_readiness_too_soon_misses_nothing() {
    block_on(async {
        let (fd, mut peer) = watched_pair();
        peer.write_all(b"x").unwrap();
        fd.readable().await.unwrap().clear_ready();
        let guard = timeout(TIME_LIMIT, fd.readable()).await.unwrap().unwrap();
        assert_eq!(guard.ready(), Ready::READABLE);
    });
}

#[test]
fn async_io_waits_as_often_as_it_must() {
    let sent = pattern(2 << 20);
    let reader = block_on(async {
        let (mut fd, peer) = watched_pair();
        let reader = thread::spawn(|| read_all(peer));
        let mut rest = &sent[..];
        while !rest.is_empty() {
            let written = fd.async_io_mut(Interest::WRITABLE, |socket| socket.write(rest)).await;
            rest = &rest[written.unwrap()..];
        }
        reader
    });
    assert!(reader.join().unwrap() == sent);
}

#[test]
fn it_ticks_in_every_poll_phase_until_it_is_drained() {
    block_on(async {
        let (fd, _peer) = started_and_readable();
        for expected in 1..=3 {
            assert!(fd.tick().await);
            assert_eq!((Phase::current(), turn()), (Some(Phase::Poll), expected));
        }
        fd.get_ref().read_exact(&mut [0]).unwrap();
        let tick = spawn(fd.tick());
        assert_no_spin().await;
        assert!(!tick.is_finished());
    });
}

#[test]
fn start_replaces_the_interest() {
    block_on(async {
        let (fd, _peer) = started_and_readable();
        for interest in
            [Interest::WRITABLE, Interest::READABLE | Interest::WRITABLE, Interest::READABLE]
        {
            fd.start(interest).unwrap();
            assert!(fd.tick().await);
            assert_eq!(fd.last_tick(), interest);
        }
    });
}

#[test]
fn it_is_active_from_start_to_stop_which_forgets_a_tick() {
    let (event_loop, (fd, _peer)) = (Loop::new().unwrap(), started_and_readable());
    assert!(event_loop.run(RunMode::Once) && fd.is_active());
    fd.stop();
    assert!(!is_alive() && !fd.is_active());
    assert_eq!(fd.tick().now_or_never(), None);
}

#[test]
fn neglected_ticks_do_not_spin_the_loop_and_resume_when_asked_for() {
    block_on(async {
        let (fd, _peer) = started_and_readable();
        assert_no_spin().await;
        for _ in 0..3 {
            assert_eq!(timeout(TIME_LIMIT, fd.tick()).await, Ok(true));
        }
    });
}

#[test]
fn a_hang_up_that_nobody_waits_for_any_more_does_not_spin_the_loop() {
    block_on(async {
        let (fd, peer) = watched_pair();
        assert!(fd.readable().now_or_never().is_none());
        drop(peer);
        assert_no_spin().await;
        let read = fd.async_io(Interest::READABLE, |mut socket| socket.read(&mut [0])).await;
        assert_eq!(read.unwrap(), 0);
    });
}

#[test]
fn a_duplicate_that_outlives_the_handle_gives_no_events() {
    block_on(async {
        let (fd, _peer) = started_and_readable();
        let (_duplicate, tick) = (fd.get_ref().try_clone().unwrap(), fd.tick());
        fd.close().await.unwrap();
        assert_no_spin().await;
        assert!(!tick.await);
    });
}

#[test]
fn close_closes_the_descriptor_and_into_inner_does_not() {
    block_on(async {
        let (fd, peer) = watched_pair();
        let mut socket = fd.into_inner();
        socket.write_all(b"still open").unwrap();
        AsyncFd::new(socket).unwrap().close().await.unwrap();
        assert_eq!(read_all(peer), b"still open");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_regular_file_is_refused() {
    block_on(async {
        let error = AsyncFd::new(tempfile::tempfile().unwrap()).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::PermissionDenied);
        assert!(phaseloop::inspect::handles().is_empty());
    });
}

#[test]
fn ticks_that_were_asked_for_before_the_neglect_all_come() {
    block_on(async {
        let (fd, _peer) = started_and_readable();
        let ticks = [fd.tick(), fd.tick(), fd.tick()];
        assert_no_spin().await;
        for tick in ticks {
            assert_eq!(timeout(TIME_LIMIT, tick).await, Ok(true));
        }
    });
}

#[phaseloop::test]
async fn what_cannot_be_watched_is_given_back() {
    let (file, error) = AsyncFd::try_new(tempfile::tempfile().unwrap()).unwrap_err().into_parts();
    assert!(file.metadata().is_ok() && error.raw_os_error() == Some(libc::EPERM));
}
