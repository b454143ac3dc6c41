//! A listening TCP socket.

use std::io;
use std::net::SocketAddr;
use std::panic::Location;
use std::task::{Context, Poll};

use phaseloop_executor::raw::Site;

use super::accept::BACKLOG;
use super::address::to_ip;
use super::endpoint::{EndpointHandle, options};
use super::listener::listener;
use super::{TcpSocket, TcpStream, ToSocketAddrs};
use crate::socket::Socket;
use crate::stream::Protocol;

/// A listening TCP socket, and a `Stream` of its connections. It is active while it is open.
pub struct TcpListener {
    pub(super) endpoint: EndpointHandle,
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
        address.target().try_each(site, move |address| {
            let socket = TcpSocket::for_address(address)?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen_from(site, BACKLOG)
        })
    }

    /// Takes over a listener, and makes it non-blocking.
    #[track_caller]
    pub fn from_std(listener: std::net::TcpListener) -> io::Result<Self> {
        let socket = Socket::adopt(listener)?;
        let passes_it_on = cfg!(target_os = "linux")
            && socket.with_options(socket2::Socket::tcp_nodelay).unwrap_or(false);
        Ok(Self::open(Location::caller(), socket, !passes_it_on))
    }

    #[track_caller]
    pub(super) fn open(site: Site, socket: Socket, sets_nodelay: bool) -> Self {
        let endpoint = EndpointHandle::listener("TcpListener", site, socket);
        endpoint.handle.local().accepting.sets_nodelay.set(sets_nodelay);
        Self { endpoint }
    }

    fn with_options<T>(
        &self,
        use_them: impl FnOnce(&socket2::Socket) -> io::Result<T>,
    ) -> io::Result<T> {
        self.endpoint.socket()?.with_options(use_them)
    }

    options! {
        /// Gets `IP_TTL`.
        fn ttl() -> u32 = ttl_v4;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> () = set_ttl_v4;
    }
}

listener! {
    /// Closes the socket, which frees the port at once.
    TcpListener, std::net::TcpListener, TcpStream, Protocol::Tcp, to_ip => SocketAddr
}
