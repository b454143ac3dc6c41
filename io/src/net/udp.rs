//! UDP.

use std::future::{poll_fn, ready};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::panic::Location;
use std::task::{Context, Poll};

use bytes::BufMut;
use tokio::io::ReadBuf;

use super::ToSocketAddrs;
use super::datagram::{append_to, datagram_socket, fill};
use super::socket::{Socket, forward};
use crate::reactor::{Direction, Interest, making_room};
use crate::sys::view;

/// A UDP socket. Any number of tasks can send and receive on it at once.
pub struct UdpSocket {
    socket: Socket,
}

datagram_socket!(UdpSocket, std::net::UdpSocket, SocketAddr);

impl UdpSocket {
    /// Binds to the first of the addresses that can be bound.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons the lookup of a host name.
    #[track_caller]
    pub fn bind(address: impl ToSocketAddrs) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        let bind =
            move |address| Self::adopt(site, making_room(|| std::net::UdpSocket::bind(address))?);
        address.target().try_each(site, move |address| ready(bind(address)))
    }

    /// Sets the peer of [`send`](Self::send) and [`recv`](Self::recv). If that peer refuses a
    /// datagram, the next operation says so.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons the lookup of a host name.
    #[track_caller]
    pub fn connect(&self, peer: impl ToSocketAddrs) -> impl Future<Output = io::Result<()>> {
        let connect = |peer| {
            self.socket.with_fd(|fd| view(fd, |socket: &std::net::UdpSocket| socket.connect(peer)))
        };
        peer.target().try_each(Location::caller(), move |peer: SocketAddr| ready(connect(peer)))
    }

    /// [`send`](Self::send), to the first of `peer`'s addresses. It is as safe to cancel.
    #[track_caller]
    pub fn send_to(
        &self,
        bytes: &[u8],
        peer: impl ToSocketAddrs,
    ) -> impl Future<Output = io::Result<usize>> {
        let peer = peer.target().first(Location::caller());
        async move {
            let peer = peer.await?;
            poll_fn(|cx| self.poll_send_to(cx, bytes, peer)).await
        }
    }

    /// [`send_to`](Self::send_to) now, or `WouldBlock`.
    pub fn try_send_to(&self, bytes: &[u8], peer: SocketAddr) -> io::Result<usize> {
        self.try_now(Direction::Write, |socket| socket.send_to(bytes, peer))
    }

    /// [`send_to`](Self::send_to), for a future written by hand.
    pub fn poll_send_to(
        &self,
        cx: &mut Context<'_>,
        bytes: &[u8],
        peer: SocketAddr,
    ) -> Poll<io::Result<usize>> {
        self.poll_io(cx, Direction::Write, |socket| socket.send_to(bytes, peer))
    }

    /// [`recv`](Self::recv), leaving the datagram to be received again. It is as safe to cancel.
    pub async fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.io(Direction::Read, |socket| socket.peek(buf)).await
    }

    /// [`peek`](Self::peek), with the sender's address. It is as safe to cancel.
    pub async fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.io(Direction::Read, |socket| socket.peek_from(buf)).await
    }

    /// Who sent the next datagram, which is left to be received. It is as safe to cancel.
    pub async fn peek_sender(&self) -> io::Result<SocketAddr> {
        poll_fn(|cx| self.poll_peek_sender(cx)).await
    }

    /// [`peek`](Self::peek) now, or `WouldBlock`.
    pub fn try_peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.try_now(Direction::Read, |socket| socket.peek(buf))
    }

    /// [`peek_from`](Self::peek_from) now, or `WouldBlock`.
    pub fn try_peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.try_now(Direction::Read, |socket| socket.peek_from(buf))
    }

    /// [`peek_sender`](Self::peek_sender) now, or `WouldBlock`.
    pub fn try_peek_sender(&self) -> io::Result<SocketAddr> {
        Ok(self.try_peek_from(&mut [0])?.1)
    }

    /// [`peek`](Self::peek), for a future written by hand.
    pub fn poll_peek(&self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.poll_peek_from(cx, buf).map_ok(drop)
    }

    /// [`peek_from`](Self::peek_from), for a future written by hand.
    pub fn poll_peek_from(
        &self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<SocketAddr>> {
        self.poll_io(cx, Direction::Read, |socket| fill(buf, |room| socket.peek_from(room)))
    }

    /// [`peek_sender`](Self::peek_sender), for a future written by hand.
    pub fn poll_peek_sender(&self, cx: &mut Context<'_>) -> Poll<io::Result<SocketAddr>> {
        self.poll_peek_from(cx, &mut ReadBuf::new(&mut [0]))
    }

    /// Joins an IPv4 multicast group, on the interface with this address.
    pub fn join_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.socket.with_fd(|fd| socket2::SockRef::from(&fd).join_multicast_v4(&group, &interface))
    }

    /// Leaves an IPv4 multicast group.
    pub fn leave_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.socket.with_fd(|fd| socket2::SockRef::from(&fd).leave_multicast_v4(&group, &interface))
    }

    forward! {
        socket as std::net::UdpSocket;
        /// Joins an IPv6 multicast group, on the interface with this index.
        fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        /// Leaves an IPv6 multicast group.
        fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        /// Gets `SO_BROADCAST`.
        fn broadcast() -> bool;
        /// Sets `SO_BROADCAST`.
        fn set_broadcast(on: bool) -> ();
        /// Gets `IP_MULTICAST_LOOP`.
        fn multicast_loop_v4() -> bool;
        /// Sets `IP_MULTICAST_LOOP`.
        fn set_multicast_loop_v4(on: bool) -> ();
        /// Gets `IPV6_MULTICAST_LOOP`.
        fn multicast_loop_v6() -> bool;
        /// Sets `IPV6_MULTICAST_LOOP`.
        fn set_multicast_loop_v6(on: bool) -> ();
        /// Gets `IP_MULTICAST_TTL`.
        fn multicast_ttl_v4() -> u32;
        /// Sets `IP_MULTICAST_TTL`.
        fn set_multicast_ttl_v4(ttl: u32) -> ();
        /// Gets `IP_TTL`.
        fn ttl() -> u32;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
    }

    forward! {
        socket as socket2::Socket;
        /// Gets `IP_TOS`.
        fn tos_v4() -> u32;
        /// Sets `IP_TOS`.
        fn set_tos_v4(tos: u32) -> ();
        /// Sets `IP_MULTICAST_IF`: the interface that multicast leaves by.
        fn set_multicast_if_v4(interface: &Ipv4Addr) -> ();
        /// Sets `IPV6_MULTICAST_IF`.
        fn set_multicast_if_v6(interface: u32) -> ();
    }
}
