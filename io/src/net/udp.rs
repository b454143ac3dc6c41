//! UDP.

use std::future::poll_fn;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::panic::Location;
use std::task::{Context, Poll};

use bytes::BufMut;
use socket2::{Domain, Type};
use tokio::io::ReadBuf;

use super::address::to_ip;
use super::datagram::datagram_socket;
use super::endpoint::{EndpointHandle, options};
use super::{Datagram, RecvBatch, ToSocketAddrs};
use crate::reactor::Interest;
use crate::socket::{self, Socket};
use crate::sys::append;

/// A UDP socket. Any number of tasks can send and receive on it at once.
pub struct UdpSocket {
    endpoint: EndpointHandle,
}

datagram_socket!(UdpSocket, std::net::UdpSocket, to_ip => SocketAddr);

impl UdpSocket {
    /// Binds to the first of the addresses that can be bound.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons the lookup of a host name.
    #[track_caller]
    pub fn bind(address: impl ToSocketAddrs) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        address.target().try_each(site, move |address| {
            let socket =
                Socket::ip(socket::open(Domain::for_address(address), Type::DGRAM)?, None)?;
            socket.bind(&address.into())?;
            Ok(Self::open(site, socket))
        })
    }

    /// Sets the peer of [`send`](Self::send) and [`recv`](Self::recv). If that peer refuses a
    /// datagram, the next operation says so.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons the lookup of a host name.
    #[track_caller]
    pub fn connect(&self, peer: impl ToSocketAddrs) -> impl Future<Output = io::Result<()>> {
        let connect = |peer: SocketAddr| self.endpoint.socket()?.connect(&peer.into());
        peer.target().try_each(Location::caller(), connect)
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
        self.endpoint.try_send(bytes, Some(&peer.into()))
    }

    /// [`send_to`](Self::send_to), for a future written by hand.
    pub fn poll_send_to(
        &self,
        cx: &mut Context<'_>,
        bytes: &[u8],
        peer: SocketAddr,
    ) -> Poll<io::Result<usize>> {
        self.endpoint.poll_send(cx, bytes, Some(&peer.into()))
    }

    /// Sends the first of `datagrams` and as many more as it can, and gives how many. An error is that of
    /// the first, so call it again with the rest until none is left.
    ///
    /// On Linux this is one system call, and a run of one size to one peer is one trip through the
    /// kernel's stack too.
    ///
    /// # Cancelling
    ///
    /// If the future is dropped, nothing has been sent.
    pub async fn send_batch(&self, datagrams: &[Datagram<'_>]) -> io::Result<usize> {
        poll_fn(|cx| self.endpoint.poll_until_sent(cx, || self.try_send_batch(datagrams))).await
    }

    /// [`send_batch`](Self::send_batch) now, or `WouldBlock`.
    pub fn try_send_batch(&self, datagrams: &[Datagram<'_>]) -> io::Result<usize> {
        self.endpoint.try_send_by(None, |batching, socket| batching.send(socket, datagrams))
    }

    /// Waits for a datagram, receives it and whichever others there is room for in `batch`, and gives how
    /// many. An error comes by itself, in its place among them.
    ///
    /// # Cancelling
    ///
    /// If the future is dropped, nothing has been received.
    pub async fn recv_batch(&self, batch: &mut RecvBatch) -> io::Result<usize> {
        poll_fn(|cx| {
            self.endpoint.poll_recv_by(cx, |batching, socket| batching.recv(socket, batch))
        })
        .await
    }

    /// [`recv`](Self::recv), leaving the datagram to be received again. It is as safe to cancel.
    pub async fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        Ok(self.peek_from(buf).await?.0)
    }

    /// [`peek`](Self::peek), with the sender's address. It is as safe to cancel.
    pub async fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let mut buf = ReadBuf::new(buf);
        let sender = poll_fn(|cx| self.poll_peek_from(cx, &mut buf)).await?;
        Ok((buf.filled().len(), sender))
    }

    /// Who sent the next datagram, which is left to be received. It is as safe to cancel.
    pub async fn peek_sender(&self) -> io::Result<SocketAddr> {
        poll_fn(|cx| self.poll_peek_sender(cx)).await
    }

    /// [`peek`](Self::peek) now, or `WouldBlock`.
    pub fn try_peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        Ok(self.try_peek_from(buf)?.0)
    }

    /// [`peek_from`](Self::peek_from) now, or `WouldBlock`.
    pub fn try_peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (count, sender) = self.endpoint.try_recv_from(&mut ReadBuf::new(buf), true)?;
        Ok((count, to_ip(sender)?))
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
        self.endpoint.poll_recv_from(cx, buf, true)?.map(|(_, sender)| to_ip(sender))
    }

    /// [`peek_sender`](Self::peek_sender), for a future written by hand.
    pub fn poll_peek_sender(&self, cx: &mut Context<'_>) -> Poll<io::Result<SocketAddr>> {
        self.poll_peek_from(cx, &mut ReadBuf::new(&mut [0]))
    }

    /// Joins an IPv4 multicast group, on the interface with this address.
    pub fn join_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.with_options(|it| it.join_multicast_v4(&group, &interface))
    }

    /// Leaves an IPv4 multicast group.
    pub fn leave_multicast_v4(&self, group: Ipv4Addr, interface: Ipv4Addr) -> io::Result<()> {
        self.with_options(|it| it.leave_multicast_v4(&group, &interface))
    }

    fn with_options<T>(
        &self,
        use_them: impl FnOnce(&socket2::Socket) -> io::Result<T>,
    ) -> io::Result<T> {
        self.endpoint.socket()?.with_options(use_them)
    }

    options! {
        /// Joins an IPv6 multicast group, on the interface with this index.
        fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> () = join_multicast_v6;
        /// Leaves an IPv6 multicast group.
        fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> () = leave_multicast_v6;
        /// Gets `SO_BROADCAST`.
        fn broadcast() -> bool = broadcast;
        /// Sets `SO_BROADCAST`.
        fn set_broadcast(on: bool) -> () = set_broadcast;
        /// Gets `IP_MULTICAST_LOOP`.
        fn multicast_loop_v4() -> bool = multicast_loop_v4;
        /// Sets `IP_MULTICAST_LOOP`.
        fn set_multicast_loop_v4(on: bool) -> () = set_multicast_loop_v4;
        /// Gets `IPV6_MULTICAST_LOOP`.
        fn multicast_loop_v6() -> bool = multicast_loop_v6;
        /// Sets `IPV6_MULTICAST_LOOP`.
        fn set_multicast_loop_v6(on: bool) -> () = set_multicast_loop_v6;
        /// Gets `IP_MULTICAST_TTL`.
        fn multicast_ttl_v4() -> u32 = multicast_ttl_v4;
        /// Sets `IP_MULTICAST_TTL`.
        fn set_multicast_ttl_v4(ttl: u32) -> () = set_multicast_ttl_v4;
        /// Gets `IP_TTL`.
        fn ttl() -> u32 = ttl_v4;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> () = set_ttl_v4;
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
        /// Sets `IP_MULTICAST_IF`: the interface that multicast leaves by.
        fn set_multicast_if_v4(interface: &Ipv4Addr) -> () = set_multicast_if_v4;
        /// Sets `IPV6_MULTICAST_IF`.
        fn set_multicast_if_v6(interface: u32) -> () = set_multicast_if_v6;
    }
}
