//! A TCP connection.

use std::future::poll_fn;
use std::io::{self, IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::ops::RangeBounds;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::BufMut;
use phaseloop_executor::Closing;
use phaseloop_executor::raw::{Site, handle_methods};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use super::address::to_ip;
use super::connect::race;
use super::endpoint::options;
use super::halves::{self, Parts, Whole};
use super::{OwnedReadHalf, OwnedWriteHalf, ReadHalf, TcpSocket, ToSocketAddrs, WriteHalf};
use crate::fs::File;
use crate::input::{Input, StillBuffered};
use crate::reactor::{Interest, Ready, impl_as_fd};
use crate::socket::Socket;
use crate::stream::{Ending, Origin, Protocol, StreamHandle};
use crate::traits::{bridge, impl_write};

/// A TCP connection.
///
/// When a write returns, the kernel has the bytes. It holds the later writes of a burst, and sends
/// them together when the pass ends, so `TCP_NODELAY` is on. `&TcpStream` can write too, and `shutdown`
/// is a half-close, as [`end`](Self::end) is.
///
/// # Cancelling
///
/// A read that is dropped has taken nothing, and a write that is dropped has accepted nothing.
pub struct TcpStream {
    input: Input,
    stream: StreamHandle,
}

impl TcpStream {
    /// Connects to the first of the addresses that answers. Each has 250 ms before the next is tried
    /// as well.
    ///
    /// # Cancelling
    ///
    /// Dropping the future gives up, and closes the socket.
    #[track_caller]
    pub fn connect(address: impl ToSocketAddrs) -> impl Future<Output = io::Result<Self>> {
        let (site, target) = (Location::caller(), address.target());
        let attempt =
            move |peer| async move { TcpSocket::for_address(peer)?.connect_from(site, peer).await };
        async move { race(target.resolve(site).await?, attempt).await }
    }

    /// Takes over a connection, makes it non-blocking and turns `TCP_NODELAY` on.
    ///
    /// Its close ends the connection. If a duplicate is to go on, end with [`into_std`](Self::into_std).
    #[track_caller]
    pub fn from_std(stream: std::net::TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self::open(Location::caller(), Socket::adopt(stream)?, Origin::Adopted))
    }

    #[track_caller]
    pub(super) fn open(site: Site, socket: Socket, origin: Origin) -> Self {
        Self::wrap(StreamHandle::open(site, socket, Protocol::Tcp, origin))
    }

    pub(super) fn wrap(stream: StreamHandle) -> Self {
        Self { input: Input::default(), stream }
    }

    /// Gives up the socket, which stays non-blocking. If that would lose buffered input or queued
    /// output, the error is a [`StillBuffered`] that holds this stream.
    pub fn into_std(self) -> io::Result<std::net::TcpStream> {
        let (unread, unsent) = (self.input.len(), self.stream.unsent()?);
        StillBuffered::check(self, unread, unsent)?.stream.release().map(Into::into)
    }

    /// Splits it into halves that different tasks can own.
    #[track_caller]
    pub fn into_split(self) -> (OwnedReadHalf<Self>, OwnedWriteHalf<Self>) {
        halves::split(self.input, self.stream)
    }

    /// The same as [`into_split`](Self::into_split).
    #[track_caller]
    pub fn split(self) -> (OwnedReadHalf<Self>, OwnedWriteHalf<Self>) {
        self.into_split()
    }

    /// Splits it into halves that borrow it, as tokio's `split` does.
    pub fn split_mut(&mut self) -> (ReadHalf<'_, Self>, WriteHalf<'_, Self>) {
        halves::borrow(&mut self.input, &self.stream)
    }

    /// The address of this end.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        to_ip(self.stream.socket()?.local_addr()?)
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        to_ip(self.stream.socket()?.peer_addr()?)
    }

    /// Takes the socket's pending error.
    pub fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.stream.socket()?.take_error()
    }

    /// Reads what is there, or gives `WouldBlock`.
    pub fn try_read(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.input.try_read(&self.stream.handle, &mut ReadBuf::new(buf))
    }

    /// [`try_read`](Self::try_read), into the first of `bufs` that has room.
    pub fn try_read_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.input.try_read_vectored(&self.stream.handle, bufs)
    }

    /// [`try_read`](Self::try_read), appending to `buf`.
    pub fn try_read_buf<B: BufMut>(&self, buf: &mut B) -> io::Result<usize> {
        self.input.try_read_buf(&self.stream.handle, buf)
    }

    /// Waits for input, and copies some without taking it. Cancelling it loses nothing.
    pub async fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        poll_fn(|cx| self.poll_peek(cx, &mut ReadBuf::new(buf))).await
    }

    /// [`peek`](Self::peek), for a future written by hand.
    pub fn poll_peek(
        &self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        self.stream.poll_peek(&self.input, cx, buf)
    }

    /// Waits until [`try_read`](Self::try_read) has something to give. Cancelling it loses nothing.
    pub async fn readable(&self) -> io::Result<()> {
        poll_fn(|cx| self.poll_read_ready(cx)).await
    }

    /// [`readable`](Self::readable), for a future written by hand.
    pub fn poll_read_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.poll_ready(Some(&self.input), cx, Interest::READABLE).map_ok(drop)
    }

    /// Accepts all of `bytes`, or gives `WouldBlock`. What the kernel does not take at once waits in
    /// the stream's queue, unless 64 KiB are there already.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.try_write_vectored(&[IoSlice::new(bytes)])
    }

    /// [`try_write`](Self::try_write), of all the slices as one message.
    pub fn try_write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.stream.handle.get()?.try_write(slices)
    }

    /// Waits until [`try_write`](Self::try_write) would accept a message. Cancelling it loses nothing.
    pub async fn writable(&self) -> io::Result<()> {
        poll_fn(|cx| self.poll_write_ready(cx)).await
    }

    /// [`writable`](Self::writable), for a future written by hand.
    pub fn poll_write_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.poll_ready(None, cx, Interest::WRITABLE).map_ok(drop)
    }

    /// Sends this range of `file`, as far as the file goes, and gives how many bytes that was. It leaves
    /// the file's position alone, and never waits for a disk on the loop's thread.
    ///
    /// What is cached goes with no copy. So, as with sendfile(2), the peer may see a change that is made
    /// to those bytes before it has received them.
    ///
    /// # Cancelling
    ///
    /// Some of the range may have been sent.
    pub async fn send_file(
        &mut self,
        file: &File,
        range: impl RangeBounds<u64>,
    ) -> io::Result<u64> {
        self.stream.send_file(file, range).await
    }

    /// How many bytes have been accepted that the kernel has yet to take.
    #[track_caller]
    pub fn queued_bytes(&self) -> usize {
        self.stream.handle.local().queued()
    }

    /// With `false`, nothing waits for the end of the pass. What is held is sent now.
    #[track_caller]
    pub fn set_batching(&self, on: bool) {
        self.stream.handle.local().set_batching(on);
    }

    /// With `true`, small writes gather in a queue of up to 64 KiB, and reach the kernel when the pass
    /// ends or on `flush`. Bursts are faster, but a crash loses what is queued, and a write's error
    /// comes from a later call.
    #[track_caller]
    pub fn set_queueing(&self, on: bool) {
        self.stream.handle.local().set_queueing(on);
    }

    /// Starts a half-close, now: the FIN follows what has been written. Reading goes on.
    pub fn end(&self) -> Ending {
        self.stream.end()
    }

    /// Waits until the stream is ready for some of `interest`. Cancelling it loses nothing.
    pub async fn ready(&self, interest: Interest) -> io::Result<Ready> {
        self.stream.ready(Some(&self.input), interest).await
    }

    /// Makes a system call of your own on the socket. It cannot overtake queued writes, which give
    /// `WouldBlock`, or buffered input, which is an error.
    pub fn try_io<R>(
        &self,
        interest: Interest,
        call: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<R> {
        self.stream.try_io(&self.input, interest, call)
    }

    /// [`try_io`](Self::try_io), waiting as often as it would block. Cancelling it loses nothing.
    pub async fn async_io<R>(
        &self,
        interest: Interest,
        call: impl FnMut() -> io::Result<R>,
    ) -> io::Result<R> {
        self.stream.async_io(&self.input, interest, call).await
    }

    /// Closes the socket, once that cannot destroy what has been written. Input is discarded meanwhile.
    /// It gives up at the loop's stall limit. The result is the stream's first error, if it had one.
    ///
    /// A stream that is dropped by a panic or a deadline resets its peer instead of ending.
    ///
    /// The future is ready only in the closing phase. Dropping the stream starts the same close.
    ///
    /// # Cancelling
    ///
    /// The close starts with the call. Dropping the future only gives up the result.
    pub fn close(mut self) -> Closing {
        self.stream.close()
    }

    /// Closes the whole socket now, discarding what is queued. If that is anything, a TCP peer is
    /// reset, so that it cannot take what it got for the whole.
    pub fn destroy(&self) -> Closing {
        self.stream.destroy(false)
    }

    /// [`destroy`](Self::destroy), but a TCP peer is always reset.
    pub fn reset(&self) -> Closing {
        self.stream.destroy(true)
    }

    /// Sets `TCP_NODELAY`. While it is off, the kernel merges writes by its own rule alone.
    pub fn set_nodelay(&self, on: bool) -> io::Result<()> {
        self.stream.handle.get()?.set_nodelay(on)
    }

    /// [`set_linger`](Self::set_linger) to zero.
    pub fn set_zero_linger(&self) -> io::Result<()> {
        self.set_linger(Some(Duration::ZERO))
    }

    fn with_options<T>(
        &self,
        use_them: impl FnOnce(&socket2::Socket) -> io::Result<T>,
    ) -> io::Result<T> {
        self.stream.socket()?.with_options(use_them)
    }

    options! {
        /// Gets `TCP_NODELAY`.
        fn nodelay() -> bool = tcp_nodelay;
        /// Gets `IP_TTL`.
        fn ttl() -> u32 = ttl_v4;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> () = set_ttl_v4;
        /// Gets `SO_LINGER`.
        fn linger() -> Option<Duration> = linger;
        /// Sets `SO_LINGER`. With zero, the close resets the peer, as [`reset`](Self::reset) does. Any
        /// other time changes nothing, since the close lingers without blocking anyway.
        fn set_linger(linger: Option<Duration>) -> () = set_linger;
        /// Gets `SO_KEEPALIVE`.
        fn keepalive() -> bool = keepalive;
        /// Sets `SO_KEEPALIVE`.
        fn set_keepalive(on: bool) -> () = set_keepalive;
        /// Gets `TCP_QUICKACK`.
        #[cfg(target_os = "linux")]
        fn quickack() -> bool = tcp_quickack;
        /// Sets `TCP_QUICKACK`.
        #[cfg(target_os = "linux")]
        fn set_quickack(on: bool) -> () = set_tcp_quickack;
    }
}

