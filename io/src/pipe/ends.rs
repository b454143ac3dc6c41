//! The two ends of a pipe.

use std::io;
use std::os::fd::OwnedFd;
use std::panic::Location;
use std::pin::Pin;
use std::process::Stdio;
use std::task::{Context, Poll};

use phaseloop_executor::raw::{Site, handle_methods};

use super::{Access, PipeHandle};
use crate::eviction::making_room;
use crate::input::{Input, StillBuffered};
use crate::reactor::impl_as_fd;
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

fn make_blocking(fd: OwnedFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&fd, false)?;
    Ok(fd)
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

    /// [`into_std`](Self::into_std), by tokio's name for it on a child's streams.
    pub fn into_owned_fd(self) -> io::Result<OwnedFd> {
        let unread = self.input.len();
        make_blocking(StillBuffered::check(self, unread, 0)?.pipe.release()?)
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

    /// [`into_std`](Self::into_std), by tokio's name for it on a child's streams.
    pub fn into_owned_fd(mut self) -> io::Result<OwnedFd> {
        make_blocking(self.pipe.release()?)
    }
}

impl TryFrom<PipeReader> for Stdio {
    type Error = io::Error;

    fn try_from(end: PipeReader) -> io::Result<Self> {
        end.into_std().map(Self::from)
    }
}

impl TryFrom<PipeWriter> for Stdio {
    type Error = io::Error;

    fn try_from(end: PipeWriter) -> io::Result<Self> {
        end.into_std().map(Self::from)
    }
}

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
