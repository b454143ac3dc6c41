//! File work that the kernel can do from its caches, and that therefore needs no thread.
//!
//! Each function gives `None` unless it is sure not to wait for a disk, a network or another process.
//! The caller then goes to the pool, which is also where every error comes from.

use std::fs;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{LazyLock, PoisonError, RwLock};

use phaseloop_executor::raw::spend_on_bytes;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};
use rustix::io::Errno;
use tokio::io::ReadBuf;

use super::Barrier;
use super::outstanding::FileId;
use crate::reactor::uses_linux_calls;
use crate::sys;

/// The magic numbers of ext4, XFS, Btrfs, F2FS, ZFS, bcachefs, tmpfs and overlayfs.
const LOCAL_SYSTEMS: [u32; 8] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0xf2f5_2010,
    0x2fc1_2fc1,
    0xca45_1a4e,
    0x0102_1994,
    0x794c_7630,
];
/// Asks for a mount's number in the form that is never used again, where the kernel has that.
const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);
const MOST_MOUNTS: usize = 64;

/// The mounts on which opening a file asks nobody else. Finding that out may, so the pool does it.
static LOCAL_MOUNTS: RwLock<Vec<Mount>> = RwLock::new(Vec::new());

#[derive(PartialEq)]
struct Mount(u64, u32, u32);

/// Before 5.12 there is no `RESOLVE_CACHED`, and a read that cannot wait may give a false end of file.
pub(super) fn is_possible() -> bool {
    static IS_RECENT: LazyLock<bool> = LazyLock::new(|| {
        let system = rustix::system::uname();
        let release = system.release().to_string_lossy();
        let numbers =
            release.split(|it: char| !it.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
        numbers.take(2).ge([5, 12])
    });
    // What is cached would differ from run to run.
    #[cfg(feature = "sim")]
    if crate::sim::is_running() {
        return false;
    }
    uses_linux_calls() && *IS_RECENT
}

fn stat(file: impl AsFd) -> Option<(Statx, Mount)> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::MNT_ID | UNIQUE_MOUNT_ID;
    let found =
        rustix::fs::statx(file, c"", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, wanted)
            .ok()?;
    Some((found, Mount(found.stx_mnt_id, found.stx_dev_major, found.stx_dev_minor)))
}

fn is_known(mount: &Mount) -> bool {
    LOCAL_MOUNTS.read().unwrap_or_else(PoisonError::into_inner).contains(mount)
}

/// On the pool: whether `file` is on a local mount, which is then remembered.
pub(super) fn learn_mount(file: impl AsFd) -> bool {
    let Some((_, mount)) = stat(&file) else { return false };
    let is_local = |system: rustix::fs::StatFs| LOCAL_SYSTEMS.contains(&(system.f_type as u32));
    is_known(&mount)
        || rustix::fs::fstatfs(file).is_ok_and(is_local) && {
            let mut mounts = LOCAL_MOUNTS.write().unwrap_or_else(PoisonError::into_inner);
            mounts.truncate(MOST_MOUNTS - 1);
            mounts.insert(0, mount);
            true
        }
}

/// On the pool: [`learn_mount`], by path.
pub(super) fn learn_mount_of(path: &Path) {
    if let Ok(file) = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
        learn_mount(file);
    }
}

fn open_cached(path: &Path, flags: OFlags) -> Option<(OwnedFd, Statx)> {
    let flags = flags | OFlags::CLOEXEC;
    let file = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::CACHED).ok()?;
    let (found, mount) = stat(&file)?;
    is_known(&mount).then_some((file, found))
}

/// Finds `path` without opening what it leads to, which may be a FIFO, a device or on a network.
fn find(path: &Path) -> Option<(OwnedFd, Statx)> {
    (is_possible() && Barrier::now().is_none()).then(|| open_cached(path, OFlags::PATH))?
}

pub(super) fn metadata(path: &Path) -> Option<fs::Metadata> {
    fs::File::from(find(path)?.0).metadata().ok()
}

/// Opens a regular file for reading.
pub(super) fn open(path: &Path) -> Option<(fs::File, FileId)> {
    let is_regular = |found: &Statx| FileType::from_raw_mode(found.stx_mode.into()).is_file();
    find(path).filter(|(_, found)| is_regular(found))?;
    // Not blocking is for a lease on it, and for what may have taken its place meanwhile.
    let (file, found) = open_cached(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
    rustix::fs::fcntl_setfl(&file, OFlags::empty()).ok().filter(|()| is_regular(&found))?;
    let device = rustix::fs::makedev(found.stx_dev_major, found.stx_dev_minor);
    Some((file.into(), FileId(device, found.stx_ino)))
}

/// How much of a read the cache could serve.
#[derive(PartialEq, Eq)]
pub(super) enum Served {
    /// Until the buffer was full, or to the end of the file.
    All,
    Part,
    /// None, and it never will for this file.
    Never,
}

/// Reads at `offset`, or else at the file's position. The file must not be open for direct I/O.
pub(super) fn read(file: BorrowedFd<'_>, buf: &mut ReadBuf<'_>, mut offset: Option<u64>) -> Served {
    while buf.remaining() > 0 {
        match sys::read_if_cached(file, buf, offset).map_err(|error| Errno::from_io_error(&error)) {
            Ok(0) => break,
            Ok(count) => {
                spend_on_bytes(count);
                offset = offset.map(|offset| offset + count as u64);
            }
            Err(Some(Errno::AGAIN)) => return Served::Part,
            Err(_) => return Served::Never,
        }
    }
    Served::All
}

/// A whole file, if it is small.
pub(super) fn read_whole(path: &Path) -> Option<Vec<u8>> {
    const LARGEST: u64 = 1 << 20;
    let (file, _) = open(path)?;
    let size = file.metadata().ok().map(|it| it.len()).filter(|size| *size <= LARGEST)?;
    // With room for one more, a file that has grown does not pass for whole.
    let mut bytes = Vec::with_capacity(size as usize + 1);
    let served = sys::append(&mut bytes, |room| read(file.as_fd(), room, Some(0)));
    (served == Served::All && bytes.len() < bytes.capacity()).then_some(bytes)
}

/// Whether all of `range`, which is not empty, is in the page cache. The kernel says only from 6.5 on,
/// and only to those who own the file or may write to it.
pub(super) fn is_resident(file: BorrowedFd<'_>, range: Range<u64>) -> bool {
    let page = rustix::param::page_size() as u64;
    let pages = range.end.div_ceil(page) - range.start / page;
    sys::cached_pages(file, range).is_ok_and(|cached| cached >= pages)
}
