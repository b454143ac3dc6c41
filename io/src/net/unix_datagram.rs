//! Unix datagram sockets.

use std::future::poll_fn;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::{self, SocketAddr};
use std::panic::Location;
use std::path::Path;
use std::task::{Context, Poll};

use bytes::BufMut;
use phaseloop_timers::real_sleep;
use tokio::io::ReadBuf;

use super::connect::RETRY_AFTER;
use super::datagram::{append_to, datagram_socket, fill};
use super::socket::{Socket, forward};
use crate::reactor::{Direction, Interest, is_ready_now, making_room, pay_for_a_syscall};
use crate::sys::view;

/// A Unix datagram socket. Closing one that is bound leaves its socket file.
pub struct UnixDatagram {
    socket: Socket,
}

datagram_socket!(UnixDatagram, net::UnixDatagram, SocketAddr);

impl UnixDatagram {
    /// A socket at `path`, which must not exist.
    #[track_caller]
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::from_std(making_room(|| net::UnixDatagram::bind(&path))?)
    }

    /// A socket with no address.
    #[track_caller]
    pub fn unbound() -> io::Result<Self> {
        Self::from_std(making_room(net::UnixDatagram::unbound)?)
    }

    /// Two sockets that are connected to each other.
    #[track_caller]
    pub fn pair() -> io::Result<(Self, Self)> {
        let (left, right) = making_room(net::UnixDatagram::pair)?;
        Ok((Self::from_std(left)?, Self::from_std(right)?))
    }

    /// [`send`](Self::send), to the socket at `path`. It is as safe to cancel.
    pub async fn send_to(&self, bytes: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        loop {
            pay_for_a_syscall().await;
            match self.try_send_to(bytes, &path) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return result,
            }
            // Our being writable says nothing of whether this receiver has room, so in that case
            // waiting to be writable would spin.
            if self.socket.with_fd(|fd| is_ready_now(fd, Direction::Write))? {
                real_sleep(RETRY_AFTER).await;
            } else {
                self.writable().await?;
            }
        }
    }

    /// [`send_to`](Self::send_to) now, or `WouldBlock`.
    pub fn try_send_to(&self, bytes: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.try_now(Direction::Write, |socket| socket.send_to(bytes, &path))
    }

    forward! {
        socket as net::UnixDatagram;
        /// Sets the peer of [`send`](Self::send) and [`recv`](Self::recv).
        fn connect(path: impl AsRef<Path>) -> ();
        /// Shuts down one direction, or both.
        fn shutdown(how: Shutdown) -> ();
    }
}
