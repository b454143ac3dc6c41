//! What a watcher reports.

use std::path::{Path, PathBuf};

/// Says which folders of a tree nothing is reported of.
pub(super) type Skip = Box<dyn Fn(&Path) -> bool + Send>;

/// Something that happened to a watched path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FsEvent {
    /// What happened.
    pub kind: FsEventKind,
    /// What it happened to, as that was named then. It begins with the watched path.
    pub path: PathBuf,
    /// Whether that is a folder. A link to one is not.
    pub is_dir: bool,
    /// For `MovedTo`, the path of the `MovedFrom` that it pairs with, unless it came from outside.
    pub from: Option<PathBuf>,
}

/// What an [`FsEvent`] was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FsEventKind {
    /// An entry was made.
    Created,
    /// Its contents changed.
    Modified,
    /// Its permissions, owner, times or link count changed.
    Attributes,
    /// It was removed.
    Removed,
    /// It was renamed, from this path.
    MovedFrom,
    /// Something was renamed, to this path.
    MovedTo,
    /// Events have been lost, here or in the kernel, so look at the files again.
    Overflow,
}

#[cfg(target_os = "linux")]
impl FsEventKind {
    pub(super) fn at(self, path: PathBuf, is_dir: bool) -> FsEvent {
        FsEvent { kind: self, path, is_dir, from: None }
    }
}
