//! What stands for `cached` on systems that cannot say whether file work would wait.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use tokio::io::ReadBuf;

use super::outstanding::FileId;

#[derive(PartialEq, Eq)]
#[allow(dead_code)]
pub(super) enum Served {
    All,
    Part,
    Never,
}

pub(super) fn is_possible() -> bool {
    false
}

pub(super) fn learn_mount(_: impl AsFd) -> bool {
    false
}

pub(super) fn learn_mount_of(_: &Path) {}

pub(super) fn metadata(_: &Path) -> Option<fs::Metadata> {
    None
}

pub(super) fn open(_: &Path) -> Option<(fs::File, FileId)> {
    None
}

pub(super) fn read(_: BorrowedFd<'_>, _: &mut ReadBuf<'_>, _: Option<u64>) -> Served {
    Served::Never
}

pub(super) fn read_whole(_: &Path) -> Option<Vec<u8>> {
    None
}

pub(super) fn is_resident(_: BorrowedFd<'_>, _: std::ops::Range<u64>) -> bool {
    false
}
