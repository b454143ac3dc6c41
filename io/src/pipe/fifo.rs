//! Opening a FIFO, and pipes by tokio's names.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags};

use super::file_type;
pub use super::{PipeReader as Receiver, PipeWriter as Sender};
use crate::eviction::making_room;

/// [`io::pipe`](crate::pipe), with its ends in tokio's order.
#[track_caller]
pub fn pipe() -> io::Result<(Sender, Receiver)> {
    super::pipe().map(|(receiver, sender)| (sender, receiver))
}

/// How to open a FIFO. Opening never waits for the other end.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    read_write: bool,
    unchecked: bool,
}

impl OpenOptions {
    /// For one direction only, and only a FIFO.
    pub fn new() -> Self {
        Self::default()
    }

    /// Opens it both ways, which Linux allows. A sender then needs no reader to be there, and a
    /// receiver gets no end of file when the writers leave.
    pub fn read_write(&mut self, on: bool) -> &mut Self {
        self.read_write = on;
        self
    }

    /// Accepts whatever is at the path, FIFO or not.
    pub fn unchecked(&mut self, on: bool) -> &mut Self {
        self.unchecked = on;
        self
    }

    /// Opens the reading end. Its reads wait for the first writer.
    #[track_caller]
    pub fn open_receiver(&self, path: impl AsRef<Path>) -> io::Result<Receiver> {
        Receiver::from_std(self.open(path.as_ref(), OFlags::RDONLY)?)
    }

    /// Opens the writing end. If there is no reader, the error is `ENXIO`.
    #[track_caller]
    pub fn open_sender(&self, path: impl AsRef<Path>) -> io::Result<Sender> {
        Sender::from_std(self.open(path.as_ref(), OFlags::WRONLY)?)
    }

    fn open(&self, path: &Path, direction: OFlags) -> io::Result<OwnedFd> {
        let flags = if self.read_write { OFlags::RDWR } else { direction };
        let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let fd = making_room(|| Ok(rustix::fs::open(path, flags, Mode::empty())?))?;
        if self.unchecked { Ok(fd) } else { checked(fd, direction) }
    }
}

/// Gives `fd` back if it is a pipe that is open in this direction.
pub(super) fn checked(fd: OwnedFd, direction: OFlags) -> io::Result<OwnedFd> {
    let mode = rustix::fs::fcntl_getfl(&fd)? & OFlags::RWMODE;
    let problem = match file_type(fd.as_fd()) {
        FileType::Fifo if mode == direction || mode == OFlags::RDWR => return Ok(fd),
        FileType::Fifo => "this pipe is not open in that direction",
        _ => "this is not a pipe",
    };
    Err(io::Error::new(io::ErrorKind::InvalidInput, problem))
}
