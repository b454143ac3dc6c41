//! Buffered reading, for sockets and pipes alike.
//!
//! A plain read takes from the kernel only what it was asked for, so nothing is stranded in the loop
//! when a descriptor is handed on. Only `fill_buf` reads ahead.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use phaseloop_executor::raw::{Cost, Handle, Kind, spend};
use tokio::io::ReadBuf;

use crate::buffer::{Buffer, READ_POOL};
use crate::sys;

/// A kind of handle that can be read.
pub(crate) trait Reader: Kind {
    /// `buf` has room.
    fn poll_read(&self, cx: &Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>>;
    fn try_read(&self, buf: &mut ReadBuf<'_>) -> io::Result<()>;
    /// `poll_read`, of bytes that the user has not asked for yet.
    #[inline]
    fn poll_read_ahead(&self, cx: &Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.poll_read(cx, buf)
    }
    /// Says whether its user holds input that it has not consumed.
    fn set_has_unread(&self, _: bool) {}
}

/// What `fill_buf` lends. It lives in the user's half, so that it outlives the loop if need be.
#[derive(Default)]
pub(crate) struct Input(Mutex<Buffer>);

impl Input {
    #[inline]
    fn buffer_mut(&mut self) -> &mut Buffer {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn buffer(&self) -> MutexGuard<'_, Buffer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn len(&self) -> usize {
        self.buffer().len()
    }

    /// Copies what is buffered without taking it, and says how much.
    pub(crate) fn peek(&self, buf: &mut ReadBuf<'_>) -> usize {
        copy_out(&self.buffer(), buf)
    }

    #[inline]
    pub(crate) fn poll_read(
        &mut self,
        reader: &Handle<impl Reader>,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (kind, buffer) = (reader.get()?, self.buffer_mut());
        if buf.remaining() == 0 {
            return spend(cx, Cost::Check).map(Ok);
        }
        if buffer.is_empty() {
            return kind.poll_read(cx, buf);
        }
        let count = copy_out(buffer, buf);
        consume(reader, buffer, count);
        Poll::Ready(Ok(()))
    }

    #[inline]
    pub(crate) fn poll_fill_buf(
        &mut self,
        reader: &Handle<impl Reader>,
        cx: &Context<'_>,
    ) -> Poll<io::Result<&[u8]>> {
        let buffer = self.buffer_mut();
        if buffer.is_empty() {
            let (reader, mut bytes) = (reader.get()?, READ_POOL.take());
            let read = sys::append(&mut bytes, |room| reader.poll_read_ahead(cx, room));
            if bytes.is_empty() {
                READ_POOL.give(bytes);
            } else {
                reader.set_has_unread(true);
                *buffer = Buffer::holding(bytes);
            }
            ready!(read)?;
        }
        Poll::Ready(Ok(buffer.bytes()))
    }

    #[inline]
    pub(crate) fn consume(&mut self, reader: &Handle<impl Reader>, count: usize) {
        consume(reader, self.buffer_mut(), count);
    }

    pub(crate) fn try_read(
        &self,
        reader: &Handle<impl Reader>,
        buf: &mut ReadBuf<'_>,
    ) -> io::Result<usize> {
        let (kind, before) = (reader.get()?, buf.filled().len());
        match self.peek(buf) {
            0 if buf.remaining() > 0 => kind.try_read(buf)?,
            count => consume(reader, &mut self.buffer(), count),
        }
        Ok(buf.filled().len() - before)
    }

    pub(crate) fn try_read_vectored(
        &self,
        reader: &Handle<impl Reader>,
        bufs: &mut [io::IoSliceMut<'_>],
    ) -> io::Result<usize> {
        let first = bufs.iter_mut().find(|buf| !buf.is_empty());
        first.map_or(Ok(0), |buf| self.try_read(reader, &mut ReadBuf::new(buf)))
    }

    pub(crate) fn try_read_buf(
        &self,
        reader: &Handle<impl Reader>,
        buf: &mut impl bytes::BufMut,
    ) -> io::Result<usize> {
        sys::append(buf, |room| self.try_read(reader, room))
    }

    /// Fails if a read of the user's own would overtake what is buffered.
    pub(crate) fn require_empty(&self) -> io::Result<()> {
        match self.len() {
            0 => Ok(()),
            _ => Err(io::Error::other("the stream has buffered input, which must be read first")),
        }
    }
}

#[inline]
fn copy_out(buffer: &Buffer, buf: &mut ReadBuf<'_>) -> usize {
    let count = buffer.len().min(buf.remaining());
    buf.put_slice(&buffer.bytes()[..count]);
    count
}

#[inline]
fn consume(reader: &Handle<impl Reader>, buffer: &mut Buffer, count: usize) {
    if let Some(memory) = buffer.consume(count)
        && let Ok(reader) = reader.get()
    {
        reader.set_has_unread(false);
        READ_POOL.give(memory);
    }
}

/// An error that every retry would give again. It costs budget, or a retry loop would stop the turn.
#[cold]
pub(crate) fn refuse<T>(cx: &Context<'_>, error: io::Error) -> Poll<io::Result<T>> {
    spend(cx, Cost::Check).map(|()| Err(error))
}

/// The inner error of an `into_std` that would have lost bytes. It holds the stream, which
/// [`io::Error::downcast`] gets back. If it is dropped, the stream closes as usual.
#[derive(Debug)]
pub struct StillBuffered<T> {
    stream: T,
    unread: usize,
    unsent: usize,
}

impl<T: fmt::Debug + Send + Sync + 'static> StillBuffered<T> {
    /// Gives `stream` back if it holds nothing.
    pub(crate) fn check(stream: T, unread: usize, unsent: usize) -> io::Result<T> {
        if unread == 0 && unsent == 0 {
            return Ok(stream);
        }
        Err(io::Error::new(io::ErrorKind::WouldBlock, Self { stream, unread, unsent }))
    }
}

impl<T> StillBuffered<T> {
    /// The stream, with nothing lost.
    pub fn into_inner(self) -> T {
        self.stream
    }
}

impl<T> fmt::Display for StillBuffered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { unread, unsent, .. } = self;
        write!(
            f,
            "the stream still holds {unread} unread and {unsent} unsent bytes: read and flush them first"
        )
    }
}

impl<T: fmt::Debug> std::error::Error for StillBuffered<T> {}
