//! A TCP socket that is neither listening nor connected yet.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::Location;
use std::time::Duration;

use phaseloop_executor::raw::Site;
use socket2::{Domain, Socket, Type};

use super::connect::connect;
use super::{TcpListener, TcpStream};
use crate::socket;
use crate::stream::Origin;

/// A TCP socket to set options on, before it listens or connects.
///
/// It is not a handle yet, so it needs no loop and can go to any thread. `TCP_NODELAY` starts on.
#[derive(Debug)]
pub struct TcpSocket(Socket);

macro_rules! flags {
    ($($option:literal: $get:ident = $inner_get:ident, $set:ident = $inner_set:ident;)*) => {$(
        #[doc = concat!("Gets `", $option, "`.")]
        pub fn $get(&self) -> io::Result<bool> {
            self.0.$inner_get()
        }

        #[doc = concat!("Sets `", $option, "`.")]
        pub fn $set(&self, on: bool) -> io::Result<()> {
            self.0.$inner_set(on)
        }
    )*};
}

impl TcpSocket {
    /// An IPv4 socket.
    pub fn new_v4() -> io::Result<Self> {
        Self::new(Domain::IPV4)
    }

    /// An IPv6 socket.
    pub fn new_v6() -> io::Result<Self> {
        Self::new(Domain::IPV6)
    }

    /// A socket of the same family as `address`.
    pub fn for_address(address: SocketAddr) -> io::Result<Self> {
        Self::new(Domain::for_address(address))
    }

    fn new(domain: Domain) -> io::Result<Self> {
        let socket = socket::open(domain, Type::STREAM)?;
        socket.set_tcp_nodelay(true)?;
        Ok(Self(socket))
    }

    /// Takes over a socket that is not connected yet.
    pub fn from_std_stream(stream: std::net::TcpStream) -> Self {
        // Neither can fail on a TCP socket, and on anything else the next call fails.
        drop((stream.set_nonblocking(true), stream.set_nodelay(true)));
        Self(stream.into())
    }

    flags! {
        "SO_REUSEADDR": reuseaddr = reuse_address, set_reuseaddr = set_reuse_address;
        "SO_REUSEPORT": reuseport = reuse_port, set_reuseport = set_reuse_port;
        "SO_KEEPALIVE": keepalive = keepalive, set_keepalive = set_keepalive;
        "TCP_NODELAY": nodelay = tcp_nodelay, set_nodelay = set_tcp_nodelay;
    }

    /// Gets `SO_LINGER`.
    pub fn linger(&self) -> io::Result<Option<Duration>> {
        self.0.linger()
    }

    /// Sets `SO_LINGER`: see [`TcpStream::set_linger`].
    pub fn set_linger(&self, linger: Option<Duration>) -> io::Result<()> {
        self.0.set_linger(linger)
    }

    /// Gets `SO_SNDBUF`.
    pub fn send_buffer_size(&self) -> io::Result<u32> {
        self.0.send_buffer_size().map(|size| size as u32)
    }

    /// Sets `SO_SNDBUF`.
    pub fn set_send_buffer_size(&self, size: u32) -> io::Result<()> {
        self.0.set_send_buffer_size(size as usize)
    }

    /// Gets `SO_RCVBUF`.
    pub fn recv_buffer_size(&self) -> io::Result<u32> {
        self.0.recv_buffer_size().map(|size| size as u32)
    }

    /// Sets `SO_RCVBUF`.
    pub fn set_recv_buffer_size(&self, size: u32) -> io::Result<()> {
        self.0.set_recv_buffer_size(size as usize)
    }

    /// The address that it is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        super::address::to_ip(self.0.local_addr()?)
    }

    /// Takes the socket's pending error.
    pub fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.0.take_error()
    }

    /// Binds it.
    pub fn bind(&self, address: SocketAddr) -> io::Result<()> {
        self.0.bind(&address.into())
    }

    /// Starts listening. Connections inherit the socket's options.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn listen(self, backlog: u32) -> io::Result<TcpListener> {
        self.listen_from(Location::caller(), backlog)
    }

    #[track_caller]
    pub(super) fn listen_from(self, site: Site, backlog: u32) -> io::Result<TcpListener> {
        // Linux passes `TCP_NODELAY` on to the connections.
        let sets_nodelay = !cfg!(target_os = "linux") && self.nodelay()?;
        let socket = socket::Socket::new(self.0);
        socket.listen(backlog)?;
        Ok(TcpListener::open(site, socket, sets_nodelay))
    }

    /// Connects it.
    ///
    /// # Cancelling
    ///
    /// Dropping the future gives up, and closes the socket.
    #[track_caller]
    pub fn connect(self, peer: SocketAddr) -> impl Future<Output = io::Result<TcpStream>> {
        self.connect_from(Location::caller(), peer)
    }

    pub(super) async fn connect_from(self, site: Site, peer: SocketAddr) -> io::Result<TcpStream> {
        let socket = connect(self.0, peer.into()).await?;
        Ok(TcpStream::open(site, socket, Origin::Connected))
    }
}

impl AsFd for TcpSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for TcpSocket {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
