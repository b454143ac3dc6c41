//! Reading. A plain read takes from the kernel only what it was asked for, so nothing is stranded
//! in the loop when a descriptor is handed on.

use std::io;
use std::os::fd::BorrowedFd;
use std::task::{Context, Poll};

use phaseloop_executor::raw::{Cost, spend};
use tokio::io::ReadBuf;

use super::shared::READ_BUFFER;
use super::{Buffer, Stream, refuse};
use crate::reactor::{Direction, Interest, Source, reactor};
use crate::sys;

impl Stream {
    #[inline]
    pub(super) fn poll_read(
        &self,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buf.remaining();
        if room == 0 {
            return spend(cx, Cost::Check).map(Ok);
        }
        self.poll_receive(cx, room, |fd| sys::fill(buf, |room| self.transport.read(fd, room)))
            .map_ok(drop)
    }

    /// Reads into a buffer of the loop's. It is empty at the end of the stream.
    #[inline]
    pub(super) fn poll_read_buffer(&self, cx: &Context<'_>) -> Poll<io::Result<Buffer>> {
        if !self.source.may_be_ready(Direction::Read) && self.link.is_open() {
            self.source.park(cx, Direction::Read)?;
            return self.offer_read_ahead(READ_BUFFER);
        }
        let pool = &reactor().streams.read_buffers;
        let mut bytes = pool.take();
        let read =
            self.poll_receive(cx, bytes.capacity(), |fd| self.transport.read_more(fd, &mut bytes));
        if bytes.is_empty() {
            pool.give(bytes);
            return read.map_ok(|_| Buffer::default());
        }
        self.has_unread.set(true);
        Poll::Ready(Ok(Buffer::holding(bytes)))
    }

    pub(super) fn try_read(&self, buf: &mut [u8]) -> io::Result<usize> {
        if buf.is_empty() {
            return Ok(0);
        }
        self.check_readable()?;
        let (room, mut buf) = (buf.len(), ReadBuf::new(buf));
        let read = |fd: BorrowedFd<'_>| sys::fill(&mut buf, |room| self.transport.read(fd, room));
        self.after_read(room, self.source.try_io(Direction::Read, read))
    }

    pub(super) fn poll_peek(
        &self,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        if let Err(error) = self.check_readable() {
            return refuse(cx, error);
        }
        let peek = |fd: BorrowedFd<'_>| {
            sys::fill(buf, |room| {
                Ok(rustix::net::recv(fd, room, rustix::net::RecvFlags::PEEK)?.0.0)
            })
        };
        self.source.poll_io(cx, Direction::Read, peek).map_err(|error| self.read_failed(error))
    }

    #[inline]
    fn poll_receive(
        &self,
        cx: &Context<'_>,
        room: usize,
        read: impl FnMut(BorrowedFd<'_>) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        if let Err(error) = self.check_readable() {
            return refuse(cx, error);
        }
        match self.source.poll_io(cx, Direction::Read, read) {
            Poll::Ready(read) => Poll::Ready(self.after_read(room, read)),
            Poll::Pending => self.offer_read_ahead(room),
        }
    }

    #[inline]
    fn check_readable(&self) -> io::Result<()> {
        if self.link.is_open() && !self.source.is_closed() {
            return Ok(());
        }
        self.check()?;
        Err(Source::closed_error())
    }

    #[inline]
    fn after_read(&self, room: usize, read: io::Result<usize>) -> io::Result<usize> {
        match read {
            Ok(0) => self.reached_eof().map(|()| 0),
            Ok(count) => {
                self.ahead.note_read(count);
                // A FIFO can end without saying so to a reader that has not seen it block.
                if count < room && self.transport.is_socket() {
                    self.source.clear_ready(Interest::READABLE);
                }
                Ok(count)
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
        if !self.transport.is_socket() || error.kind() == io::ErrorKind::WouldBlock {
            return error;
        }
        self.fail(error);
        self.check().expect_err("it has just failed")
    }
}
