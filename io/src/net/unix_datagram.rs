//! Unix datagram sockets.

use std::future::poll_fn;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::{self, SocketAddr};
use std::panic::Location;
use std::path::Path;
use std::task::{Context, Poll};

use bytes::BufMut;
use socket2::{Domain, Type};
use tokio::io::ReadBuf;

use super::address::{from_path, to_unix};
use super::datagram::datagram_socket;
use super::endpoint::EndpointHandle;
use crate::eviction::making_room;
use crate::reactor::Interest;
use crate::socket::{self, Socket};
use crate::sys::append;

/// A Unix datagram socket. Closing one that is bound leaves its socket file.
pub struct UnixDatagram {
    endpoint: EndpointHandle,
}

datagram_socket!(UnixDatagram, net::UnixDatagram, to_unix => SocketAddr);

impl UnixDatagram {
    /// A socket at `path`, which must not exist.
    #[track_caller]
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        let unbound = Self::unbound()?;
        unbound.endpoint.socket()?.bind(&from_path(path.as_ref())?)?;
        Ok(unbound)
    }

    /// A socket with no address.
    #[track_caller]
    pub fn unbound() -> io::Result<Self> {
        Ok(Self::open(Location::caller(), Socket::new(socket::open(Domain::UNIX, Type::DGRAM)?)))
    }

    /// Two sockets that are connected to each other.
    #[track_caller]
    pub fn pair() -> io::Result<(Self, Self)> {
        let (left, right) = making_room(net::UnixDatagram::pair)?;
        Ok((Self::from_std(left)?, Self::from_std(right)?))
    }

    /// [`send`](Self::send), to the socket at `path`. It is as safe to cancel.
    pub async fn send_to(&self, bytes: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        let peer = from_path(path.as_ref())?;
        poll_fn(|cx| self.endpoint.poll_send(cx, bytes, Some(&peer))).await
    }

    /// [`send_to`](Self::send_to), for a future written by hand.
    pub fn poll_send_to(
        &self,
        cx: &mut Context<'_>,
        bytes: &[u8],
        path: impl AsRef<Path>,
    ) -> Poll<io::Result<usize>> {
        self.endpoint.poll_send(cx, bytes, Some(&from_path(path.as_ref())?))
    }

    /// [`send_to`](Self::send_to) now, or `WouldBlock`.
    pub fn try_send_to(&self, bytes: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.endpoint.try_send(bytes, Some(&from_path(path.as_ref())?))
    }

    /// Sets the peer of [`send`](Self::send) and [`recv`](Self::recv).
    pub fn connect(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.endpoint.socket()?.connect(&from_path(path.as_ref())?)
    }

    /// Shuts down one direction, or both.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.endpoint.socket()?.shutdown(how)
    }
}
