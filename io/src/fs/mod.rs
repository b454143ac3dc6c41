//! Files, on the thread pool, and watching them for changes.
//!
//! The functions here are those of [`std::fs`]. Each starts when it is first polled. On Linux, an
//! open for reading, a read or a `metadata` that the kernel's caches can answer needs no thread.
//!
//! # Cancelling
//!
//! An operation that changes something runs to its end even if its future is dropped, and teardown
//! waits for it. If it fails, the error hook is told. One that only looks is abandoned.

#[cfg_attr(not(target_os = "linux"), path = "uncached.rs")]
mod cached;
mod cursor;
mod events;
mod file;
mod functions;
mod open_file;
mod open_options;
mod outstanding;
mod poll;
mod pool;
mod queue;
mod read_dir;

pub use std::fs::{FileTimes, FileType, Metadata, Permissions};

pub use events::{FsEvent, FsEventKind, FsEvents};
pub use file::File;
pub use functions::*;
pub use open_options::{DirBuilder, OpenOptions};
pub(crate) use outstanding::{Barrier, finish_at_exit};
pub use poll::{Change, FsPoll};
pub use read_dir::{DirEntry, ReadDir, read_dir};

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

/// Forgets the loop that has ended.
pub(crate) fn clear() {
    outstanding::clear();
    queue::clear();
    #[cfg(target_os = "linux")]
    events::clear();
}

/// Polls the future in `slot`, if there is one, and takes it out when it is done.
fn poll_slot<T>(
    slot: &mut Option<impl Future<Output = io::Result<T>> + Unpin>,
    cx: &mut Context<'_>,
) -> Poll<io::Result<Option<T>>> {
    let Some(future) = slot else { return Poll::Ready(Ok(None)) };
    let result = ready!(Pin::new(future).poll(cx));
    *slot = None;
    Poll::Ready(result.map(Some))
}
