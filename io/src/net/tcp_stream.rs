//! A TCP connection.

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::panic::Location;
use std::time::Duration;

use phaseloop_executor::raw::Site;

use super::socket::forward;
use super::stream_methods::socket_stream;
use super::{TcpSocket, ToSocketAddrs};
use crate::stream::{StreamEnd, Transport};

/// A TCP connection.
///
/// Writes are queued and sent when the current pass ends, or on `flush`. Past 64 KiB they wait for
/// the peer. `TCP_NODELAY` is on, since the merging is done here. `&TcpStream` can write too, and
/// `shutdown` is a half-close, as [`end`](Self::end) is.
///
/// # Cancelling
///
/// A read that is dropped has taken nothing, and a write that is dropped has accepted nothing.
pub struct TcpStream {
    end: StreamEnd,
}

impl TcpStream {
    /// Connects to the first of the addresses that answers.
    ///
    /// # Cancelling
    ///
    /// Dropping the future gives up, and closes the socket.
    #[track_caller]
    pub fn connect(address: impl ToSocketAddrs) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        address.target().try_each(site, move |peer| async move {
            TcpSocket::for_address(peer)?.connect_from(site, peer).await
        })
    }

    /// Takes over a connection, makes it non-blocking and turns `TCP_NODELAY` on.
    #[track_caller]
    pub fn from_std(stream: std::net::TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self {
            end: StreamEnd::adopt("TcpStream", Location::caller(), stream.into(), Transport::Tcp)?,
        })
    }

    pub(super) fn open(site: Site, fd: OwnedFd) -> Self {
        Self { end: StreamEnd::open("TcpStream", site, Ok(fd), Transport::Tcp) }
    }

    /// Sets `SO_LINGER`. With zero, the close resets the peer, as [`reset`](Self::reset) does. Any
    /// other time can make close(2) block the loop, and the close lingers without it.
    pub fn set_linger(&self, linger: Option<Duration>) -> io::Result<()> {
        self.end.expose(|fd| socket2::SockRef::from(&fd).set_linger(linger))
    }

    /// [`set_linger`](Self::set_linger) to zero.
    pub fn set_zero_linger(&self) -> io::Result<()> {
        self.set_linger(Some(Duration::ZERO))
    }

    forward! {
        end as std::net::TcpStream;
        /// Gets `TCP_NODELAY`.
        fn nodelay() -> bool;
        /// Sets `TCP_NODELAY`.
        fn set_nodelay(on: bool) -> ();
        /// Gets `IP_TTL`.
        fn ttl() -> u32;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
    }

    forward! {
        end as socket2::Socket;
        /// Gets `SO_LINGER`.
        fn linger() -> Option<Duration>;
        /// Gets `SO_KEEPALIVE`.
        fn keepalive() -> bool;
        /// Sets `SO_KEEPALIVE`.
        fn set_keepalive(on: bool) -> ();
    }
}

socket_stream!(TcpStream, std::net::TcpStream, SocketAddr);
