//! Reading, writing and seeking: all that uses a file's position.

use std::future::poll_fn;
use std::io::{self, IoSlice, Read, Seek, SeekFrom};
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::{Cost, Job, JobClass, spend};
use tokio::io::{AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

use super::File;
use crate::futures_io::bridge;

const LARGEST_READ: usize = 2 << 20;

/// The operations that are under way. Each is kept here, not in a future, so that none is lost.
#[derive(Default)]
pub(super) struct Cursor {
    reading: Option<Job<(Vec<u8>, io::Result<usize>)>>,
    /// What has been read and not taken is `unread` of `buffer`. Only a dropped read leaves any.
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
    seeking: Option<(SeekFrom, Job<io::Result<u64>>)>,
    position: u64,
    flushing: Option<Job<()>>,
}

/// Polls the job in `slot`, if there is one, and takes it out when it is done.
fn poll_slot<T>(slot: &mut Option<Job<T>>, cx: &mut Context<'_>) -> Poll<io::Result<Option<T>>> {
    let Some(job) = slot else { return Poll::Ready(Ok(None)) };
    let result = ready!(Pin::new(job).poll(cx));
    *slot = None;
    Poll::Ready(result.map(Some))
}

impl Cursor {
    /// Waits for the read that is under way. True if there was one.
    fn poll_reading(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<bool>> {
        let Some((buffer, count)) = ready!(poll_slot(&mut self.reading, cx))? else {
            return Poll::Ready(Ok(false));
        };
        self.buffer = buffer;
        self.unread = 0..count?;
        Poll::Ready(Ok(true))
    }
}

impl File {
    /// Puts the kernel's position back where the user believes it to be, after a dropped read.
    fn poll_settle_cursor(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A read that failed has not moved it.
        drop(ready!(self.cursor.poll_reading(cx)));
        if !self.cursor.unread.is_empty() {
            let file = self.handle.get()?;
            // A pipe or a terminal has no position, and keeps its input for the next read.
            if (&*file.strand.file()?).stream_position().is_ok() {
                let back = -(mem::take(&mut self.cursor.unread).len() as i64);
                file.submit(JobClass::Query, "File::seek", move |strand| {
                    (&*strand.file()?).seek_relative(back)
                })
                .detach();
            }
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
        if file.strand.unwritten() > 0 {
            self.cursor.flushing = Some(file.submit(JobClass::Query, "File::flush", |_| ()));
            ready!(poll_slot(&mut self.cursor.flushing, cx))?;
        }
        ready!(spend(cx, Cost::Copy));
        Poll::Ready(file.check())
    }

    #[cfg(feature = "futures-io")]
    fn poll_seek_to(&mut self, cx: &mut Context<'_>, to: SeekFrom) -> Poll<io::Result<u64>> {
        let mut this = Pin::new(self);
        if this.cursor.seeking.as_ref().is_none_or(|(under_way, _)| *under_way != to) {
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
        let Self { cursor, handle, .. } = self.get_mut();
        let (file, wanted) = (handle.get()?, buf.remaining().min(LARGEST_READ));
        if wanted > 0 && cursor.unread.is_empty() && cursor.reading.is_none() {
            let mut buffer = mem::take(&mut cursor.buffer);
            cursor.reading = Some(file.submit(JobClass::Query, "File::read", move |strand| {
                buffer.resize(buffer.len().max(wanted), 0);
                let count =
                    strand.file().and_then(|file| read_retrying(&file, &mut buffer[..wanted]));
                (buffer, count)
            }));
        }
        ready!(cursor.poll_reading(cx))?;
        let count = cursor.unread.len().min(wanted);
        buf.put_slice(&cursor.buffer[cursor.unread.clone()][..count]);
        cursor.unread.start += count;
        Poll::Ready(Ok(()))
    }
}

fn read_retrying(mut file: &std::fs::File, buf: &mut [u8]) -> io::Result<usize> {
    loop {
        match file.read(buf) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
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
        if !file.link.is_open() {
            return Poll::Ready(Err(io::Error::other("the file has been closed")));
        }
        ready!(spend(cx, Cost::Check));
        ready!(this.poll_settle_cursor(cx))?;
        loop {
            let (accepted, runner) =
                file.strand.write(slices).inspect_err(|_| file.link.error_was_seen())?;
            file.start(JobClass::Change, runner);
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
        let Self { cursor, handle, .. } = self.get_mut();
        if cursor.reading.is_some() || cursor.seeking.is_some() {
            return Err(io::Error::other(
                "another operation is under way: call `poll_complete` first",
            ));
        }
        let job = handle
            .get()?
            .submit(JobClass::Query, "File::seek", move |strand| (&*strand.file()?).seek(to));
        cursor.seeking = Some((to, job));
        Ok(())
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        let this = self.get_mut();
        if let Some((_, job)) = &mut this.cursor.seeking {
            let position = ready!(Pin::new(job).poll(cx));
            this.cursor.seeking = None;
            this.cursor.position = position??;
        }
        ready!(this.poll_settle_cursor(cx))?;
        Poll::Ready(Ok(this.cursor.position))
    }
}

bridge!(AsyncRead for [] File);
bridge!(AsyncWrite for [] File);
bridge!(AsyncSeek for [] File);
