//! Reading.

use std::io;
use std::task::{Context, Poll};

use tokio::io::ReadBuf;

use super::{Protocol, Stream};
use crate::input::{Reader, refuse};
use crate::reactor::{Direction, closed_error};

impl Reader for Stream {
    #[inline]
    fn poll_read(&self, cx: &Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.poll_read_by(cx, buf, Self::recv)
    }

    #[inline]
    fn poll_read_ahead(&self, cx: &Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        // Only Linux joins bytes that have descriptors to the bytes before them.
        if self.protocol == Protocol::Unix && cfg!(target_os = "linux") {
            return self
                .poll_read_by(cx, buf, |this, buf| this.rights.recv_ahead(&this.socket, buf));
        }
        self.poll_read(cx, buf)
    }

    fn try_read(&self, buf: &mut ReadBuf<'_>) -> io::Result<()> {
        self.check_readable()?;
        let read = self.socket.source.try_io(Direction::Read, || self.recv(buf));
        // The caller may be about to spin until the peer answers what is held.
        self.after_read(read, buf).inspect_err(|_| self.push())
    }

    fn set_has_unread(&self, has_unread: bool) {
        // What a close has discarded stays unread, whatever becomes of the user's buffer.
        if self.link.is_open() {
            self.has_unread.set(has_unread);
        }
    }
}

impl Stream {
    #[inline]
    fn recv(&self, buf: &mut ReadBuf<'_>) -> io::Result<usize> {
        match self.protocol {
            Protocol::Tcp => self.socket.recv(buf, false),
            Protocol::Unix => self.rights.recv(&self.socket, buf),
        }
    }

    #[inline]
    fn poll_read_by(
        &self,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
        recv: impl Fn(&Self, &mut ReadBuf<'_>) -> io::Result<usize>,
    ) -> Poll<io::Result<()>> {
        if let Err(error) = self.check_readable() {
            return refuse(cx, error);
        }
        let read = self.socket.source.poll_io(cx, Direction::Read, || recv(self, buf));
        read.map(|read| self.after_read(read, buf))
    }

    pub(super) fn poll_peek(
        &self,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        if let Err(error) = self.check_readable() {
            return refuse(cx, error);
        }
        let peeked =
            self.socket.source.poll_io(cx, Direction::Read, || self.socket.recv(buf, true));
        peeked.map(|peeked| match peeked {
            Ok(0) if buf.remaining() > 0 => self.reached_eof().map(|()| 0),
            peeked => peeked.map_err(|error| self.read_failed(error)),
        })
    }

    #[inline]
    fn check_readable(&self) -> io::Result<()> {
        if self.link.is_open() && !self.socket.source.is_closed() {
            return Ok(());
        }
        self.check()?;
        Err(closed_error())
    }

    #[inline]
    fn after_read(&self, read: io::Result<usize>, buf: &ReadBuf<'_>) -> io::Result<()> {
        match read {
            Ok(0) => self.reached_eof(),
            Ok(_) => {
                self.has_read_since_write.set(true);
                if buf.remaining() > 0 {
                    self.socket.source.expect_to_block(Direction::Read);
                }
                Ok(())
            }
            Err(error) => Err(self.read_failed(error)),
        }
    }

    fn reached_eof(&self) -> io::Result<()> {
        // The kernel reports a reset once. If a write got it, this is no true end of the stream.
        let was_cut_off =
            self.failure.borrow().as_ref().is_some_and(|it| it.kind() != io::ErrorKind::BrokenPipe);
        if was_cut_off {
            return self.check();
        }
        self.saw_eof.set(true);
        Ok(())
    }

    #[cold]
    fn read_failed(&self, error: io::Error) -> io::Error {
        if error.kind() == io::ErrorKind::WouldBlock {
            return error;
        }
        self.fail(error);
        self.check().expect_err("it has just failed")
    }
}
