//! The builders of `std::fs`.

use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::panic::Location;
use std::path::Path;
use std::{fs, io};

use phaseloop_executor::consume_budget;
use phaseloop_executor::raw::JobClass;
use rustix::fs::OFlags;

use super::outstanding::FileId;
use super::pool::on_pool;
use super::{File, cached};

/// How to open a file: [`std::fs::OpenOptions`].
#[derive(Clone, Debug)]
pub struct OpenOptions {
    std: fs::OpenOptions,
    /// Whether opening can change the file system, and so must not be abandoned.
    may_change: bool,
    /// Whether `read` is on, for as long as no other option has been touched.
    only_reads: Option<bool>,
}

macro_rules! options {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty) changes: $changes:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, $value: $type) -> &mut Self {
            self.std.$name($value);
            self.may_change |= $changes;
            self.only_reads = None;
            self
        }
    )*};
}

impl OpenOptions {
    /// Every option off.
    pub fn new() -> Self {
        Self { std: fs::OpenOptions::new(), may_change: false, only_reads: Some(false) }
    }

    /// Opens it for reading.
    pub fn read(&mut self, on: bool) -> &mut Self {
        self.std.read(on);
        self.only_reads = self.only_reads.and(Some(on));
        self
    }

    options! {
        /// Opens it for writing.
        write(on: bool) changes: false;
        /// Opens it for writing at its end.
        append(on: bool) changes: false;
        /// Empties it.
        truncate(on: bool) changes: on;
        /// Creates it if it is missing.
        create(on: bool) changes: on;
        /// Creates it, and fails if it exists.
        create_new(on: bool) changes: on;
        /// The permissions of a file that is created.
        mode(mode: u32) changes: false;
        /// More flags for open(2).
        custom_flags(flags: i32) changes: flags & (libc::O_CREAT | libc::O_TRUNC) != 0;
    }

    /// Opens the file.
    ///
    /// # Cancelling
    ///
    /// If the future is dropped the file may still be created or emptied, and is then closed.
    #[track_caller]
    pub fn open<P: AsRef<Path>>(&self, path: P) -> impl Future<Output = io::Result<File>> + use<P> {
        let (site, options) = (Location::caller(), self.std.clone());
        let class = if self.may_change { JobClass::Change } else { JobClass::Query };
        let only_reads = self.only_reads == Some(true);
        async move {
            let owned = path.as_ref().to_owned();
            consume_budget().await;
            if let Some((file, id)) = only_reads.then(|| cached::open(&owned)).flatten() {
                let file = File::adopt(site, file, Some(id), Some(owned), true);
                file.handle.local().know_flags(OFlags::RDONLY);
                return Ok(file);
            }
            let learns = cached::is_possible();
            let opening = on_pool(class, "fs::open", site, [owned.clone()], move |[path]| {
                let file = options.open(path)?;
                Ok((FileId::of(&file.metadata()?), learns && cached::learn_mount(&file), file))
            });
            let (id, is_local, file) = opening.await?;
            Ok(File::adopt(site, file, id, Some(owned), is_local))
        }
    }
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl From<fs::OpenOptions> for OpenOptions {
    fn from(std: fs::OpenOptions) -> Self {
        Self { std, may_change: true, only_reads: None }
    }
}

/// How to make a directory: [`std::fs::DirBuilder`].
#[derive(Clone, Debug, Default)]
pub struct DirBuilder {
    recursive: bool,
    mode: Option<u32>,
}

impl DirBuilder {
    /// Not recursive, with the usual permissions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes missing parents too.
    pub fn recursive(&mut self, on: bool) -> &mut Self {
        self.recursive = on;
        self
    }

    /// The permissions of what is made.
    pub fn mode(&mut self, mode: u32) -> &mut Self {
        self.mode = Some(mode);
        self
    }

    /// Makes the directory.
    ///
    /// # Cancelling
    ///
    /// Once it has been polled, it runs to its end.
    #[track_caller]
    pub fn create<P: AsRef<Path>>(&self, path: P) -> impl Future<Output = io::Result<()>> + use<P> {
        let (site, mut builder) = (Location::caller(), fs::DirBuilder::new());
        builder.recursive(self.recursive).mode(self.mode.unwrap_or(0o777));
        async move {
            let paths = [path.as_ref().to_owned()];
            on_pool(JobClass::Change, "fs::create_dir", site, paths, move |[path]| {
                builder.create(path)
            })
            .await
        }
    }
}
