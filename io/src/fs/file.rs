//! The file handle: opening, and operations on the whole file. `cursor` has the I/O traits.

use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use bytes::BufMut;
use phaseloop_executor::consume_budget;
use phaseloop_executor::raw::{Handle, Site, handle_methods};
use rustix::io::retry_on_intr;
use tokio::io::ReadBuf;

use super::cursor::Cursor;
use super::open_file::{Effect, OpenFile};
use super::outstanding::FileId;
use super::queue::{Queue, Target};
use super::{OpenOptions, cached};
use crate::sys;

/// An open file, whose operations happen in the order in which they were asked for. They run on the
/// thread pool, but for reads that the kernel has cached.
///
/// A write is accepted at once, up to 2 MiB ahead of the disk, and whole writes are merged. Whatever
/// this loop does later with files, blocking jobs or processes comes after them, as does an exit,
/// except that a write which is stuck for a second holds up only work on its own file. `flush` waits
/// for them. If one fails, so does every later write, flush, sync and close.
///
/// Dropping an idle file closes it at once.
///
/// # Cancelling
///
/// A read that is dropped loses nothing, and a write that is dropped has accepted nothing.
pub struct File {
    /// Ahead of the handle, so that a drop lets go of it before the close wants it to itself.
    pub(super) std: Arc<fs::File>,
    queue: Arc<Queue>,
    pub(super) cursor: Cursor,
    pub(super) handle: Handle<OpenFile>,
}