impl AsyncRead for TcpStream {
    #[inline]
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { input, stream } = self.get_mut();
        input.poll_read(&stream.handle, cx, buf)
    }
}

impl AsyncBufRead for TcpStream {
    #[inline]
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        let Self { input, stream } = self.get_mut();
        input.poll_fill_buf(&stream.handle, cx)
    }

    #[inline]
    fn consume(self: Pin<&mut Self>, count: usize) {
        let Self { input, stream } = self.get_mut();
        input.consume(&stream.handle, count);
    }
}

impl AsyncWrite for TcpStream {
    #[inline]
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.stream.handle.get()?.poll_write(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.stream.handle.get()?.poll_write(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    #[inline]
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.handle.get()?.poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream.handle.get()?.poll_shutdown(cx)
    }
}

impl TryFrom<std::net::TcpStream> for TcpStream {
    type Error = io::Error;

    #[track_caller]
    fn try_from(stream: std::net::TcpStream) -> io::Result<Self> {
        Self::from_std(stream)
    }
}

impl Whole for TcpStream {
    type Address = SocketAddr;

    fn address(address: socket2::SockAddr) -> io::Result<SocketAddr> {
        to_ip(address)
    }

    fn from_parts(Parts(input, stream): Parts) -> Self {
        Self { input, stream }
    }
}

impl_as_fd!([] TcpStream => stream);
impl_write!(@one [] &TcpStream => stream);
handle_methods!(but_close [] TcpStream => stream.handle);
bridge!(AsyncRead for [] TcpStream);
bridge!(AsyncBufRead for [] TcpStream);
bridge!(AsyncWrite for [] TcpStream);
