//! Listing a directory.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::future::poll_fn;
use std::os::unix::fs::DirEntryExt;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::{fs, io};

use phaseloop_executor::raw::{Cost, Job, JobClass, Site, spend};

use super::poll_slot;
use super::pool::on_pool;

/// How many entries one trip to the pool brings.
const BATCH: usize = 512;

/// Starts listing a directory.
///
/// # Cancelling
///
/// Dropping the future abandons it.
#[track_caller]
pub fn read_dir(path: impl AsRef<Path>) -> impl Future<Output = io::Result<ReadDir>> {
    let site = Location::caller();
    async move {
        let paths = [path.as_ref().to_owned()];
        let open = |[path]: &[PathBuf; 1]| fs::read_dir(path).map(Batch::read);
        let batch = on_pool(JobClass::Query, "fs::read_dir", site, paths, open).await?;
        Ok(ReadDir { batch, next: None, site })
    }
}

/// The entries of a directory, and a `Stream` of them.
#[derive(Debug)]
pub struct ReadDir {
    batch: Batch,
    next: Option<Job<Batch>>,
    site: Site,
}

#[derive(Debug)]
struct Batch {
    entries: VecDeque<io::Result<DirEntry>>,
    rest: Option<fs::ReadDir>,
}

impl Batch {
    fn read(mut directory: fs::ReadDir) -> Self {
        let entry =
            |std: fs::DirEntry| DirEntry { file_type: std.file_type().ok(), std: Arc::new(std) };
        let entries: VecDeque<_> =
            directory.by_ref().take(BATCH).map(|read| read.map(entry)).collect();
        Self { rest: (entries.len() == BATCH).then_some(directory), entries }
    }
}

impl ReadDir {
    /// The next entry, or `None` after the last.
    ///
    /// # Cancelling
    ///
    /// Loses no entry.
    pub async fn next_entry(&mut self) -> io::Result<Option<DirEntry>> {
        poll_fn(|cx| self.poll_next_entry(cx)).await
    }

    /// [`next_entry`](Self::next_entry), for a future written by hand.
    pub fn poll_next_entry(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Option<DirEntry>>> {
        ready!(spend(cx, Cost::Copy));
        if let Some(rest) = self.batch.rest.take_if(|_| self.batch.entries.is_empty()) {
            self.next =
                Some(Job::spawn(JobClass::Query, "fs::read_dir", self.site, || Batch::read(rest)));
        }
        if let Some(batch) = ready!(poll_slot(&mut self.next, cx))? {
            self.batch = batch;
        }
        Poll::Ready(self.batch.entries.pop_front().transpose())
    }
}

impl futures_core::Stream for ReadDir {
    type Item = io::Result<DirEntry>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_next_entry(cx).map(Result::transpose)
    }
}

/// One entry of a directory.
#[derive(Debug)]
pub struct DirEntry {
    std: Arc<fs::DirEntry>,
    file_type: Option<fs::FileType>,
}

impl DirEntry {
    /// The directory's path, joined to the entry's name.
    pub fn path(&self) -> PathBuf {
        self.std.path()
    }

    /// Its name.
    pub fn file_name(&self) -> OsString {
        self.std.file_name()
    }

    /// Its inode number.
    pub fn ino(&self) -> u64 {
        self.std.ino()
    }

    /// What is known of it, without following a link.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons it.
    #[track_caller]
    pub fn metadata(&self) -> impl Future<Output = io::Result<fs::Metadata>> + use<> {
        let (entry, paths) = (self.std.clone(), [self.path()]);
        on_pool(JobClass::Query, "fs::metadata", Location::caller(), paths, move |_| {
            entry.metadata()
        })
    }

    /// What it is, without following a link. The listing has nearly always said already.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons it.
    pub async fn file_type(&self) -> io::Result<fs::FileType> {
        match self.file_type {
            Some(file_type) => Ok(file_type),
            None => Ok(self.metadata().await?.file_type()),
        }
    }
}
