//! A TCP socket that is neither listening nor connected yet.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::Location;
use std::sync::OnceLock;
use std::time::Duration;

use phaseloop_executor::raw::Site;
use socket2::{Domain, Socket, Type};

use super::connect::connect;
use super::endpoint::options;
use super::{TcpListener, TcpStream};
use crate::socket;
use crate::stream::Origin;

/// A TCP socket to set options on, before it listens or connects.
///
/// It is not a handle yet, so it needs no loop and can go to any thread. `TCP_NODELAY` starts on.
#[derive(Debug)]
pub struct TcpSocket(
    Socket,
    /// Its address in a simulation, of which the kernel is not told.
    OnceLock<SocketAddr>,
);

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
        Ok(Self(socket, OnceLock::new()))
    }

    /// Takes over a socket that is not connected yet.
    pub fn from_std_stream(stream: std::net::TcpStream) -> Self {
        // Neither can fail on a TCP socket, and on anything else the next call fails.
        drop((stream.set_nonblocking(true), stream.set_nodelay(true)));
        Self(stream.into(), OnceLock::new())
    }

    fn with_options<T>(
        &self,
        use_them: impl FnOnce(&socket2::Socket) -> io::Result<T>,
    ) -> io::Result<T> {
        use_them(&self.0)
    }

    options! {
        /// Gets `SO_REUSEADDR`.
        fn reuseaddr() -> bool = reuse_address;
        /// Sets `SO_REUSEADDR`.
        fn set_reuseaddr(on: bool) -> () = set_reuse_address;
        /// Gets `SO_REUSEPORT`.
        fn reuseport() -> bool = reuse_port;
        /// Sets `SO_REUSEPORT`.
        fn set_reuseport(on: bool) -> () = set_reuse_port;
        /// Gets `SO_KEEPALIVE`.
        fn keepalive() -> bool = keepalive;
        /// Sets `SO_KEEPALIVE`.
        fn set_keepalive(on: bool) -> () = set_keepalive;
        /// Gets `TCP_NODELAY`.
        fn nodelay() -> bool = tcp_nodelay;
        /// Sets `TCP_NODELAY`.
        fn set_nodelay(on: bool) -> () = set_tcp_nodelay;
        /// Gets `SO_LINGER`.
        fn linger() -> Option<Duration> = linger;
        /// Sets `SO_LINGER`: see [`TcpStream::set_linger`].
        fn set_linger(linger: Option<Duration>) -> () = set_linger;
        /// Gets `IP_TOS`.
        fn tos_v4() -> u32 = tos_v4;
        /// Sets `IP_TOS`.
        fn set_tos_v4(tos: u32) -> () = set_tos_v4;
        /// Gets `IPV6_TCLASS`.
        fn tclass_v6() -> u32 = tclass_v6;
        /// Sets `IPV6_TCLASS`.
        fn set_tclass_v6(class: u32) -> () = set_tclass_v6;
        /// Gets `SO_BINDTODEVICE`.
        #[cfg(target_os = "linux")]
        fn device() -> Option<Vec<u8>> = device;
        /// Sets `SO_BINDTODEVICE`.
        #[cfg(target_os = "linux")]
        fn bind_device(interface: Option<&[u8]>) -> () = bind_device;
    }

    /// [`set_linger`](Self::set_linger) to zero.
    pub fn set_zero_linger(&self) -> io::Result<()> {
        self.set_linger(Some(Duration::ZERO))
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
        self.1.get().map_or_else(|| super::address::to_ip(self.0.local_addr()?), |it| Ok(*it))
    }

    /// Takes the socket's pending error.
    pub fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.0.take_error()
    }

    /// Binds it.
    pub fn bind(&self, address: SocketAddr) -> io::Result<()> {
        #[cfg(feature = "sim")]
        if crate::sim::is_running() {
            let chosen = crate::sim::choose_address(&self.0, address)?;
            return self.1.set(chosen).map_err(|_| rustix::io::Errno::INVAL.into());
        }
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
        let socket = self.into_socket()?;
        socket.listen(backlog)?;
        Ok(TcpListener::open(site, socket, sets_nodelay))
    }

    fn into_socket(self) -> io::Result<socket::Socket> {
        socket::Socket::ip(self.0, self.1.into_inner())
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
        let socket = connect(|| self.into_socket(), peer.into()).await?;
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
