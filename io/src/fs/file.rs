//! The file handle: opening, whole-file operations and closing. `file_io` has the I/O traits.

use std::cell::Cell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::panic::Location;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::{fs, io};

use phaseloop_executor::raw::{
    Cause, Drain, Handle, Job, JobClass, Kind, Link, Patience, Site, handle_methods,
};

use super::OpenOptions;
use super::file_io::Cursor;
use super::strand::{Runner, Strand};

/// An open file, whose operations run on the thread pool in the order in which they were asked for.
///
/// A write is accepted at once, up to 2 MiB ahead of the disk, and small ones are merged. `flush`
/// waits for them. A file that is dropped still writes them all. If one fails, so does every later
/// write, flush, sync and close.
///
/// # Cancelling
///
/// A read that is dropped loses nothing, and a write that is dropped has accepted nothing. Any other
/// operation that changes the file still happens, once it has been polled.
///
/// A read of a FIFO or a terminal cannot be called back, so later operations and the close wait
/// behind it even if it was dropped. [`PipeReader`](crate::PipeReader) suits those better.
pub struct File {
    /// Ahead of the handle, so that a drop lets go of it before the close wants it to itself.
    std: Arc<fs::File>,
    pub(super) cursor: Cursor,
    pub(super) handle: Handle<OpenFile>,
}

pub(super) struct OpenFile {
    pub(super) link: Link,
    pub(super) strand: Arc<Strand>,
    path: Option<Arc<Path>>,
    /// The last job to have worked through the strand. It keeps the loop alive while it does.
    runner: Cell<Option<Job<()>>>,
    /// How many operations that change the file have been asked for.
    changes: Cell<u64>,
    /// Whether the close is only waiting for a read, which on a pipe or a terminal may never end.
    can_be_abandoned: Cell<bool>,
}

impl File {
    /// Opens a file for reading.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        Self::options().read(true).open(path)
    }

    /// Opens a file for writing, creating or emptying it.
    #[track_caller]
    pub fn create(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        Self::options().write(true).create(true).truncate(true).open(path)
    }

    /// Creates a file for reading and writing, and fails if it exists.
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
        Self::adopt(Location::caller(), file, None)
    }

    #[track_caller]
    pub(super) fn adopt(site: Site, file: fs::File, path: Option<Arc<Path>>) -> Self {
        let std = Arc::new(file);
        let open = |link| OpenFile {
            link,
            strand: Strand::new(std.clone()),
            path,
            runner: Cell::new(None),
            changes: Cell::new(0),
            can_be_abandoned: Cell::new(false),
        };
        let handle = Handle::open("File", site, open);
        Self { std, cursor: Cursor::default(), handle }
    }

    /// Finishes what is under way, and gives up the file. A write that failed unseen goes to the
    /// error hook.
    ///
    /// # Panics
    ///
    /// On another thread, after the loop has gone, or if the pool cannot start a thread.
    pub async fn into_std(mut self) -> fs::File {
        let taken = async {
            self.settle_cursor().await?;
            self.call(JobClass::Change, "File::into_std", |strand| Ok(strand.take_file())).await
        };
        drop(taken.await.expect("a file could not be given up"));
        Arc::into_inner(self.std).expect("the strand has let go of it")
    }

    /// A second handle to the same open file, with which it shares its position.
    #[track_caller]
    pub fn try_clone(&self) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        async move {
            let copy = self
                .call(JobClass::Query, "File::try_clone", |strand| strand.file()?.try_clone())
                .await?;
            Ok(Self::adopt(site, copy, self.handle.get()?.path.clone()))
        }
    }

    /// What is known of it, once the earlier writes are done.
    pub async fn metadata(&self) -> io::Result<fs::Metadata> {
        self.call(JobClass::Query, "File::metadata", |strand| strand.file()?.metadata()).await
    }

    /// Changes its permissions.
    pub async fn set_permissions(&self, permissions: fs::Permissions) -> io::Result<()> {
        self.call(JobClass::Change, "File::set_permissions", |strand| {
            strand.file()?.set_permissions(permissions)
        })
        .await
    }

    /// Shortens it, or lengthens it with zeroes. The position stays where it is.
    pub async fn set_len(&self, len: u64) -> io::Result<()> {
        self.after_writes("File::set_len", move |strand| strand.file()?.set_len(len)).await
    }

    /// Waits until its contents and metadata are on the disk.
    pub async fn sync_all(&self) -> io::Result<()> {
        self.after_writes("File::sync_all", |strand| strand.file()?.sync_all()).await
    }

    /// Waits until its contents are on the disk.
    pub async fn sync_data(&self) -> io::Result<()> {
        self.after_writes("File::sync_data", |strand| strand.file()?.sync_data()).await
    }

    /// Reads at `offset`, leaving the position alone.
    pub async fn read_at(&self, buf: &mut [u8], offset: u64) -> io::Result<usize> {
        self.read_through(buf, move |file, bytes| file.read_at(bytes, offset)).await
    }

    /// [`read_at`](Self::read_at), until `buf` is full.
    pub async fn read_exact_at(&self, buf: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_through(buf, move |file, bytes| {
            file.read_exact_at(bytes, offset).map(|()| bytes.len())
        })
        .await
        .map(drop)
    }

    /// Writes all of `bytes` at `offset`, leaving the position alone, and gives their length.
    pub async fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.write_all_at(bytes, offset).await.map(|()| bytes.len())
    }

    /// Writes all of `bytes` at `offset`, leaving the position alone.
    pub async fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let bytes = bytes.to_owned();
        self.after_writes("File::write_at", move |strand| {
            strand.try_write(|file| file.write_all_at(&bytes, offset))
        })
        .await
    }

    async fn read_through(
        &self,
        buf: &mut [u8],
        read: impl FnOnce(&fs::File, &mut [u8]) -> io::Result<usize> + Send + 'static,
    ) -> io::Result<usize> {
        let mut bytes = vec![0; buf.len()];
        let read = move |strand: &Strand| Ok((read(&*strand.file()?, &mut bytes)?, bytes));
        let (count, bytes) = self.call(JobClass::Query, "File::read_at", read).await?;
        buf[..count].copy_from_slice(&bytes[..count]);
        Ok(count)
    }

    /// A change that fails if any write has.
    async fn after_writes(
        &self,
        kind: &'static str,
        change: impl FnOnce(&Strand) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let changed = self
            .call(JobClass::Change, kind, |strand| strand.result().and_then(|()| change(strand)))
            .await;
        self.handle.get()?.check().and(changed)
    }

    async fn call<T: Send + 'static>(
        &self,
        class: JobClass,
        kind: &'static str,
        operation: impl FnOnce(&Strand) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let job = self.handle.get()?.submit(class, kind, operation);
        job.await?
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

