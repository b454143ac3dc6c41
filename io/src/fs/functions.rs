//! The free functions of `std::fs`. Each future holds its arguments, one of which may be a temporary
//! file that removes itself when it is dropped.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::panic::Location;
use std::path::{Path, PathBuf};

use phaseloop_executor::consume_budget;
use phaseloop_executor::raw::JobClass;

use super::cached;
use super::pool::on_pool;

macro_rules! on_paths {
    ($class:ident, $cancelling:literal; $(
        $(#[$doc:meta])* fn $name:ident($($path:ident),+) -> $output:ty = $std:path;
    )*) => {$(
        $(#[$doc])*
        ///
        /// # Cancelling
        ///
        #[doc = $cancelling]
        #[track_caller]
        pub fn $name($($path: impl AsRef<Path>),+) -> impl Future<Output = io::Result<$output>> {
            let (kind, site) = (concat!("fs::", stringify!($name)), Location::caller());
            async move {
                let paths = [$($path.as_ref().to_owned()),+];
                on_pool(JobClass::$class, kind, site, paths, |[$($path),+]| $std($($path),+)).await
            }
        }
    )*};
}

on_paths! {
    Query, "Dropping the future abandons it.";
    /// The absolute form of a path, with every link resolved.
    fn canonicalize(path) -> PathBuf = fs::canonicalize;
    /// Where a symbolic link points.
    fn read_link(path) -> PathBuf = fs::read_link;
    /// What is known of a file, without following a link.
    fn symlink_metadata(path) -> Metadata = fs::symlink_metadata;
    /// Whether a path leads to something.
    fn exists(path) -> bool = fs::exists;
    /// [`exists`], by tokio's name for it.
    fn try_exists(path) -> bool = fs::exists;
}

on_paths! {
    Change, "Once it has been polled, it runs to its end.";
    /// Copies a file's contents and permissions, and gives its length.
    fn copy(from, to) -> u64 = fs::copy;
    /// Makes a directory.
    fn create_dir(path) -> () = fs::create_dir;
    /// Makes a directory, and any of its parents that are missing.
    fn create_dir_all(path) -> () = fs::create_dir_all;
    /// Gives a file another name.
    fn hard_link(original, link) -> () = fs::hard_link;
    /// Removes an empty directory.
    fn remove_dir(path) -> () = fs::remove_dir;
    /// Removes a directory and all that is in it.
    fn remove_dir_all(path) -> () = fs::remove_dir_all;
    /// Removes a file.
    fn remove_file(path) -> () = fs::remove_file;
    /// Renames a file or a directory, replacing what is at `to`.
    fn rename(from, to) -> () = fs::rename;
    /// Makes a symbolic link.
    fn symlink(original, link) -> () = std::os::unix::fs::symlink;
}

/// What is known of a file, following links.
///
/// # Cancelling
///
/// Dropping the future abandons it.
#[track_caller]
pub fn metadata(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Metadata>> {
    query("fs::metadata", path, cached::metadata, |path| fs::metadata(path))
}

/// A whole file.
///
/// # Cancelling
///
/// Dropping the future abandons it.
#[track_caller]
pub fn read(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Vec<u8>>> {
    query("fs::read", path, cached::read_whole, |path| fs::read(path))
}

/// A whole file, which must be UTF-8.
///
/// # Cancelling
///
/// Dropping the future abandons it.
#[track_caller]
pub fn read_to_string(path: impl AsRef<Path>) -> impl Future<Output = io::Result<String>> {
    let from_cache = |path: &Path| String::from_utf8(cached::read_whole(path)?).ok();
    query("fs::read_to_string", path, from_cache, |path| fs::read_to_string(path))
}

#[track_caller]
fn query<T: Send + 'static>(
    kind: &'static str,
    path: impl AsRef<Path>,
    from_cache: fn(&Path) -> Option<T>,
    blocking: fn(&Path) -> io::Result<T>,
) -> impl Future<Output = io::Result<T>> {
    let site = Location::caller();
    async move {
        consume_budget().await;
        if let Some(answer) = from_cache(path.as_ref()) {
            return Ok(answer);
        }
        let (paths, learns) = ([path.as_ref().to_owned()], cached::is_possible());
        let work = move |[path]: &[PathBuf; 1]| {
            blocking(path).inspect(|_| _ = learns.then(|| cached::learn_mount_of(path)))
        };
        on_pool(JobClass::Query, kind, site, paths, work).await
    }
}

/// Changes a file's permissions.
///
/// # Cancelling
///
/// Once it has been polled, it runs to its end.
#[track_caller]
pub fn set_permissions(
    path: impl AsRef<Path>,
    permissions: Permissions,
) -> impl Future<Output = io::Result<()>> {
    let site = Location::caller();
    let set = move |[path]: &[PathBuf; 1]| fs::set_permissions(path, permissions.clone());
    async move {
        let paths = [path.as_ref().to_owned()];
        on_pool(JobClass::Change, "fs::set_permissions", site, paths, set).await
    }
}

/// Creates or replaces a file. The result includes that of closing it.
///
/// # Cancelling
///
/// Once it has been polled, it runs to its end.
#[track_caller]
pub fn write(
    path: impl AsRef<Path>,
    contents: impl AsRef<[u8]>,
) -> impl Future<Output = io::Result<()>> {
    let (site, contents) = (Location::caller(), contents.as_ref().to_owned());
    let write = move |[path]: &[PathBuf; 1]| {
        let mut file = fs::File::create(path)?;
        io::Write::write_all(&mut file, &contents)?;
        crate::sys::close(file.into())
    };
    async move {
        let paths = [path.as_ref().to_owned()];
        on_pool(JobClass::Change, "fs::write", site, paths, write).await
    }
}
