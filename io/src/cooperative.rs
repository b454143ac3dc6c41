//! Readers and writers that never have to wait, and so must pay the task's budget to let it yield.

use std::io::{self, IoSlice, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::{Cost, spend};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncSeek, AsyncWrite, ReadBuf};

/// A reader or a writer whose every operation is charged to the task's budget.
#[derive(Debug)]
pub struct Cooperative<T>(pub(crate) T);

/// The reader of [`repeat`].
pub type Repeat = Cooperative<tokio::io::Repeat>;
/// The reader and writer of [`empty`].
pub type Empty = Cooperative<tokio::io::Empty>;
/// The writer of [`sink`].
pub type Sink = Cooperative<tokio::io::Sink>;

/// A reader that gives `byte` for ever.
pub fn repeat(byte: u8) -> Repeat {
    Cooperative(tokio::io::repeat(byte))
}

/// A reader that is always at its end, and a writer that discards.
pub fn empty() -> Empty {
    Cooperative(tokio::io::empty())
}

/// A writer that discards.
pub fn sink() -> Sink {
    Cooperative(tokio::io::sink())
}

impl<T: Unpin> Cooperative<T> {
    fn charged(self: Pin<&mut Self>, cx: &Context<'_>) -> Poll<Pin<&mut T>> {
        spend(cx, Cost::Syscall).map(|()| Pin::new(&mut self.get_mut().0))
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Cooperative<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.charged(cx)).poll_read(cx, buf)
    }
}

impl<T: AsyncBufRead + Unpin> AsyncBufRead for Cooperative<T> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        ready!(self.charged(cx)).poll_fill_buf(cx)
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        Pin::new(&mut self.0).consume(count);
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Cooperative<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.charged(cx)).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.charged(cx)).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.charged(cx)).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.charged(cx)).poll_shutdown(cx)
    }
}

impl<T: AsyncSeek + Unpin> AsyncSeek for Cooperative<T> {
    fn start_seek(mut self: Pin<&mut Self>, to: SeekFrom) -> io::Result<()> {
        Pin::new(&mut self.0).start_seek(to)
    }

    fn poll_complete(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        ready!(self.charged(cx)).poll_complete(cx)
    }
}
