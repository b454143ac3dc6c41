//! Pipes.

use std::io;
use std::os::fd::OwnedFd;
use std::panic::Location;
use std::process::Stdio;

use phaseloop_executor::raw::{Site, handle_methods};

use crate::reactor::making_room;
use crate::stream::{StreamEnd, Transport, impl_descriptor, impl_read, impl_write};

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

macro_rules! pipe_end {
    ($(#[$doc:meta])* $name:ident, $(#[$close:meta])* close) => {
        $(#[$doc])*
        pub struct $name {
            end: StreamEnd,
        }

        impl $name {
            /// Takes over a pipe, a FIFO, a terminal or anything else that can be polled, and makes
            /// it non-blocking.
            #[track_caller]
            pub fn from_std(fd: impl Into<OwnedFd>) -> io::Result<Self> {
                Self::adopt(stringify!($name), Location::caller(), fd.into())
            }

            #[track_caller]
            pub(crate) fn adopt(name: &'static str, site: Site, fd: OwnedFd) -> io::Result<Self> {
                Ok(Self { end: StreamEnd::adopt(name, site, fd, Transport::Pipe)? })
            }

            /// Gives up the descriptor, made blocking again. If that would lose buffered bytes, the
            /// error is a [`StillBuffered`](crate::StillBuffered).
            pub fn into_std(self) -> io::Result<io::$name> {
                let fd = self.end.into_fd(|end| Self { end })?;
                rustix::io::ioctl_fionbio(&fd, false)?;
                Ok(fd.into())
            }

            /// [`into_std`](Self::into_std), by tokio's name for it on a child's streams.
            pub fn into_owned_fd(self) -> io::Result<OwnedFd> {
                self.into_std().map(OwnedFd::from)
            }
        }

        impl TryFrom<$name> for Stdio {
            type Error = io::Error;

            fn try_from(end: $name) -> io::Result<Self> {
                end.into_std().map(Self::from)
            }
        }

        impl_descriptor!([] $name => end);

        handle_methods! {
            $(#[$close])*
            impl $name => end.handle, close: |mut this| this.end.close()
        }
    };
}

pipe_end! {
    /// The reading end of a pipe. A read that is dropped loses nothing.
    PipeReader,
    /// Closes the descriptor.
    close
}

pipe_end! {
    /// The writing end of a pipe.
    ///
    /// Writes go through at once. What the pipe has no room for is queued, up to 64 KiB, and beyond
    /// that writes wait. `shutdown` gives the reader its end of file.
    PipeWriter,
    /// Writes what is queued, however long the reader takes, and closes the descriptor.
    close
}

impl PipeWriter {
    /// Gives the reader its end of file as soon as what is queued has gone.
    pub(crate) fn end(&self) {
        drop(self.end.end());
    }
}

impl_read!([] PipeReader);
impl_write!([] PipeWriter);
