//! When a write returns, the kernel has the bytes.

use std::io::{ErrorKind, Read, Write};
use std::{net, process, thread};

use phaseloop::net::{TcpStream, UnixStream};
use phaseloop::prelude::*;

use crate::common::*;
use crate::peers::*;

const ADDRESS: &str = "PHASELOOP_TEST_ADDRESS";

/// What arrives from a process that writes a burst and then does `die`.
fn sent_before(die: fn()) -> Vec<u8> {
    let Some(mut command) = rerun() else {
        run(async {
            let mut stream = TcpStream::connect(std::env::var(ADDRESS).unwrap()).await?;
            for byte in b"last" {
                stream.write_u8(*byte).await?;
            }
            die();
            Ok(())
        });
        unreachable!("it has died");
    };
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let output = command.env(ADDRESS, listener.local_addr().unwrap().to_string()).output().unwrap();
    assert!(!output.status.success());
    read_all(listener.accept().unwrap().0)
}

#[test]
fn an_abort_loses_nothing() {
    assert_eq!(sent_before(|| process::abort()), b"last");
}

#[test]
fn an_exit_on_another_thread_loses_nothing() {
    assert_eq!(sent_before(|| drop(thread::spawn(|| process::exit(1)).join())), b"last");
}

#[test]
fn a_thread_that_blocks_on_the_answer_gets_it() {
    run(async {
        let ((mut tcp, tcp_peer), (unix, unix_peer)) =
            (connection(), std::os::unix::net::UnixStream::pair()?);
        let mut unix = UnixStream::from_std(unix)?;
        for piece in [b"a", b"b", b"c"] {
            tcp.write_all(piece).await?;
            unix.write_all(piece).await?;
        }
        assert_eq!(
            (read_all(tcp_peer.take(3)), read_all(unix_peer.take(3))),
            (b"abc".into(), b"abc".into())
        );
        Ok(())
    });
}

#[test]
fn an_error_comes_from_the_write_that_met_it() {
    run(async {
        let (mut stream, peer) = connection();
        vanish(peer);
        stream.readable().await?;
        assert_fails(stream.write(b"!").await, ErrorKind::ConnectionReset);
        assert_fails(stream.close().await, ErrorKind::ConnectionReset);
        Ok(())
    });
}

#[test]
fn a_full_kernel_buffer_makes_the_write_wait_and_nothing_is_queued() {
    run(async {
        let ((mut stream, peer), mut accepted) = (narrow_connection(), 0);
        while !stays_pending(async { accepted += stream.write(&[7; 1000]).await.unwrap() }).await {
            assert_eq!(stream.queued_bytes(), 0);
        }
        let reader = on_thread(move || read_all(peer));
        stream.close().await?;
        assert_eq!(reader.await.len(), accepted);
        Ok(())
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_busy_loop_survives_a_filter_that_kills_on_io_uring() {
    alone(|| {
        seccomp(libc::SYS_io_uring_setup, None, libc::SECCOMP_RET_KILL_PROCESS);
        run(async {
            let mut connections = [(); 8].map(|()| connection());
            for round in 0..1000 {
                for (stream, peer) in &mut connections {
                    stream.set_queueing(round % 2 == 0);
                    peer.write_all(b"?")?;
                    stream.read_u8().await?;
                    stream.write_all(b"!").await?;
                }
            }
            assert_eq!(read_all((&connections[0].1).take(999)), [b'!'; 999]);
            Ok(())
        });
    });
}
