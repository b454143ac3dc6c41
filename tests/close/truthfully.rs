//! A failure never looks like success to the peer, and input is discarded only to protect a reply.

use std::future::pending;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net as unix;
use std::process::Command;
use std::time::Duration;
use std::{net, thread};

use phaseloop::net::{TcpSocket, TcpStream, UnixListener};
use phaseloop::prelude::*;
use phaseloop::{Loop, Phase, Server, TaskGroup, spawn};

use crate::common::*;
use crate::peers::*;

#[test]
fn an_upload_that_is_given_up_unanswered_fails() {
    // The smaller fits in the stream's own buffer, and so leaves nothing unread in the kernel.
    for (panics, size) in [(true, 64 * MIB), (false, 64 * MIB), (false, 8 << 10)] {
        run_on(Log::default().hooked(), async {
            let (listener, address) = listen().await;
            let _server = Server::start(listener, async move |mut stream: TcpStream, _| {
                stream.fill_buf().await?;
                stream.consume(1);
                assert!(!panics, "asked to panic");
                Err(io::Error::other("no room"))
            });
            let upload = on_thread(move || {
                let mut peer = client(address);
                peer.write_all(&vec![0; size]).and_then(|()| peer.read(&mut [0]))
            });
            let kind = upload.await.unwrap_err().kind();
            assert!(matches!(kind, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{kind}");
            Ok(())
        });
    }
}

/// What the peer gets of a reply whose task is ended by `fail`, ahead of the reset.
async fn half_a_reply<F: Future + 'static>(fail: impl FnOnce(TcpStream) -> F) -> Vec<u8> {
    let (stream, mut peer) = narrow_connection();
    peer.write_all(b"unread").unwrap();
    stream.try_write(&backlog()).unwrap();
    let reader = on_thread(move || read_until_reset(peer));
    assert!(spawn(fail(stream)).await.is_err());
    reader.await
}

#[test]
fn a_panic_delivers_what_was_written_and_then_resets() {
    run(async {
        assert!(half_a_reply(async |_stream| panic!("whole")).await == backlog());
        let in_halves = async |stream: TcpStream| {
            let (mut reader, _writer) = stream.into_split();
            spawn(async move { reader.read_to_end(&mut Vec::new()).await });
            panic!("the writing half");
        };
        assert!(half_a_reply(in_halves).await == backlog());
        Ok(())
    });
}

#[test]
fn a_panic_after_the_end_was_asked_for_changes_nothing() {
    run(async {
        let (mut stream, peer) = connection();
        let task = spawn(async move {
            stream.write_all(b"whole").await.unwrap();
            stream.end();
            panic!("afterwards");
        });
        assert!(task.await.is_err());
        assert_eq!(on_thread(move || read_all(peer)).await, b"whole");
        Ok(())
    });
}

#[test]
fn a_deadline_resets_a_reply_that_is_half_written_whole_or_in_halves() {
    for split in [false, true] {
        run(async {
            let ((mut stream, peer), group) = (connection(), TaskGroup::new());
            stream.write_all(b"ha").await.and(stream.write_all(b"lf").await)?;
            group.spawn(async move {
                let _held = if split { Ok(stream.into_split()) } else { Err(stream) };
                pending::<()>().await;
            });
            assert_fails(group.close().within(ms(1)).await, ErrorKind::TimedOut);
            assert_eq!(read_until_reset(peer), b"half");
            Ok(())
        });
    }
}

#[test]
fn an_abandoned_download_ends_at_once() {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let feed = thread::spawn(move || {
        let (mut peer, _) = listener.accept().unwrap();
        while peer.write_all(&[0; 64 << 10]).is_ok() {}
    });
    run_on(Loop::builder().linger_quiet(NEVER).linger_limit(NEVER), async {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(b"GET").await?;
        stream.read_exact(&mut [0; 1000]).await?;
        stream.close().await
    });
    feed.join().unwrap();
}

#[test]
fn an_abandoned_download_first_delivers_its_request() {
    run(async {
        let listener = net::TcpListener::bind("127.0.0.1:0")?;
        let socket = TcpSocket::new_v4()?;
        socket.set_send_buffer_size(16 << 10)?;
        let mut stream = socket.connect(listener.local_addr()?).await?;
        let (mut peer, _) = listener.accept()?;
        stream.try_write(&backlog())?;
        peer.write_all(b"read, unread")?;
        stream.read_exact(&mut [0; 4]).await?;
        let closing = stream.close();
        assert!(on_thread(move || read_until_reset(peer)).await == backlog());
        closing.await
    });
}

#[test]
fn a_child_serves_on_a_duplicate_of_a_stream_that_is_dropped() {
    for greeting in ["", "hello "] {
        run(async {
            let (listener, address) = listen().await;
            let (mut peer, (mut stream, _)) = (client(address), listener.accept().await?);
            peer.write_all(b"early ")?;
            stream.write_all(greeting.as_bytes()).await?;
            let copy = || stream.as_fd().try_clone_to_owned();
            rustix::io::ioctl_fionbio(copy()?, false)?;
            let (input, output, closed) = (copy()?, copy()?, stream.closed());
            drop(stream);
            closed.await?;
            let mut child = Command::new("cat").stdin(input).stdout(output).spawn()?;
            peer.write_all(b"late").and_then(|()| peer.shutdown(net::Shutdown::Write))?;
            assert_eq!(read_all(peer), format!("{greeting}early late").as_bytes());
            assert!(child.wait()?.success());
            Ok(())
        });
    }
}

#[test]
fn a_deadline_leaves_a_duplicate_its_input() {
    run(async {
        let (stream, mut peer) = narrow_connection();
        stream.try_write(b"reply")?;
        let mut duplicate = net::TcpStream::from(stream.as_fd().try_clone_to_owned()?);
        while duplicate.write(&[0; 4096]).is_ok() {}
        peer.write_all(b"input")?;
        assert!(becomes_readable(&duplicate, TIME_LIMIT));

        let group = TaskGroup::new();
        group.spawn(async { drop(stream) }).await?;
        assert_fails(group.close().within(ms(20)).await, ErrorKind::TimedOut);
        let mut input = [0; 5];
        duplicate.read_exact(&mut input)?;
        assert_eq!(&input, b"input");
        Ok(())
    });
}

#[test]
fn a_unix_listeners_file_stays_for_as_long_as_a_duplicate_listens() {
    // Another test's child could hold a duplicate too.
    alone(|| {
        run(async {
            let folder = tempfile::tempdir()?;
            let [kept, unused] = ["kept", "unused"].map(|name| folder.path().join(name));
            let listener = UnixListener::bind(&kept)?;
            let successor = unix::UnixListener::from(listener.as_fd().try_clone_to_owned()?);
            listener.close().await?;
            assert_fails(successor.accept(), ErrorKind::WouldBlock);
            unix::UnixStream::connect(&kept).and_then(|_| successor.accept())?;

            let listener = UnixListener::bind(&unused)?;
            _ = listener.as_fd();
            listener.close().await?;
            assert!(!unused.exists());
            Ok(())
        });
    });
}

#[test]
fn a_reader_whose_window_opens_less_often_than_the_stall_limit_gets_everything() {
    const STALL: Duration = Duration::from_millis(600);
    for queueing in [false, true] {
        run_on(Loop::builder().stall_limit(STALL), async {
            let (mut stream, mut peer) = connection();
            let reply = pattern(if queueing { 8 * MIB } else { MIB });
            let reader = on_thread(move || {
                let mut start = vec![0; 128 << 10];
                for chunk in start.chunks_mut(16 << 10) {
                    thread::sleep(STALL / 5);
                    peer.read_exact(chunk).unwrap();
                }
                [start, read_all(peer)].concat()
            });
            if queueing {
                _ = stream.try_write(&reply)?
            } else {
                stream.write_all(&reply).await?
            }
            stream.close().await?;
            assert!(reader.await == reply);
            Ok(())
        });
    }
}

#[test]
fn eviction_takes_what_has_nothing_at_stake_first_and_admits_to_the_rest() {
    alone(|| {
        run_on(Loop::builder().linger_quiet(NEVER), async {
            let (listener, address) = listen().await;
            let (mut at_stake, _slow) = connection();
            at_stake.write_all(&pattern(MIB)).await?;
            let at_stake = at_stake.close();
            let mut idle = Vec::new();
            for _ in 0..20 {
                let (mut stream, mut peer) = connection();
                stream.write_all(b"!").await?;
                peer.read_exact(&mut [0]).and_then(|()| peer.write_all(b"?"))?;
                stream.readable().await?;
                idle.push((stream.close(), peer));
            }
            let _waiting: Vec<_> = (0..21).map(|_| client(address)).collect();
            Phase::Check.next().await;

            let (_hoard, mut accepted) = (hoard_descriptors(), Vec::new());
            for (closing, _) in &mut idle {
                accepted.push(listener.accept().await?);
                closing.await?;
            }
            accepted.push(listener.accept().await?);
            assert_fails(at_stake.await, ErrorKind::ConnectionAborted);
            Ok(())
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_kernel_that_cannot_say_what_is_acknowledged_is_taken_to_have_sent_nothing() {
    alone(|| {
        let refusal = libc::SECCOMP_RET_ERRNO | libc::ENOTTY as u32;
        seccomp(libc::SYS_ioctl, Some(libc::TIOCOUTQ as u32), refusal);
        run(async {
            let (mut stream, mut peer) = connection();
            stream.write_all(&pattern(MIB)).await?;
            let mut closing = stream.close();
            assert!(stays_pending(&mut closing).await);
            peer.write_all(b"?")?;
            assert!(on_thread(move || read_all(peer)).await == pattern(MIB));
            closing.await
        });
    });
}

#[test]
fn a_linger_time_does_not_block_the_loop() {
    run_on(Loop::builder().stall_limit(ms(10)), async {
        let (mut stream, peer) = connection();
        stream.set_linger(Some(NEVER))?;
        stream.write_all(&pattern(MIB)).await?;
        stream.close().await?;
        assert!(read_all(peer) == pattern(MIB));
        Ok(())
    });
}
