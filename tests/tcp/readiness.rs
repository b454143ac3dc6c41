//! No descriptor spins the loop, and no single address or error stops a connection.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{self, Shutdown};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net as unix;

use phaseloop::io::{AsyncFd, Interest, Ready};
use phaseloop::net::{TcpStream, UnixDatagram};
use phaseloop::prelude::*;
use phaseloop::{Server, spawn};
use socket2::{Domain, SockRef, Socket, Type};

use crate::common::*;
use crate::common::{assert_no_spin, until};
use crate::peers::*;

#[test]
fn an_urgent_byte_does_not_spin_a_peek() {
    run(async {
        let (stream, mut peer) = connection();
        SockRef::from(&peer).send_out_of_band(b"!")?;
        let peeking = spawn(async move { stream.peek(&mut [0; 8]).await });
        assert_no_spin().await;
        peer.write_all(b"ab")?;
        assert_eq!(peeking.await??, 2);
        Ok(())
    });
}

#[test]
fn a_write_of_ones_own_that_waits_for_writable_does_not_spin() {
    run(async {
        let (stream, peer) = narrow_connection();
        let writing = spawn(async move {
            let mut left = MIB;
            while left > 0 {
                stream.writable().await?;
                let send = || SockRef::from(&stream).send(&vec![0; left]);
                match stream.try_io(Interest::WRITABLE, send) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    sent => left -= sent?,
                }
            }
            stream.close().await
        });
        assert_no_spin().await;
        assert_eq!(on_thread(|| read_all(peer)).await.len(), MIB);
        writing.await?
    });
}

#[test]
fn a_datagram_socket_that_is_shut_down_does_not_spin() {
    run(async {
        let ((ours, _peer), (foreign, _its_peer)) =
            (UnixDatagram::pair()?, unix::UnixDatagram::pair()?);
        ours.shutdown(Shutdown::Read).and(foreign.shutdown(Shutdown::Read))?;
        foreign.set_nonblocking(true)?;
        let foreign = AsyncFd::new(foreign)?;
        spawn(async move { ours.recv(&mut [0]).await });
        spawn(async move { foreign.async_io(Interest::READABLE, |it| it.recv(&mut [0])).await });
        assert_no_spin().await;
        Ok(())
    });
}

#[test]
fn a_datagram_socket_is_writable_for_as_long_as_it_has_room() {
    run(async {
        let (ours, _peer) = UnixDatagram::pair()?;
        while ours.try_send(b"!").is_ok() {
            assert!(
                poll_once(ours.writable()).await.is_ready()
                    || !stays_pending(ours.writable()).await
            );
        }
        assert!(stays_pending(ours.writable()).await);
        Ok(())
    });
}

#[test]
fn a_silent_address_does_not_keep_the_next_waiting() {
    run(async {
        // A full backlog drops each SYN.
        let silent = Socket::new(Domain::IPV4, Type::STREAM, None)?;
        silent
            .bind(&net::SocketAddr::from(([127, 0, 0, 1], 0)).into())
            .and_then(|()| silent.listen(0))?;
        let silent_address = silent.local_addr()?.as_socket().unwrap();
        let _filler = client(silent_address);
        let (_listener, address) = listen().await;
        let stream = TcpStream::connect(&[silent_address, address][..]).await?;
        assert_eq!(stream.peer_addr()?, address);
        Ok(())
    });
}

#[cfg(target_os = "linux")]
mod accept_errors {
    use std::cell::Cell;

    use super::*;

    thread_local!(static NEXT_ERROR: Cell<i32> = const { Cell::new(0) });

    /// Stands in for libc's, so that a test can make it fail once.
    #[allow(unsafe_code)]
    #[unsafe(no_mangle)]
    unsafe extern "C" fn accept4(fd: i32, address: usize, length: usize, flags: i32) -> i32 {
        // SAFETY: the arguments are the caller's, and `errno` is this thread's.
        unsafe {
            match NEXT_ERROR.take() {
                0 => libc::syscall(libc::SYS_accept4, fd, address, length, flags) as i32,
                code => (*libc::__errno_location() = code, -1).1,
            }
        }
    }

