//! Files, on the thread pool, and watching them for changes.
//!
//! The functions here are those of [`std::fs`]. Each starts when it is first polled.
//!
//! # Cancelling
//!
//! An operation that changes something runs to its end even if its future is dropped, and teardown
//! waits for it. One that only looks is abandoned.

mod events;
mod file;
mod file_io;
mod functions;
#[cfg(target_os = "linux")]
mod inotify;
mod open_options;
mod poll;
mod read_dir;
mod strand;

pub use std::fs::{FileType, Metadata, Permissions};

pub use events::{FsEvent, FsEventKind, FsEvents};
pub use file::File;
pub use functions::*;
#[cfg(target_os = "linux")]
pub(crate) use inotify::Inotify;
pub use open_options::{DirBuilder, OpenOptions};
pub use poll::{Change, FsPoll};
pub use read_dir::{DirEntry, ReadDir, read_dir};

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::{Job, JobClass, Site};

use crate::reactor::made_room_after;

/// Runs `work` on the pool, from the first poll, and again if it lacked a descriptor that could be
/// freed.
async fn on_pool<T: Send + 'static>(
    class: JobClass,
    kind: &'static str,
    site: Site,
    mut work: impl Fn() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    loop {
        match Job::spawn(class, kind, site, || (work(), work)).await? {
            (Err(error), again) if made_room_after(&error) => work = again,
            (result, _) => return result,
        }
    }
}

/// Polls the job in `slot`, if there is one, and takes it out when it is done.
fn poll_slot<T>(slot: &mut Option<Job<T>>, cx: &mut Context<'_>) -> Poll<io::Result<Option<T>>> {
    let Some(job) = slot else { return Poll::Ready(Ok(None)) };
    let result = ready!(Pin::new(job).poll(cx));
    *slot = None;
    Poll::Ready(result.map(Some))
}
