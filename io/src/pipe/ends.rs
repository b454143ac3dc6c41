//! The two ends of a pipe.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::OwnedFd;
use std::panic::Location;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};

use bytes::BufMut;
use phaseloop_executor::raw::{Cost, Site, handle_methods, spend};
use rustix::fs::OFlags;
use tokio::io::ReadBuf;

use super::fifo::checked;
use super::{Access, PipeHandle};
use crate::eviction::making_room;
use crate::input::{Input, StillBuffered};
use crate::reactor::{Interest, Ready, impl_as_fd};
use crate::traits::{impl_read, impl_write};

/// Makes a pipe, and gives its ends in the order of [`std::io::pipe`].
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = making_room(io::pipe)?;
    Ok((PipeReader::from_std(reader)?, PipeWriter::from_std(writer)?))
}

/// The reading end of a pipe. A read that is dropped loses nothing.
pub struct PipeReader {
    input: Input,
    pipe: PipeHandle,
}

/// The writing end of a pipe.
///
/// A write is one write(2), so up to `PIPE_BUF` bytes are never mixed with another writer's. It waits
/// while the pipe is full. `shutdown` gives the reader its end of file.
pub struct PipeWriter {
    pipe: PipeHandle,
}

#[track_caller]
fn adopt(name: &'static str, site: Site, fd: OwnedFd) -> io::Result<PipeHandle> {
    rustix::io::ioctl_fionbio(&fd, true)?;
    Ok(PipeHandle::open(name, site, (Ok(fd), Access::Direct), true))
}

impl PipeReader {
    /// Takes over a pipe, a FIFO, a terminal or anything else that can be polled, and makes it
    /// non-blocking. A FIFO that has had no writer yet waits for one.
    #[track_caller]
    pub fn from_std(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        Self::adopt("PipeReader", Location::caller(), fd.into())
    }

    #[track_caller]
    pub(crate) fn adopt(name: &'static str, site: Site, fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { input: Input::default(), pipe: adopt(name, site, fd)? })
    }

    /// Gives up the descriptor, made blocking again. If that would lose buffered input, the error is
    /// a [`StillBuffered`].
    pub fn into_std(self) -> io::Result<io::PipeReader> {
        self.into_owned_fd().map(Into::into)
    }

    /// [`into_std`](Self::into_std), leaving it non-blocking.
    pub fn into_nonblocking_fd(self) -> io::Result<OwnedFd> {
        let unread = self.input.len();
        StillBuffered::check(self, unread, 0)?.pipe.release()
    }

    /// Reads what is there, or gives `WouldBlock`.
    pub fn try_read(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.input.try_read(&self.pipe.handle, &mut ReadBuf::new(buf))
    }

    /// [`try_read`](Self::try_read), into the first of `bufs` that has room.
    pub fn try_read_vectored(&self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        self.input.try_read_vectored(&self.pipe.handle, bufs)
    }

    /// [`try_read`](Self::try_read), appending to `buf`.
    pub fn try_read_buf<B: BufMut>(&self, buf: &mut B) -> io::Result<usize> {
        self.input.try_read_buf(&self.pipe.handle, buf)
    }

    /// Makes a read of your own, if the pipe is ready. It cannot overtake buffered input, which is an error.
    pub fn try_io<R>(&self, call: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
        self.input.require_empty()?;
        self.pipe.handle.get()?.source.try_custom_io_if_ready(Interest::READABLE, call)
    }

    /// Waits until [`try_read`](Self::try_read) has something to give. Cancelling it loses nothing.
    pub async fn readable(&self) -> io::Result<()> {
        poll_fn(|cx| self.poll_read_ready(cx)).await
    }

    /// [`readable`](Self::readable), for a future written by hand.
    pub fn poll_read_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_ready(cx, Interest::READABLE).map_ok(drop)
    }

    fn poll_ready(&self, cx: &Context<'_>, interest: Interest) -> Poll<io::Result<Ready>> {
        if interest.is_readable() && self.input.len() > 0 {
            return spend(cx, Cost::Check).map(|()| Ok(Ready::READABLE));
        }
        self.pipe.poll_ready(cx, interest)
    }
}

impl PipeWriter {
    /// Takes over a pipe, a FIFO, a terminal or anything else that can be polled, and makes it
    /// non-blocking.
    #[track_caller]
    pub fn from_std(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        Self::adopt("PipeWriter", Location::caller(), fd.into())
    }

