//! Reading, writing and seeking: all that uses a file's position.

use std::future::poll_fn;
use std::io::{self, IoSlice, Seek, SeekFrom};
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use phaseloop_executor::raw::{Cost, spend};
use rustix::io::retry_on_intr;
use tokio::io::{AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

use super::open_file::{Effect, Reply};
use super::{File, poll_slot};
use crate::sys;
use crate::traits::bridge;

/// The operations that are under way. Each is kept here, not in a future, so that none is lost.
#[derive(Default)]
pub(super) struct Cursor {
    reading: Option<Reply<(Vec<u8>, usize)>>,
    /// What has been read and not taken is `unread` of `buffer`. Only a dropped read leaves any.
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// How many changes the file had had when that read was asked for.
    changes_before_read: u64,
    /// Where the seek goes, from `start_seek` until `poll_complete` has its result.
    target: Option<SeekFrom>,
    seeking: Option<Reply<u64>>,
    flushing: Option<Reply<()>>,
    /// The most that one read or write takes.
    pub(super) limit: usize,
}

impl Cursor {
    pub(super) fn new() -> Self {
        Self { limit: 2 << 20, ..Self::default() }
    }

    /// Whether the kernel's position is where the user believes it to be.
    pub(super) fn is_settled(&self) -> bool {
        self.reading.is_none() && self.unread.is_empty() && self.held_seek().is_none()
    }

    /// A seek that is held back, since it must follow the undoing of a dropped read.
    fn held_seek(&self) -> Option<SeekFrom> {
        self.target.filter(|_| self.seeking.is_none())
    }

    /// Waits for the read that is under way. True if there was one.
    fn poll_reading(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let Some((buffer, count)) = ready!(poll_slot(&mut self.reading, cx))? else {
            return Poll::Ready(Ok(false));
        };
        self.buffer = buffer;
        self.unread = 0..count;
        Poll::Ready(Ok(true))
    }
}

impl File {
    /// Puts the kernel's position where the user believes it to be: undoes a dropped read, and then
    /// starts a seek that was held back.
    fn poll_settle_cursor(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let (cursor, file) = (&mut self.cursor, self.handle.get()?);
        let seek = |to| file.submit(Effect::Seek, "File::seek", move |it| (&*it.file).seek(to));
        // A read that failed has not moved it.
        drop(ready!(cursor.poll_reading(cx)));
        // A pipe or a terminal has no position, and keeps its input for the next read.
        if !cursor.unread.is_empty() && (&*self.std).stream_position().is_ok() {
            seek(SeekFrom::Current(-(mem::take(&mut cursor.unread).len() as i64)))?;
        }
        if let Some(to) = cursor.held_seek() {
            cursor.seeking = Some(seek(to)?);
        }
        Poll::Ready(Ok(()))
    }

    pub(super) async fn settle_cursor(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.poll_settle_cursor(cx)).await
    }

    /// Waits for every write so far.
    fn poll_written(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let file = self.handle.get()?;
        ready!(poll_slot(&mut self.cursor.flushing, cx))?;
        if file.owner.queue.unwritten() > 0 {
            self.cursor.flushing = Some(file.submit(Effect::None, "File::flush", |_| Ok(()))?);
            ready!(poll_slot(&mut self.cursor.flushing, cx))?;
        }
        ready!(spend(cx, Cost::Copy));
        Poll::Ready(file.check())
    }

    #[cfg(feature = "futures-io")]
    fn poll_seek_to(&mut self, cx: &mut Context<'_>, to: SeekFrom) -> Poll<io::Result<u64>> {
        let mut this = Pin::new(self);
        if this.cursor.target != Some(to) {
            drop(ready!(this.as_mut().poll_complete(cx)));
            this.as_mut().start_seek(to)?;
        }
        this.poll_complete(cx)
    }
}