    #[test]
    fn a_server_retries_after_an_error_of_one_connection() {
        run(async {
            let (listener, address) = listen().await;
            let server = Server::start(listener, async |mut it: TcpStream, _| it.write_u8(7).await);
            for code in [libc::ENOPROTOOPT, libc::ENONET, libc::EOPNOTSUPP, libc::EPERM] {
                NEXT_ERROR.set(code);
                assert_eq!(TcpStream::connect(address).await?.read_u8().await?, 7);
                assert_eq!(NEXT_ERROR.get(), 0);
            }
            server.close().await
        });
    }

    #[test]
    fn after_a_fatal_error_it_frees_the_port_and_says_so() {
        // Another test's child could hold a copy of the listener, or another test take its port.
        alone(|| {
            let log = Log::default();
            run_on(log.hooked(), async {
                let (listener, address) = listen().await;
                let server = Server::start(listener, async |_: TcpStream, _| Ok(()));
                NEXT_ERROR.set(libc::EINVAL);
                let _first = client(address);
                until(|| !server.is_active()).await;
                assert_fails(try_client(address), ErrorKind::ConnectionRefused);
                assert_fails(server.close().await, ErrorKind::InvalidInput);
                Ok(())
            });
            assert!(matches!(&log.take()[..], [report] if report.contains("stopped listening")));
        });
    }
}

#[test]
fn an_async_fd_neither_keeps_nor_disturbs_a_descriptor_that_it_does_not_own() {
    alone(|| {
        run(async {
            let (mut reader, writer) = io::pipe()?;
            let watch = AsyncFd::new(writer.as_raw_fd())?;
            watch.start(Interest::READABLE)?;
            drop(writer);
            assert_eq!(reader.read(&mut [0])?, 0);

            // One of these has the same number.
            let (mut left, mut right) = phaseloop::net::UnixStream::pair()?;
            assert!(
                [left.as_fd(), right.as_fd()].iter().any(|it| it.as_raw_fd() == *watch.get_ref())
            );
            assert!(stays_pending(left.readable()).await && stays_pending(right.readable()).await);
            watch.close().await?;
            tokio::try_join!(left.write_u8(1), right.write_u8(2))?;
            assert_eq!((left.read_u8().await?, right.read_u8().await?), (2, 1));
            Ok(())
        });
    });
}

#[test]
fn a_guard_forgets_what_it_has_cleared() {
    run(async {
        let (ours, mut peer) = unix::UnixStream::pair()?;
        peer.write_all(b"!")?;
        let watch = AsyncFd::new(ours)?;
        let mut guard = watch.ready(Interest::READABLE | Interest::WRITABLE).await?;
        guard.clear_ready_matching(Ready::READABLE);
        assert_eq!(guard.ready(), Ready::WRITABLE);
        Ok(())
    });
}

#[cfg(target_os = "linux")]
#[test]
#[allow(unsafe_code)]
fn a_peer_in_another_pid_namespace_has_a_user_and_no_pid() {
    use std::os::unix::process::CommandExt;
    let Some(mut command) = rerun() else {
        return run(async {
            let stream = unix::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
            let peer = phaseloop::net::UnixStream::from_std(stream)?.peer_cred()?;
            assert_eq!((peer.uid(), peer.pid()), (rustix::process::getuid().as_raw(), None));
            Ok(())
        });
    };
    let (ours, _peer) = unix::UnixStream::pair().unwrap();
    // SAFETY: the calls are async-signal-safe. Only a child of the caller enters the new namespace.
    unsafe {
        command.stdin(std::os::fd::OwnedFd::from(ours)).pre_exec(|| {
            let mut status = 0;
            if libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWPID) != 0 {
                return Err(io::Error::last_os_error());
            }
            if libc::fork() != 0 {
                libc::wait(&raw mut status);
                libc::_exit((status != 0).into());
            }
            Ok(())
        })
    };
    match command.output() {
        Ok(output) => assert!(output.status.success(), "{output:?}"),
        Err(error) => eprintln!("skipped: this system allows no new namespace: {error}"),
    }
}