    #[track_caller]
    pub(crate) fn adopt(name: &'static str, site: Site, fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { pipe: adopt(name, site, fd)? })
    }

    /// Gives up the descriptor, made blocking again.
    pub fn into_std(self) -> io::Result<io::PipeWriter> {
        self.into_owned_fd().map(Into::into)
    }

    /// [`into_std`](Self::into_std), leaving it non-blocking.
    pub fn into_nonblocking_fd(mut self) -> io::Result<OwnedFd> {
        self.pipe.release()
    }

    /// Writes what there is room for, or gives `WouldBlock`.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.pipe.try_write(&[IoSlice::new(bytes)])
    }

    /// [`try_write`](Self::try_write), of all the slices in one call.
    pub fn try_write_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.pipe.try_write(slices)
    }

    /// Makes a write of your own, if the pipe is ready.
    pub fn try_io<R>(&self, call: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
        self.pipe.handle.get()?.source.try_custom_io_if_ready(Interest::WRITABLE, call)
    }

    /// Waits until the pipe has room. Cancelling it loses nothing.
    pub async fn writable(&self) -> io::Result<()> {
        poll_fn(|cx| self.poll_write_ready(cx)).await
    }

    /// [`writable`](Self::writable), for a future written by hand.
    pub fn poll_write_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_ready(cx, Interest::WRITABLE).map_ok(drop)
    }

    fn poll_ready(&self, cx: &Context<'_>, interest: Interest) -> Poll<io::Result<Ready>> {
        self.pipe.poll_ready(cx, interest)
    }
}

/// What the two ends have in common, which is mostly tokio's names for conversions.
macro_rules! either_end {
    ($($end:ident: $direction:ident),*) => {$(
        impl $end {
            /// [`from_std`](Self::from_std), if it is a pipe that is open in this direction.
            #[track_caller]
            pub fn from_owned_fd(fd: OwnedFd) -> io::Result<Self> {
                Self::from_std(checked(fd, OFlags::$direction)?)
            }

            /// The same as [`from_owned_fd`](Self::from_owned_fd).
            #[track_caller]
            pub fn from_file(file: File) -> io::Result<Self> {
                Self::from_owned_fd(file.into())
            }

            /// The same as [`from_std`](Self::from_std).
            #[track_caller]
            pub fn from_owned_fd_unchecked(fd: OwnedFd) -> io::Result<Self> {
                Self::from_std(fd)
            }

            /// The same as [`from_std`](Self::from_std).
            #[track_caller]
            pub fn from_file_unchecked(file: File) -> io::Result<Self> {
                Self::from_std(file)
            }

            /// [`into_std`](Self::into_std), as a plain descriptor.
            pub fn into_blocking_fd(self) -> io::Result<OwnedFd> {
                let fd = self.into_nonblocking_fd()?;
                Ok(rustix::io::ioctl_fionbio(&fd, false).map(|()| fd)?)
            }

            /// The same as [`into_blocking_fd`](Self::into_blocking_fd).
            pub fn into_owned_fd(self) -> io::Result<OwnedFd> {
                self.into_blocking_fd()
            }

            /// Waits until it is ready for some of `interest`. Cancelling it loses nothing.
            pub async fn ready(&self, interest: Interest) -> io::Result<Ready> {
                self.pipe.in_detail(poll_fn(|cx| self.poll_ready(cx, interest)).await?, interest)
            }
        }

        impl TryFrom<$end> for Stdio {
            type Error = io::Error;

            fn try_from(end: $end) -> io::Result<Self> {
                end.into_std().map(Self::from)
            }
        }
    )*};
}

either_end!(PipeReader: RDONLY, PipeWriter: WRONLY);

handle_methods! {
    /// Closes the descriptor.
    impl PipeReader => pipe.handle, close: |mut this| this.pipe.close()
}

handle_methods! {
    /// Closes the descriptor. The result is an error if the last write failed.
    impl PipeWriter => pipe.handle, close: |mut this| this.pipe.close()
}

impl_as_fd!([] PipeReader => pipe);
impl_as_fd!([] PipeWriter => pipe);
impl_read!([] PipeReader => pipe);
impl_write!([] PipeWriter => pipe);
