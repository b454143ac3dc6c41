//! Copying from a reader to a writer, with a buffer that suits the source.
//!
//! It starts small, grows while reads keep filling it, and goes back to the loop whenever the source
//! has nothing. So a file is copied in large pieces, and an idle connection holds no memory.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::{Cost, spend};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite};

use crate::buffer::{Buffer, COPY_POOL, Pool, READ_POOL};
use crate::cooperative::Cooperative;
use crate::sys;

/// Copies all that `reader` gives to `writer`, and says how much that was. `writer` is flushed at the
/// end, and whenever `reader` has to wait.
///
/// # Cancelling
///
/// What has been read and not yet written is lost.
pub async fn copy<R, W>(reader: &mut R, writer: &mut W) -> io::Result<u64>
where
    R: AsyncRead + Unpin + ?Sized,
    W: AsyncWrite + Unpin + ?Sized,
{
    let mut transfer = Transfer::default();
    poll_fn(|cx| transfer.poll(cx, Pin::new(reader), Pin::new(writer))).await
}

/// [`copy`], out of the reader's own buffer. Cancelling it loses nothing.
pub async fn copy_buf<R, W>(reader: &mut R, writer: &mut W) -> io::Result<u64>
where
    R: AsyncBufRead + Unpin + ?Sized,
    W: AsyncWrite + Unpin + ?Sized,
{
    tokio::io::copy_buf(&mut Cooperative(reader), writer).await
}

/// [`copy`], both ways at once. When one side's input ends, the other side is shut down. It gives the
/// counts from `a` to `b` and from `b` to `a`, and cancelling it loses what it does there.
pub async fn copy_bidirectional<A, B>(a: &mut A, b: &mut B) -> io::Result<(u64, u64)>
where
    A: AsyncRead + AsyncWrite + Unpin + ?Sized,
    B: AsyncRead + AsyncWrite + Unpin + ?Sized,
{
    let (mut there, mut back, mut a_leads) = (Transfer::default(), Transfer::default(), false);
    poll_fn(|cx| {
        // They take turns to go first, or one that uses up the budget would starve the other.
        a_leads = !a_leads;
        let (sent, received);
        if a_leads {
            sent = there.poll_to_shutdown(cx, Pin::new(a), Pin::new(b))?;
            received = back.poll_to_shutdown(cx, Pin::new(b), Pin::new(a))?;
        } else {
            received = back.poll_to_shutdown(cx, Pin::new(b), Pin::new(a))?;
            sent = there.poll_to_shutdown(cx, Pin::new(a), Pin::new(b))?;
        }
        Poll::Ready(Ok((ready!(sent), ready!(received))))
    })
    .await
}

#[derive(Default)]
struct Transfer {
    unwritten: Buffer,
    copied: u64,
    /// Whether the last read brought more than a small buffer holds.
    is_bulk: bool,
    needs_flush: bool,
    stage: Stage,
}

#[derive(Default, PartialEq, PartialOrd)]
enum Stage {
    #[default]
    Copying,
    InputEnded,
    Flushed,
    ShutDown,
}

impl Transfer {
    fn poll(
        &mut self,
        cx: &mut Context<'_>,
        mut reader: Pin<&mut (impl AsyncRead + ?Sized)>,
        mut writer: Pin<&mut (impl AsyncWrite + ?Sized)>,
    ) -> Poll<io::Result<u64>> {
        while self.stage == Stage::Copying {
            ready!(spend(cx, Cost::Check));
            if !self.unwritten.is_empty() {
                ready!(retrying(|| self.poll_write(cx, writer.as_mut())))?;
            } else if retrying(|| self.poll_read(cx, reader.as_mut()))?.is_pending() {
                // More input may depend on the writer's peer getting what it holds.
                if self.needs_flush {
                    ready!(retrying(|| writer.as_mut().poll_flush(cx)))?;
                    self.needs_flush = false;
                }
                return Poll::Pending;
            }
        }
        if self.stage == Stage::InputEnded {
            ready!(retrying(|| writer.as_mut().poll_flush(cx)))?;
            self.stage = Stage::Flushed;
        }
        Poll::Ready(Ok(self.copied))
    }

    fn poll_to_shutdown(
        &mut self,
        cx: &mut Context<'_>,
        reader: Pin<&mut (impl AsyncRead + ?Sized)>,
        mut writer: Pin<&mut (impl AsyncWrite + ?Sized)>,
    ) -> Poll<io::Result<u64>> {
        ready!(self.poll(cx, reader, writer.as_mut()))?;
        if self.stage < Stage::ShutDown {
            ready!(retrying(|| writer.as_mut().poll_shutdown(cx)))?;
            self.stage = Stage::ShutDown;
        }
        Poll::Ready(Ok(self.copied))
    }

    fn pool(&self) -> Pool {
        if self.is_bulk { COPY_POOL } else { READ_POOL }
    }

    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        reader: Pin<&mut (impl AsyncRead + ?Sized)>,
    ) -> Poll<io::Result<()>> {
        let mut bytes = self.pool().take();
        let read = sys::append(&mut bytes, |room| reader.poll_read(cx, room));
        if bytes.is_empty() {
            self.pool().give(bytes);
            return read.map_ok(|()| self.stage = Stage::InputEnded);
        }
        self.unwritten = Buffer::holding(bytes);
        read
    }

    fn poll_write(
        &mut self,
        cx: &mut Context<'_>,
        writer: Pin<&mut (impl AsyncWrite + ?Sized)>,
    ) -> Poll<io::Result<()>> {
        let count = ready!(writer.poll_write(cx, self.unwritten.bytes()))?;
        if count == 0 {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        (self.copied, self.needs_flush) = (self.copied + count as u64, true);
        if let Some(bytes) = self.unwritten.consume(count) {
            let was_large = bytes.len() >= READ_POOL.capacity;
            self.pool().give(bytes);
            self.is_bulk = was_large;
        }
        Poll::Ready(Ok(()))
    }
}

fn retrying(mut operation: impl FnMut() -> Poll<io::Result<()>>) -> Poll<io::Result<()>> {
    loop {
        match operation() {
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            polled => return polled,
        }
    }
}
