//! inotify(7), in the terms that both kinds of watcher use.

use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use super::event::FsEventKind;
use crate::eviction::making_room;

const KINDS: [(ReadFlags, FsEventKind); 6] = [
    (ReadFlags::CREATE, FsEventKind::Created),
    (ReadFlags::MODIFY, FsEventKind::Modified),
    (ReadFlags::ATTRIB, FsEventKind::Attributes),
    (ReadFlags::DELETE.union(ReadFlags::DELETE_SELF), FsEventKind::Removed),
    (ReadFlags::MOVED_FROM.union(ReadFlags::MOVE_SELF), FsEventKind::MovedFrom),
    (ReadFlags::MOVED_TO, FsEventKind::MovedTo),
];

/// A watch descriptor. An instance has one for each file, however often that is added.
pub(super) type WatchId = i32;

/// An event, as the kernel gives it.
pub(super) struct Notice {
    pub(super) watch: WatchId,
    pub(super) flags: ReadFlags,
    /// What the two halves of a rename have in common.
    pub(super) cookie: u32,
    /// The entry that it happened to, unless it was to the watched file itself.
    pub(super) name: Option<OsString>,
}

impl Notice {
    pub(super) fn kind(&self) -> Option<FsEventKind> {
        KINDS.iter().find(|(flags, _)| self.flags.intersects(*flags)).map(|(_, kind)| *kind)
    }
}

pub(super) fn open() -> io::Result<OwnedFd> {
    making_room(|| Ok(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
}

pub(super) fn watch(instance: BorrowedFd<'_>, path: &Path, how: WatchFlags) -> io::Result<WatchId> {
    let wanted = KINDS.iter().fold(0, |wanted, (flags, _)| wanted | flags.bits());
    match inotify::add_watch(instance, path, WatchFlags::from_bits_retain(wanted) | how) {
        Err(Errno::NOSPC) => Err(io::Error::new(
            io::ErrorKind::QuotaExceeded,
            "the limit fs.inotify.max_user_watches has been reached",
        )),
        added => Ok(added?),
    }
}

/// Watches for the moving of a folder above `path`, which would make that path false.
pub(super) fn watch_above(instance: BorrowedFd<'_>, path: &Path) -> Vec<WatchId> {
    let real = std::fs::canonicalize(path).unwrap_or_default();
    let above = real.ancestors().skip(1).chain(path.ancestors().skip(1));
    let how = WatchFlags::MOVE_SELF | WatchFlags::MASK_ADD;
    // One that we may not read cannot be watched.
    above.filter_map(|folder| inotify::add_watch(instance, folder, how).ok()).collect()
}

/// This fails only if the kernel has removed the watch already.
pub(super) fn unwatch(instance: BorrowedFd<'_>, watch: WatchId) {
    _ = inotify::remove_watch(instance, watch);
}

/// One buffer's worth, so that a storm of events cannot hold the caller here.
pub(super) fn read(instance: BorrowedFd<'_>) -> io::Result<Vec<Notice>> {
    let mut buffer = [MaybeUninit::uninit(); 32 << 10];
    let (mut reader, mut notices) = (inotify::Reader::new(instance, &mut buffer), Vec::new());
    while notices.is_empty() || !reader.is_buffer_empty() {
        let event = reader.next()?;
        let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()).into());
        notices.push(Notice {
            watch: event.wd(),
            flags: event.events(),
            cookie: event.cookie(),
            name,
        });
    }
    Ok(notices)
}

/// The device and inode of the folder that `path` leads to.
pub(super) fn folder_at(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().filter(|found| found.is_dir()).map(|found| (found.dev(), found.ino()))
}

/// The latest renames, by cookie. Only those made on other cores come between the halves of one.
pub(super) struct Renames<T>(VecDeque<(u32, T)>);

impl<T> Renames<T> {
    pub(super) fn new() -> Self {
        Self(VecDeque::new())
    }

    pub(super) fn begin(&mut self, cookie: u32, rename: T) {
        self.0.truncate(255);
        self.0.push_front((cookie, rename));
    }

    pub(super) fn get(&mut self, cookie: u32) -> Option<&mut T> {
        self.0.iter_mut().find(|(its, _)| *its == cookie).map(|(_, rename)| rename)
    }

    pub(super) fn take_latest(&mut self, is_it: impl Fn(&T) -> bool) -> Option<T> {
        let index = self.0.iter().position(|(_, rename)| is_it(rename))?;
        self.0.remove(index).map(|(_, rename)| rename)
    }
}
