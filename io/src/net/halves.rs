//! The two halves of a split stream.

use std::fmt;
use std::future::poll_fn;
use std::io::{self, IoSlice, IoSliceMut};
use std::marker::PhantomData;
use std::ops::RangeBounds;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::BufMut;
use phaseloop_executor::Closing;
use phaseloop_executor::raw::{handle_methods, is_failing};
use socket2::SockAddr;
use tokio::io::ReadBuf;

use super::{TcpStream, UnixStream};
use crate::fs::File;
use crate::input::Input;
use crate::reactor::{Interest, Ready, impl_as_fd};
use crate::stream::{Ending, StreamHandle};
use crate::traits::{impl_read, impl_write};

/// A stream that has halves. Other crates cannot name this.
#[allow(unreachable_pub)]
pub trait Whole {
    type Address;

    fn address(address: SockAddr) -> io::Result<Self::Address>;
    fn from_parts(parts: Parts) -> Self;
}

#[allow(unreachable_pub, missing_debug_implementations)]
pub struct Parts(pub(super) Input, pub(super) StreamHandle);

/// The reading half of a stream `S`. The socket closes when both halves have been dropped, or when
/// either is closed.
pub struct OwnedReadHalf<S = TcpStream> {
    input: Input,
    stream: StreamHandle,
    whole: PhantomData<fn() -> S>,
}

/// The writing half of a stream `S`. Dropping it sends the FIN. If a panic or a deadline drops it, the
/// whole socket closes, and resets its peer.
pub struct OwnedWriteHalf<S = TcpStream> {
    stream: StreamHandle,
    whole: PhantomData<fn() -> S>,
}

#[track_caller]
pub(super) fn split<S>(
    input: Input,
    mut stream: StreamHandle,
) -> (OwnedReadHalf<S>, OwnedWriteHalf<S>) {
    let writing = OwnedWriteHalf { stream: stream.split_off_writer(), whole: PhantomData };
    (OwnedReadHalf { input, stream, whole: PhantomData }, writing)
}

/// The reading half of a borrowed stream `S`.
pub struct ReadHalf<'a, S = TcpStream> {
    input: &'a mut Input,
    stream: &'a StreamHandle,
    whole: PhantomData<fn() -> S>,
}

/// The writing half of a borrowed stream `S`. Dropping it does nothing.
pub struct WriteHalf<'a, S = TcpStream> {
    stream: &'a StreamHandle,
    whole: PhantomData<fn() -> S>,
}

pub(super) fn borrow<'a, S>(
    input: &'a mut Input,
    stream: &'a StreamHandle,
) -> (ReadHalf<'a, S>, WriteHalf<'a, S>) {
    (ReadHalf { input, stream, whole: PhantomData }, WriteHalf { stream, whole: PhantomData })
}

/// The methods of a reading half, owned or borrowed.
macro_rules! reading {
    ($($half:ty),*) => {$(
        impl<S> $half {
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

            /// Waits until the stream is ready for some of `interest`. Cancelling it loses nothing.
            pub async fn ready(&self, interest: Interest) -> io::Result<Ready> {
                self.stream.ready(Some(&self.input), interest).await
            }
        }
    )*};
}

/// The methods of a writing half, owned or borrowed.
macro_rules! writing {
    ($($half:ty),*) => {$(
        impl<S> $half {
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

            /// As [`TcpStream::send_file`], also when it is cancelled.
            pub async fn send_file(&mut self, file: &File, range: impl RangeBounds<u64>) -> io::Result<u64> {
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
                self.stream.ready(None, interest).await
            }
        }
    )*};
}

/// The methods that both halves have.
macro_rules! either {
    ($($half:ty),*) => {$(
        impl<S> $half {
            /// The address of this end.
            pub fn local_addr(&self) -> io::Result<S::Address>
            where
                S: Whole,
            {
                S::address(self.stream.socket()?.local_addr()?)
            }

            /// The address of the other end.
            pub fn peer_addr(&self) -> io::Result<S::Address>
            where
                S: Whole,
            {
                S::address(self.stream.socket()?.peer_addr()?)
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
        }
    )*};
}

reading!(OwnedReadHalf<S>, ReadHalf<'_, S>);
writing!(OwnedWriteHalf<S>, WriteHalf<'_, S>);
either!(OwnedReadHalf<S>, OwnedWriteHalf<S>, ReadHalf<'_, S>, WriteHalf<'_, S>);

impl<S: Whole> OwnedReadHalf<S> {
    /// Puts the halves of one stream back together.
    #[allow(clippy::result_large_err)]
    pub fn reunite(mut self, other: OwnedWriteHalf<S>) -> Result<S, ReuniteError<S>> {
        if self.handle_id() != other.handle_id() {
            return Err(ReuniteError(self, other));
        }
        other.forget();
        self.stream.is_the_writer = true;
        Ok(S::from_parts(Parts(self.input, self.stream)))
    }
}

impl<S: Whole> OwnedWriteHalf<S> {
    /// Puts the halves of one stream back together.
    #[allow(clippy::result_large_err)]
    pub fn reunite(self, other: OwnedReadHalf<S>) -> Result<S, ReuniteError<S>> {
        other.reunite(self)
    }

    /// Drops this half without sending the FIN, which then waits for the close.
    pub fn forget(mut self) {
        self.stream.is_the_writer = false;
    }
}

impl OwnedReadHalf<UnixStream> {
    /// [`UnixStream::recv_with_fds`]. It is as safe to cancel.
    pub async fn recv_with_fds(&mut self, buf: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
        poll_fn(|cx| self.stream.poll_recv_with_fds(&mut self.input, cx, buf)).await
    }
}

impl OwnedWriteHalf<UnixStream> {
    /// [`UnixStream::send_with_fds`]. It is as safe to cancel.
    pub async fn send_with_fds(
        &mut self,
        bytes: &[u8],
        fds: &[BorrowedFd<'_>],
    ) -> io::Result<usize> {
        self.stream.send_with_fds(bytes, fds).await
    }
}

impl<S> Drop for OwnedWriteHalf<S> {
    fn drop(&mut self) {
        if self.stream.is_the_writer && !is_failing() {
            self.stream.handle.on_loop(|stream| stream.begin_end());
        }
    }
}

handle_methods! {
    /// Closes the whole socket.
    impl [S] OwnedReadHalf<S> => stream.handle, close: |mut this| this.stream.close()
}

handle_methods! {
    /// Closes the whole socket.
    impl [S] OwnedWriteHalf<S> => stream.handle, close: |mut this| this.stream.close()
}

impl_as_fd!([S] OwnedReadHalf<S> => stream);
impl_as_fd!([S] OwnedWriteHalf<S> => stream);
impl_read!([S] OwnedReadHalf<S> => stream);
impl_write!([S] OwnedWriteHalf<S> => stream);
impl_read!([S] ReadHalf<'_, S> => stream);
impl_write!([S] WriteHalf<'_, S> => stream);

impl<S> fmt::Debug for ReadHalf<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReadHalf").field(&self.stream.handle).finish()
    }
}

impl<S> fmt::Debug for WriteHalf<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WriteHalf").field(&self.stream.handle).finish()
    }
}

/// The halves given to `reunite` are not of one stream. Here they are again.
pub struct ReuniteError<S = TcpStream>(pub OwnedReadHalf<S>, pub OwnedWriteHalf<S>);

impl<S> fmt::Debug for ReuniteError<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReuniteError").field(&self.0).field(&self.1).finish()
    }
}

impl<S> fmt::Display for ReuniteError<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("these halves are not of one stream")
    }
}

impl<S> std::error::Error for ReuniteError<S> {}
