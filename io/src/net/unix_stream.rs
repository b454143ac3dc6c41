//! A Unix stream socket.

use std::future::poll_fn;
use std::io::{self, IoSlice, IoSliceMut};
use std::ops::RangeBounds;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::{self, SocketAddr};
use std::panic::Location;
use std::path::Path;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::BufMut;
use phaseloop_executor::Closing;
use phaseloop_executor::raw::{Site, handle_methods};
use socket2::{Domain, Type};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use super::address::{from_path, path_of, to_unix};
use super::connect::connect;
use super::halves::{self, Parts, Whole};
use super::{OwnedReadHalf, OwnedWriteHalf, ReadHalf, WriteHalf};
use crate::fs::File;
use crate::input::{Input, StillBuffered};
use crate::reactor::{Interest, Ready, impl_as_fd};
use crate::socket::{self, Socket};
use crate::stream::{Ending, Origin, Protocol, StreamHandle};
use crate::traits::{bridge, impl_write};
use crate::{eviction, sys};

/// A Unix stream socket. It is read, written and cancelled as a [`TcpStream`](super::TcpStream) is,
/// except that the kernel holds no bursts for it.
pub struct UnixStream {
    input: Input,
    stream: StreamHandle,
}

impl UnixStream {
    /// Connects to the listener at `path`, waiting if its backlog is full.
    ///
    /// # Cancelling
    ///
    /// Dropping the future gives up, and closes the socket.
    #[track_caller]
    pub fn connect(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        async move { Self::connect_from(site, from_path(path.as_ref())?).await }
    }

    /// [`connect`](Self::connect), to an address. It is as safe to cancel.
    #[track_caller]
    pub fn connect_addr(address: &SocketAddr) -> impl Future<Output = io::Result<Self>> + use<> {
        let (site, peer) = (Location::caller(), from_path(&path_of(address)));
        async move { Self::connect_from(site, peer?).await }
    }

    async fn connect_from(site: Site, peer: socket2::SockAddr) -> io::Result<Self> {
        let socket =
            connect(|| socket::open(Domain::UNIX, Type::STREAM).map(Socket::new), peer).await?;
        Ok(Self::open(site, socket, Origin::Connected))
    }

    /// Two streams that are connected to each other.
    #[track_caller]
    pub fn pair() -> io::Result<(Self, Self)> {
        let (left, right) = eviction::making_room(net::UnixStream::pair)?;
        Ok((Self::from_std(left)?, Self::from_std(right)?))
    }

    /// Takes over a connection, and makes it non-blocking.
    #[track_caller]
    pub fn from_std(stream: net::UnixStream) -> io::Result<Self> {
        Ok(Self::open(Location::caller(), Socket::adopt(stream)?, Origin::Adopted))
    }

    #[track_caller]
    pub(super) fn open(site: Site, socket: Socket, origin: Origin) -> Self {
        Self::wrap(StreamHandle::open(site, socket, Protocol::Unix, origin))
    }

    pub(super) fn wrap(stream: StreamHandle) -> Self {
        Self { input: Input::default(), stream }
    }

    /// Gives up the socket, which stays non-blocking. If that would lose buffered input or queued
    /// output, the error is a [`StillBuffered`] that holds this stream.
    pub fn into_std(self) -> io::Result<net::UnixStream> {
        let (unread, unsent) =
            (self.input.len() + self.stream.untaken_fds()?, self.stream.unsent()?);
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
        to_unix(self.stream.socket()?.local_addr()?)
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        to_unix(self.stream.socket()?.peer_addr()?)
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

    /// As [`TcpStream::send_file`](super::TcpStream::send_file), also when it is cancelled.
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

    /// Closes the socket, once the kernel has what has been written. It gives up at the loop's stall
    /// limit. The result is the stream's first error, if it had one.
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

    /// Writes `bytes`, of which there must be one at least, and gives the peer duplicates of up to 253
    /// descriptors with the first. If it takes only some of the bytes, write the rest without them.
    ///
    /// # Cancelling
    ///
    /// If the future is dropped, nothing has been sent.
    pub async fn send_with_fds(
        &mut self,
        bytes: &[u8],
        fds: &[BorrowedFd<'_>],
    ) -> io::Result<usize> {
        self.stream.send_with_fds(bytes, fds).await
    }

    /// Reads, and gives the descriptors that came with those bytes. They are close-on-exec.
    ///
    /// Descriptors whose bytes some other read has taken are kept, and the next call of this gives them
    /// without waiting, perhaps with no bytes. So the end of the stream is neither bytes nor descriptors.
    /// Up to 506 are kept. If more come, or the process has no room for them, they are closed and a call
    /// of this gives an error in their place. A close with any left gives an error too.
    ///
    /// # Cancelling
    ///
    /// Loses nothing.
    pub async fn recv_with_fds(&mut self, buf: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        poll_fn(|cx| self.stream.poll_recv_with_fds(&mut self.input, cx, buf)).await
    }

    /// Who was at the other end when the connection was made.
    pub fn peer_cred(&self) -> io::Result<UCred> {
        let (uid, gid, pid) = self.stream.socket()?.source.with_fd(sys::peer_credentials)?;
        Ok(UCred { uid, gid, pid })
    }
}

impl AsyncRead for UnixStream {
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

impl AsyncBufRead for UnixStream {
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

impl AsyncWrite for UnixStream {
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

impl TryFrom<net::UnixStream> for UnixStream {
    type Error = io::Error;

    #[track_caller]
    fn try_from(stream: net::UnixStream) -> io::Result<Self> {
        Self::from_std(stream)
    }
}

impl Whole for UnixStream {
    type Address = SocketAddr;

    fn address(address: socket2::SockAddr) -> io::Result<SocketAddr> {
        to_unix(address)
    }

    fn from_parts(Parts(input, stream): Parts) -> Self {
        Self { input, stream }
    }
}

impl_as_fd!([] UnixStream => stream);
impl_write!(@one [] &UnixStream => stream);
handle_methods!(but_close [] UnixStream => stream.handle);
bridge!(AsyncRead for [] UnixStream);
bridge!(AsyncBufRead for [] UnixStream);
bridge!(AsyncWrite for [] UnixStream);

/// The credentials of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UCred {
    uid: u32,
    gid: u32,
    pid: Option<i32>,
}

impl UCred {
    /// Its user.
    pub fn uid(&self) -> u32 {
        self.uid
    }

    /// Its group.
    pub fn gid(&self) -> u32 {
        self.gid
    }

    /// Its process id, on Linux, unless it is in a PID namespace that this one cannot see into.
    pub fn pid(&self) -> Option<i32> {
        self.pid
    }
}
