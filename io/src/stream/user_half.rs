//! The half of a stream that its user holds.

use std::fmt;
use std::io::{self, IoSlice};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use phaseloop_executor::Closing;
use phaseloop_executor::raw::{Cost, Handle, Site, spend};
use tokio::io::ReadBuf;

use super::{Buffer, Ending, Stream, Transport};
use crate::reactor::{Interest, Lent, Ready, Source, try_reactor};

pub(crate) struct StreamEnd {
    /// What `fill_buf` lends. It lives here, not in the loop, so that it outlives the loop if need be.
    inbox: Mutex<Buffer>,
    /// Ahead of the handle, so that a drop ends the loan before it starts the close.
    lent: Lent,
    pub(crate) handle: Handle<Stream>,
}

impl StreamEnd {
    /// With an error in place of a descriptor, every operation gives that error.
    #[track_caller]
    pub(crate) fn open(
        name: &'static str,
        site: Site,
        fd: io::Result<OwnedFd>,
        transport: Transport,
    ) -> Self {
        let handle = Handle::open(name, site, |link| Stream::new(link, fd, transport));
        let stream = handle.local();
        stream.source.set_observer(&stream);
        Self::of(handle)
    }

    /// [`open`](Self::open), for a descriptor that a user has had.
    #[track_caller]
    pub(crate) fn adopt(
        name: &'static str,
        site: Site,
        fd: OwnedFd,
        transport: Transport,
    ) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&fd, true)?;
        let end = Self::open(name, site, Ok(fd), transport);
        end.handle.local().is_exposed.set(true);
        Ok(end)
    }

    fn of(handle: Handle<Stream>) -> Self {
        Self { inbox: Mutex::default(), lent: Lent::default(), handle }
    }

    /// Another end, for writing.
    #[track_caller]
    pub(crate) fn share(&self) -> Self {
        Self::of(self.handle.share())
    }

    // ---- Reading ----

    #[inline]
    pub(crate) fn poll_read(
        &mut self,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let stream = self.handle.get()?;
        let inbox = self.inbox.get_mut().unwrap_or_else(PoisonError::into_inner);
        stream.deliver_read_ahead(inbox);
        if inbox.is_empty() {
            return stream.poll_read(cx, buf);
        }
        let count = copy_out(inbox, buf);
        consume(&self.handle, inbox, count);
        Poll::Ready(Ok(()))
    }

    #[inline]
    pub(crate) fn poll_fill_buf(&mut self, cx: &Context<'_>) -> Poll<io::Result<&[u8]>> {
        let inbox = self.inbox.get_mut().unwrap_or_else(PoisonError::into_inner);
        if inbox.is_empty() {
            let stream = self.handle.get()?;
            stream.deliver_read_ahead(inbox);
            if inbox.is_empty() {
                *inbox = ready!(stream.poll_read_buffer(cx))?;
            }
        }
        Poll::Ready(Ok(inbox.bytes()))
    }

    #[inline]
    pub(crate) fn consume(&mut self, count: usize) {
        consume(&self.handle, self.inbox.get_mut().unwrap_or_else(PoisonError::into_inner), count);
    }

    pub(crate) fn try_read(&self, buf: &mut [u8]) -> io::Result<usize> {
        let stream = self.handle.get()?;
        let mut inbox = self.inbox(&stream);
        if inbox.is_empty() {
            drop(inbox);
            return stream.try_read(buf);
        }
        let count = copy_out(&inbox, &mut ReadBuf::new(buf));
        consume(&self.handle, &mut inbox, count);
        Ok(count)
    }

    pub(crate) fn poll_peek(
        &self,
        cx: &Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<usize>> {
        let stream = self.handle.get()?;
        if self.inbox(&stream).is_empty() {
            return stream.poll_peek(cx, buf);
        }
        ready!(spend(cx, Cost::Check));
        let buffered = copy_out(&self.inbox(&stream), buf);
        // An error stays with the stream, for the read that gets that far.
        let beyond = if buf.remaining() > 0 { stream.poll_peek(cx, buf) } else { Poll::Pending };
        Poll::Ready(Ok(buffered + if let Poll::Ready(Ok(more)) = beyond { more } else { 0 }))
    }

    pub(crate) fn poll_ready(
        &self,
        cx: &Context<'_>,
        interest: Interest,
    ) -> Poll<io::Result<Ready>> {
        let stream = self.handle.get()?;
        let asks_the_kernel = || self.inbox(&stream).is_empty() && stream.link.is_open();
        let readable = match interest.is_readable() {
            true if asks_the_kernel() => {
                stream.source.poll_ready(cx, Interest::READABLE)?.is_ready()
            }
            true => spend(cx, Cost::Check).is_ready(),
            false => false,
        };
        let writable = interest.is_writable() && stream.poll_writable(cx)?.is_ready();
        if readable || writable {
            Poll::Ready(Ok(Ready::new(readable, writable)))
        } else {
            Poll::Pending
        }
    }

    fn inbox(&self, stream: &Stream) -> MutexGuard<'_, Buffer> {
        let mut inbox = self.inbox.lock().unwrap_or_else(PoisonError::into_inner);
        stream.deliver_read_ahead(&mut inbox);
        inbox
    }

    // ---- Writing ----

    #[inline]
    pub(crate) fn poll_write(
        &self,
        cx: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.handle.get()?.poll_write(cx, slices)
    }

    #[inline]
    pub(crate) fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        self.handle.get()?.try_write(bytes)
    }

    pub(crate) fn poll_flush(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        self.handle.get()?.poll_flush(cx)
    }

    pub(crate) fn poll_shutdown(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let stream = self.handle.get()?;
        stream.begin_end();
        stream.poll_flush(cx)
    }

    pub(crate) fn end(&self) -> Ending {
        self.handle
            .get()
            .map_or_else(|cause| Ending::ready(Err(cause.into())), |stream| stream.end())
    }

    #[track_caller]
    pub(crate) fn set_batching(&self, on: bool) {
        self.handle.local().set_batching(on);
    }

    #[track_caller]
    pub(crate) fn queued(&self) -> usize {
        self.handle.local().queued()
    }

    // ---- The descriptor ----

    pub(crate) fn with_fd<T>(
        &self,
        use_it: impl FnOnce(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.handle.get()?.source.with_fd(use_it)
    }

    /// [`with_fd`](Self::with_fd), for a change that the close must look out for.
    pub(crate) fn expose<T>(
        &self,
        change: impl FnOnce(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.handle.get()?.is_exposed.set(true);
        self.with_fd(change)
    }

    /// A user's own system call, made in its place among the stream's reads and writes.
    pub(crate) fn try_custom_io<T>(
        &self,
        interest: Interest,
        operation: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let stream = self.handle.get()?;
        stream.send_queued();
        if interest.is_readable() && !self.inbox(&stream).is_empty() {
            return Err(io::Error::other(
                "the stream has buffered input, which must be read first",
            ));
        }
        if interest.is_writable() && stream.queued() > 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        stream.source.try_custom_io(interest, operation)
    }

    /// Waits for the kernel's own word, after `try_custom_io` has given `WouldBlock`.
    pub(crate) fn poll_kernel_ready(
        &self,
        cx: &Context<'_>,
        interest: Interest,
    ) -> Poll<io::Result<Ready>> {
        self.handle.get()?.source.poll_ready(cx, interest)
    }

    #[track_caller]
    pub(crate) fn lend_fd(&self) -> BorrowedFd<'_> {
        if let Ok(stream) = self.handle.get() {
            stream.is_exposed.set(true);
            stream.forbid_read_ahead();
            stream.send_queued();
        }
        self.lent.get(|| self.handle.local().source.clone())
    }

    /// Gives up the descriptor, unless that would strand bytes. Then the error has the stream, as
    /// `wrap` makes it.
    pub(crate) fn into_fd<T: fmt::Debug + Send + Sync + 'static>(
        mut self,
        wrap: fn(Self) -> T,
    ) -> io::Result<OwnedFd> {
        let stream = self.handle.get()?;
        stream.send_queued();
        stream.check()?;
        let (unread, unsent) = (self.inbox(&stream).len(), stream.queued());
        if unread > 0 || unsent > 0 {
            let buffered = StillBuffered { stream: wrap(self), unread, unsent };
            return Err(io::Error::new(io::ErrorKind::WouldBlock, buffered));
        }
        self.lent.end();
        stream.source.release().ok_or_else(Source::closed_error)
    }

    pub(crate) fn close(&mut self) -> Closing {
        self.lent.end();
        self.handle.close()
    }

    pub(crate) fn destroy(&self, always_reset: bool) -> Closing {
        self.handle.on_loop(move |stream| stream.destroy(always_reset));
        self.handle.close()
    }
}

#[inline]
fn copy_out(inbox: &Buffer, buf: &mut ReadBuf<'_>) -> usize {
    let count = inbox.len().min(buf.remaining());
    buf.put_slice(&inbox.bytes()[..count]);
    count
}

#[inline]
fn consume(handle: &Handle<Stream>, inbox: &mut Buffer, count: usize) {
    if let Some(memory) = inbox.consume(count)
        && let (Ok(stream), Some(reactor)) = (handle.get(), try_reactor())
    {
        stream.has_unread.set(false);
        reactor.streams.read_buffers.give(memory);
    }
}

/// The inner error of an `into_std` that would have lost bytes. It holds the stream, which
/// [`io::Error::downcast`] gets back. If it is dropped, the stream closes as usual.
#[derive(Debug)]
pub struct StillBuffered<T> {
    stream: T,
    unread: usize,
    unsent: usize,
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
