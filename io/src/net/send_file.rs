//! Sending part of a file: straight from the page cache where that is safe, and otherwise by a copy.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::ops::{Bound, Range, RangeBounds};
use std::task::{Context, Poll, ready};

use phaseloop_executor::consume_budget;
use phaseloop_executor::raw::spend_on_bytes;

use crate::buffer::COPY_POOL;
use crate::fs::File;
use crate::signal::is_sigpipe_ignored;
use crate::socket::Socket;
use crate::stream::StreamHandle;

/// How much of the file is found to be cached at a time.
const PIECE: u64 = 2 << 20;

impl StreamHandle {
    pub(crate) async fn send_file(
        &self,
        file: &File,
        range: impl RangeBounds<u64>,
    ) -> io::Result<u64> {
        let Range { start, end } = bounds(range);
        consume_budget().await;
        // sendfile(2) has no way to say that a broken pipe should raise no signal.
        let may_splice = self.socket()?.has_linux_calls() && is_sigpipe_ignored();
        let length = if may_splice { file.length_if_local()? } else { None };
        let (mut at, end) = (start, end.min(length.unwrap_or(end)));
        while at < end {
            let piece = at..end.min(at.saturating_add(PIECE));
            let sent = match length.is_some() && file.is_cached(piece.clone())? {
                true => self.splice(file, piece).await?,
                false => self.copy(file, piece).await?,
            };
            if sent == 0 {
                break;
            }
            at += sent;
        }
        Ok(at - start)
    }

    async fn splice(&self, file: &File, piece: Range<u64>) -> io::Result<u64> {
        let send = |cx: &mut Context<'_>| {
            let send = |socket: &Socket| socket.send_file(file.descriptor(), piece.clone());
            let sent = ready!(self.handle.get()?.poll_send_with(cx, send))?;
            spend_on_bytes(sent);
            Poll::Ready(Ok(sent as u64))
        };
        poll_fn(send).await
    }

    async fn copy(&self, file: &File, piece: Range<u64>) -> io::Result<u64> {
        let most = (piece.end - piece.start).min(COPY_POOL.capacity as u64) as usize;
        let bytes = file.read_onto(COPY_POOL.take(), most, piece.start).await?;
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let written = poll_fn(|cx| self.handle.get()?.poll_write(cx, &[IoSlice::new(rest)]));
            rest = &rest[written.await?..];
        }
        let count = bytes.len() as u64;
        COPY_POOL.give(bytes);
        Ok(count)
    }
}

fn bounds(range: impl RangeBounds<u64>) -> Range<u64> {
    let start = match range.start_bound() {
        Bound::Included(start) => *start,
        Bound::Excluded(start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(end) => end.saturating_add(1),
        Bound::Excluded(end) => *end,
        Bound::Unbounded => u64::MAX,
    };
    // No file is longer, and the kernel refuses an offset that is.
    start..end.min(i64::MAX as u64)
}
