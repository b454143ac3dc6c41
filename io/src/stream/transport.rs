//! What differs between the descriptors that a stream can have.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags};

use crate::reactor::{Direction, is_ready_now};

#[cfg(not(target_vendor = "apple"))]
const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
/// There, `socket2` sets `SO_NOSIGPIPE` instead.
#[cfg(target_vendor = "apple")]
const SEND_FLAGS: SendFlags = SendFlags::empty();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transport {
    Tcp,
    Unix,
    /// A pipe, or anything else that is non-blocking and ours alone.
    Pipe,
    /// Stdout or stderr, opened anew so that it can be non-blocking.
    Reopened,
    /// Stdio that other processes share, and so must stay blocking. It is used only when it is
    /// ready, for at most this many bytes a write.
    Inherited(u32),
}

impl Transport {
    #[inline]
    pub(super) fn is_socket(self) -> bool {
        matches!(self, Self::Tcp | Self::Unix)
    }

    /// Stdio accepts only what the kernel has taken, since a queue would let other writers overtake.
    pub(super) fn has_queue(self) -> bool {
        matches!(self, Self::Tcp | Self::Unix | Self::Pipe)
    }

    #[inline]
    pub(super) fn read<'a>(
        self,
        fd: BorrowedFd<'_>,
        room: &'a mut [MaybeUninit<u8>],
    ) -> io::Result<&'a mut [u8]> {
        if self.is_socket() {
            return Ok(rustix::net::recv(fd, room, RecvFlags::empty())?.0.0);
        }
        self.require_ready(fd, Direction::Read)?;
        Ok(rustix::io::read(fd, room)?.0)
    }

    /// [`read`](Self::read), into a vector's spare capacity.
    #[inline]
    pub(super) fn read_more(self, fd: BorrowedFd<'_>, bytes: &mut Vec<u8>) -> io::Result<usize> {
        let room = rustix::buffer::spare_capacity(bytes);
        if self.is_socket() {
            return Ok(rustix::net::recv(fd, room, RecvFlags::empty())?.0);
        }
        self.require_ready(fd, Direction::Read)?;
        Ok(rustix::io::read(fd, room)?)
    }

    #[inline]
    pub(super) fn write(self, fd: BorrowedFd<'_>, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        Ok(match (self, slices) {
            (Self::Tcp | Self::Unix, [bytes]) => rustix::net::send(fd, bytes, SEND_FLAGS)?,
            (Self::Tcp | Self::Unix, _) => {
                rustix::net::sendmsg(fd, slices, &mut SendAncillaryBuffer::default(), SEND_FLAGS)?
            }
            (Self::Pipe | Self::Reopened, [bytes]) => rustix::io::write(fd, bytes)?,
            (Self::Pipe | Self::Reopened, _) => rustix::io::writev(fd, slices)?,
            (Self::Inherited(most), _) => {
                self.require_ready(fd, Direction::Write)?;
                let bytes = slices.first().map_or(&[][..], |bytes| bytes);
                rustix::io::write(fd, &bytes[..bytes.len().min(most as usize)])?
            }
        })
    }

    fn require_ready(self, fd: BorrowedFd<'_>, direction: Direction) -> io::Result<()> {
        if matches!(self, Self::Inherited(_)) && !is_ready_now(fd, direction)? {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(())
    }
}