impl OpenFile {
    pub(super) fn submit<T: Send + 'static>(
        &self,
        class: JobClass,
        kind: &'static str,
        operation: impl FnOnce(&Strand) -> T + Send + 'static,
    ) -> Job<T> {
        let strand = self.strand.clone();
        let (job, work) = Job::prepare(class, kind, self.link.site(), move || operation(&strand));
        self.start(class, self.strand.call(work));
        job
    }

    /// Accepts up to one piece.
    pub(super) fn write(&self, slices: &[io::IoSlice<'_>]) -> io::Result<usize> {
        let (accepted, runner) = self.strand.write(slices)?;
        self.start(JobClass::Change, runner);
        Ok(accepted)
    }

    fn start(&self, class: JobClass, runner: Option<Runner>) {
        self.changes.update(|changes| changes + u64::from(class == JobClass::Change));
        if let Some(runner) = runner {
            self.runner
                .set(Some(Job::spawn(JobClass::Query, "File", self.link.site(), || runner.run())));
        }
    }

    pub(super) fn changes(&self) -> u64 {
        self.changes.get()
    }

    /// The first failed write, for the user, who has then seen it.
    pub(super) fn check(&self) -> io::Result<()> {
        self.strand.result().inspect_err(|_| self.link.error_was_seen())
    }
}

impl Kind for OpenFile {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        let is_special =
            || self.strand.file().and_then(|file| file.metadata()).is_ok_and(|it| !it.is_file());
        let can_be_abandoned = self.strand.has_runner()
            && self.strand.unwritten() == 0
            && (self.changes() == 0 || is_special());
        self.can_be_abandoned.set(can_be_abandoned);
        // Said now, so that it is reported even if the rest is abandoned.
        if let Err(error) = self.strand.result() {
            self.link.fail(error);
        }
        let class = if can_be_abandoned { JobClass::Query } else { JobClass::Change };
        let closed = self.submit(class, "File::close", |strand| {
            // It is still shared only if teardown is closing a `File` that its user has kept.
            let file = strand.take_file().and_then(Arc::into_inner);
            strand.result().and(file.map_or(Ok(()), |file| crate::sys::close(file.into())))
        });
        Drain::later(async { closed.await? })
    }

    fn patience(&self) -> Patience {
        if self.can_be_abandoned.get() { Patience::None } else { Patience::Unlimited }
    }

    fn details(&self) -> String {
        let path = self.path.as_ref().map_or("from std".into(), |path| path.to_string_lossy());
        match self.strand.unwritten() {
            0 => path.into_owned(),
            queued => format!("{path}, {queued} bytes queued"),
        }
    }
}

impl Drop for OpenFile {
    /// A deadline can end the close early, but it need not cost the writes.
    fn drop(&mut self) {
        if let Some(runner) = self.runner.take() {
            runner.detach();
        }
    }
}

impl From<fs::File> for File {
    #[track_caller]
    fn from(file: fs::File) -> Self {
        Self::from_std(file)
    }
}

/// Flush first if the writes so far must be in the file.
impl AsFd for File {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.std.as_fd()
    }
}

impl AsRawFd for File {
    fn as_raw_fd(&self) -> RawFd {
        self.std.as_raw_fd()
    }
}
