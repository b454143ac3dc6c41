//! The `kv_server` example's own command loop, which makes one write for each reply.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, BufReader, BufWriter, ReadBuf};

use super::portable::echo::serve;
use super::rt;
use crate::workloads::{Writes, kv};

pub async fn server(writes: Writes) -> io::Result<Infallible> {
    let store = Rc::new(kv::Store::default());
    serve(|stream| {
        let (stream, store) = (BufReader::new(BufWriter::new(stream)), store.clone());
        let mut stream = Flushing { stream, writes, has_written: false };
        async move { kv::serve(&mut stream, &store, pending()).await }
    })
    .await
}

/// Flushes after each reply, or if batched by hand, only when no command is waiting.
struct Flushing {
    stream: BufReader<BufWriter<rt::TcpStream>>,
    writes: Writes,
    has_written: bool,
}

impl AsyncBufRead for Flushing {
    fn poll_fill_buf(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        if self.has_written
            && (self.writes != Writes::HandBatched || self.stream.buffer().is_empty())
        {
            ready!(self.as_mut().poll_flush(cx))?;
            self.has_written = false;
        }
        Pin::new(&mut self.get_mut().stream).poll_fill_buf(cx)
    }

    fn consume(mut self: Pin<&mut Self>, count: usize) {
        Pin::new(&mut self.stream).consume(count);
    }
}

impl AsyncRead for Flushing {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buf)
    }
}

impl AsyncWrite for Flushing {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.has_written = true;
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
