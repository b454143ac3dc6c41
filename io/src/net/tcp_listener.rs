//! A listening TCP socket.

use std::future::{poll_fn, ready};
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::panic::Location;
use std::task::{Context, Poll};

use phaseloop_executor::raw::Site;

use super::accept::BACKLOG;
use super::listener::listener;
use super::socket::{Socket, forward};
use super::{TcpSocket, TcpStream, ToSocketAddrs};

/// A listening TCP socket, and a `Stream` of its connections. It is active while it is open.
pub struct TcpListener {
    socket: Socket,
}

impl TcpListener {
    /// Listens on the first of the addresses that can be bound, with `SO_REUSEADDR`.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons the lookup of a host name.
    #[track_caller]
    pub fn bind(address: impl ToSocketAddrs) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        let listen = move |address| {
            let socket = TcpSocket::for_address(address)?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen_from(site, BACKLOG)
        };
        address.target().try_each(site, move |address| ready(listen(address)))
    }

    /// Takes over a listener, and makes it non-blocking.
    #[track_caller]
    pub fn from_std(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self::open(Location::caller(), true, listener.into()))
    }

    #[track_caller]
    pub(super) fn open(site: Site, sets_nodelay: bool, fd: OwnedFd) -> Self {
        let socket = Socket::listener("TcpListener", site, fd);
        socket.handle.local().accepting.sets_nodelay.set(sets_nodelay);
        Self { socket }
    }

    fn poll_accept_from(
        &self,
        cx: &Context<'_>,
        site: Site,
    ) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        let (socket, peer) = std::task::ready!(self.socket.handle.get()?.poll_accept(cx))?;
        let peer = peer
            .as_socket()
            .ok_or_else(|| io::Error::other("this listener is not a TCP socket"))?;
        Poll::Ready(Ok((TcpStream::open(site, socket.into()), peer)))
    }

    forward! {
        socket as std::net::TcpListener;
        /// Gets `IP_TTL`.
        fn ttl() -> u32;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
    }
}

listener! {
    /// Closes the socket, which frees the port at once.
    TcpListener, std::net::TcpListener, TcpStream, SocketAddr
}