impl AsyncRead for File {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        let (file, wanted) = (this.handle.get()?, buf.remaining().min(this.cursor.limit));
        // What a dropped read brought is out of date after a seek or a change.
        if this.cursor.held_seek().is_some()
            || this.cursor.changes_before_read != file.owner.changes.get()
        {
            ready!(this.poll_settle_cursor(cx))?;
            this.cursor.changes_before_read = file.owner.changes.get();
        }
        let cursor = &mut this.cursor;
        if wanted > 0 && cursor.unread.is_empty() && cursor.reading.is_none() {
            ready!(file.poll_input(cx))?;
            ready!(spend(cx, Cost::Syscall));
            let before = buf.filled().len();
            if sys::limited(buf, wanted, |room| file.read_cached(room, None), true)? {
                return Poll::Ready(Ok(()));
            }
            // A read is not short only because the cache was, so what that had waits for the rest.
            let (mut buffer, cached) = (mem::take(&mut cursor.buffer), buf.filled().len() - before);
            buffer.splice(..cached.min(buffer.len()), buf.filled()[before..].iter().copied());
            buf.set_filled(before);
            cursor.reading = Some(file.submit(Effect::None, "File::read", move |it| {
                buffer.resize(buffer.len().max(wanted), 0);
                match retry_on_intr(|| rustix::io::read(&it.file, &mut buffer[cached..wanted])) {
                    Err(errno) if cached == 0 => Err(errno.into()),
                    read => Ok((buffer, cached + read.unwrap_or(0))),
                }
            })?);
        }
        ready!(cursor.poll_reading(cx))?;
        let count = cursor.unread.len().min(wanted);
        buf.put_slice(&cursor.buffer[cursor.unread.clone()][..count]);
        cursor.unread.start += count;
        // At the end of the file, which may then stay open for long.
        if cursor.unread.is_empty() && count < wanted {
            cursor.buffer = Vec::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for File {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let file = this.handle.get()?;
        ready!(spend(cx, Cost::Check));
        ready!(this.poll_settle_cursor(cx))?;
        loop {
            let accepted = file.write(slices, this.cursor.limit)?;
            if accepted > 0 || slices.iter().all(|slice| slice.is_empty()) {
                return Poll::Ready(Ok(accepted));
            }
            ready!(this.poll_written(cx))?;
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().poll_written(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(cx)
    }
}

impl AsyncSeek for File {
    fn start_seek(self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        let this = self.get_mut();
        // A seek that was dropped still happens, but nobody wants its result any more.
        let is_held = this.cursor.seeking.take().is_none() && this.cursor.target.is_some();
        if is_held && matches!(to, SeekFrom::Current(_)) {
            return Err(io::Error::other("another seek is under way: call `poll_complete` first"));
        }
        // Only the end of a file can be something that the kernel has to ask for.
        let is_quick = this.cursor.is_settled() && !matches!(to, SeekFrom::End(_));
        if is_quick && this.handle.get().is_ok_and(|file| file.is_local && file.is_at_rest()) {
            this.cursor.target = None;
            return (&*this.std).seek(to).map(drop);
        }
        this.cursor.target = Some(to);
        // If it has to wait, whatever is polled next starts it.
        match this.poll_settle_cursor(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(started) => started,
            Poll::Pending => Ok(()),
        }
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        let this = self.get_mut();
        ready!(this.poll_settle_cursor(cx))?;
        let file = this.handle.get()?;
        if this.cursor.seeking.is_none() {
            // What has no position must not fail every `seek`, which starts with this call.
            let position = |mut file: &std::fs::File| Ok(file.stream_position().unwrap_or(0));
            if file.owner.queue.is_idle() {
                return spend(cx, Cost::Check).map(|()| position(&this.std));
            }
            this.cursor.seeking =
                Some(file.submit(Effect::None, "File::seek", move |it| position(&it.file))?);
        }
        let sought = ready!(poll_slot(&mut this.cursor.seeking, cx));
        this.cursor.target = None;
        Poll::Ready(sought.map(Option::unwrap_or_default))
    }
}

bridge!(AsyncRead for [] File);
bridge!(AsyncWrite for [] File);
bridge!(AsyncSeek for [] File);