impl File {
    /// Opens a file for reading.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons it.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        Self::options().read(true).open(path)
    }

    /// Opens a file for writing, creating or emptying it.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    #[track_caller]
    pub fn create(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        Self::options().write(true).create(true).truncate(true).open(path)
    }

    /// Creates a file for reading and writing, and fails if it exists.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    #[track_caller]
    pub fn create_new(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        Self::options().read(true).write(true).create_new(true).open(path)
    }

    /// [`OpenOptions::new`].
    pub fn options() -> OpenOptions {
        OpenOptions::new()
    }

    /// Takes over a file.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn from_std(file: fs::File) -> Self {
        let id = file.metadata().ok().as_ref().and_then(FileId::of);
        Self::adopt(Location::caller(), file, id, None, false)
    }

    #[track_caller]
    pub(super) fn adopt(
        site: Site,
        file: fs::File,
        id: Option<FileId>,
        path: Option<PathBuf>,
        is_local: bool,
    ) -> Self {
        let std = Arc::new(file);
        let handle =
            Handle::open("File", site, |link| OpenFile::new(link, std.clone(), id, path, is_local));
        let queue = handle.local().owner.queue.clone();
        Self { std, queue, cursor: Cursor::new(), handle }
    }

    /// Finishes what is under way, and gives up the file. A write that failed unseen goes to the
    /// error hook.
    ///
    /// # Panics
    ///
    /// On another thread, after the loop has gone, or if the pool cannot start a thread.
    ///
    /// # Cancelling
    ///
    /// Dropping the future drops the file.
    pub async fn into_std(mut self) -> fs::File {
        let settled = async {
            self.settle_cursor().await?;
            self.call(Effect::None, "File::into_std", |_| Ok(())).await
        };
        settled.await.expect("a file could not be given up");
        self.handle.local().take_file();
        Arc::into_inner(self.std).expect("the queue has let go of it")
    }

    /// [`into_std`](Self::into_std) now, unless an operation is under way or a dropped read has left
    /// input behind.
    #[track_caller]
    #[allow(clippy::result_large_err)]
    pub fn try_into_std(self) -> Result<fs::File, Self> {
        if !(self.cursor.is_settled() && self.queue.is_idle()) {
            return Err(self);
        }
        self.handle.local().take_file();
        Ok(Arc::into_inner(self.std).expect("the queue has let go of it"))
    }

    /// The most that one read or write takes. The default is 2 MiB.
    pub fn max_buf_size(&self) -> usize {
        self.cursor.limit
    }

    /// Sets [`max_buf_size`](Self::max_buf_size).
    ///
    /// # Panics
    ///
    /// If it is 0.
    #[track_caller]
    pub fn set_max_buf_size(&mut self, limit: usize) {
        assert!(limit > 0, "`max_buf_size` must be greater than 0");
        self.cursor.limit = limit;
    }

    /// A second handle to the same open file, with which it shares its position.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons it.
    #[track_caller]
    pub fn try_clone(&self) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        async move {
            let copy = self.call(Effect::None, "File::try_clone", |it| it.file.try_clone()).await?;
            let file = self.handle.get()?;
            let mut copy = Self::adopt(site, copy, self.queue.id, file.path(), file.is_local);
            copy.cursor.limit = self.cursor.limit;
            Ok(copy)
        }
    }

    /// What is known of it, once the earlier writes are done.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons it.
    pub async fn metadata(&self) -> io::Result<fs::Metadata> {
        consume_budget().await;
        if self.handle.get().is_ok_and(|file| file.is_local && file.is_at_rest()) {
            return self.std.metadata();
        }
        self.call(Effect::None, "File::metadata", |it| it.file.metadata()).await
    }

    /// Changes its permissions.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    pub async fn set_permissions(&self, permissions: fs::Permissions) -> io::Result<()> {
        let set = |it: &Target| it.file.set_permissions(permissions);
        self.call(Effect::Change, "File::set_permissions", set).await
    }

    /// Changes its timestamps.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    pub async fn set_times(&self, times: fs::FileTimes) -> io::Result<()> {
        self.call(Effect::Change, "File::set_times", move |it| it.file.set_times(times)).await
    }

    /// Changes the time at which it was last modified.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    pub async fn set_modified(&self, time: SystemTime) -> io::Result<()> {
        self.set_times(fs::FileTimes::new().set_modified(time)).await
    }

    /// Shortens it, or lengthens it with zeroes. The position stays where it is.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    pub async fn set_len(&self, len: u64) -> io::Result<()> {
        self.after_writes(Effect::Change, "File::set_len", move |it| it.file.set_len(len)).await
    }

    /// Waits until its contents and metadata are on the disk.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    pub async fn sync_all(&self) -> io::Result<()> {
        self.after_writes(Effect::Sync, "File::sync_all", |it| it.file.sync_all()).await
    }

    /// Waits until its contents are on the disk.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    pub async fn sync_data(&self) -> io::Result<()> {
        self.after_writes(Effect::Sync, "File::sync_data", |it| it.file.sync_data()).await
    }

    /// Reads at `offset`, leaving the position alone.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons it.
    pub async fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        consume_budget().await;
        let mut buf = ReadBuf::new(buf);
        if !self.handle.get()?.read_cached(&mut buf, Some(offset))? {
            let (room, offset) = (buf.remaining(), offset + buf.filled().len() as u64);
            buf.put_slice(&self.read_on_pool(Vec::new(), room, offset).await?);
        }
        Ok(buf.filled().len())
    }

    /// [`read_at`](Self::read_at), until `buf` is full.
    ///
    /// # Cancelling
    ///
    /// Dropping the future abandons it.
    pub async fn read_exact_at(&self, mut buf: &mut [u8], mut offset: u64) -> io::Result<()> {
        while !buf.is_empty() {
            match self.read_at(buf, offset).await? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                count => (buf, offset) = (&mut buf[count..], offset + count as u64),
            }
        }
        Ok(())
    }

    /// Writes all of `bytes` at `offset`, leaving the position alone, and gives their length.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    pub async fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.write_all_at(bytes, offset).await.map(|()| bytes.len())
    }

    /// Writes all of `bytes` at `offset`, leaving the position alone.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    pub async fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let bytes = bytes.to_owned();
        let write = move |it: &Target| it.failure.attempt(|| it.file.write_all_at(&bytes, offset));
        self.after_writes(Effect::Change, "File::write_at", write).await
    }

    /// Reads up to `most` bytes into `bytes`, which is empty and has room for them.
    pub(crate) async fn read_onto(
        &self,
        mut bytes: Vec<u8>,
        most: usize,
        offset: u64,
    ) -> io::Result<Vec<u8>> {
        let from_cache =
            |room: &mut ReadBuf<'_>| self.handle.get()?.read_cached(room, Some(offset));
        if sys::append(&mut (&mut bytes).limit(most), from_cache)? || !bytes.is_empty() {
            return Ok(bytes);
        }
        self.read_on_pool(bytes, most, offset).await
    }

    async fn read_on_pool(
        &self,
        mut bytes: Vec<u8>,
        most: usize,
        offset: u64,
    ) -> io::Result<Vec<u8>> {
        let read = move |it: &Target| {
            bytes.resize(most, 0);
            let count = retry_on_intr(|| rustix::io::pread(&it.file, &mut bytes[..], offset))?;
            bytes.truncate(count);
            Ok(bytes)
        };
        self.call(Effect::None, "File::read_at", read).await
    }

    /// Its length, if that can be had without waiting.
    pub(crate) fn length_if_local(&self) -> io::Result<Option<u64>> {
        let file = self.handle.get()?;
        let is_known = file.is_local && file.is_at_rest() && !file.is_direct()?;
        is_known.then(|| Ok(rustix::fs::fstat(&self.std)?.st_size as u64)).transpose()
    }

    pub(crate) fn is_cached(&self, range: Range<u64>) -> io::Result<bool> {
        Ok(self.handle.get()?.is_at_rest() && cached::is_resident(self.descriptor(), range))
    }

    /// Unlike `as_fd`, this waits for nothing.
    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.std.as_fd()
    }

    /// A change that fails if any write has.
    async fn after_writes(
        &self,
        effect: Effect,
        name: &'static str,
        change: impl FnOnce(&Target) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let change = |it: &Target| it.failure.result().and_then(|()| change(it));
        let changed = self.call(effect, name, change).await;
        self.handle.get()?.check().and(changed)
    }

    async fn call<T: Send + 'static>(
        &self,
        effect: Effect,
        name: &'static str,
        operation: impl FnOnce(&Target) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let reply = self.handle.get()?.submit(effect, name, operation)?;
        reply.await
    }
}

handle_methods! {
    /// Finishes the writes, however long they take, and closes the file on the pool. The result is
    /// that of the first write that failed, or else that of close(2).
    impl File => handle, close: |this| {
        drop((this.std, this.cursor));
        this.handle.close()
    }
}

impl From<fs::File> for File {
    #[track_caller]
    fn from(file: fs::File) -> Self {
        Self::from_std(file)
    }
}

impl From<OwnedFd> for File {
    #[track_caller]
    fn from(fd: OwnedFd) -> Self {
        Self::from_std(fd.into())
    }
}

#[allow(unsafe_code)]
impl FromRawFd for File {
    #[track_caller]
    unsafe fn from_raw_fd(fd: RawFd) -> Self {
        // SAFETY: the caller has promised what std asks for.
        Self::from_std(unsafe { fs::File::from_raw_fd(fd) })
    }
}

/// Blocks until the writes so far are in the file, so that a call of your own comes after them. `flush`
/// first to wait without blocking.
impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        if let (Some(id), Some(barrier)) = (self.queue.id, self.queue.outstanding.barrier()) {
            barrier.wait_for_file(id);
        }
        self.std.as_fd()
    }
}

impl AsRawFd for File {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}
