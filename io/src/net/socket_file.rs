//! The file that binding a Unix listener created.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub(super) struct SocketFile {
    /// Absolute, in case the process changes directory.
    path: PathBuf,
    identity: (u64, u64),
}

impl SocketFile {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        Ok(Self { path: std::path::absolute(path)?, identity: Self::identify(path)? })
    }

    fn identify(path: &Path) -> io::Result<(u64, u64)> {
        path.symlink_metadata().map(|file| (file.dev(), file.ino()))
    }

    /// Leaves alone whatever has taken its place.
    pub(super) fn remove(self) -> io::Result<()> {
        if Self::identify(&self.path).is_ok_and(|identity| identity == self.identity) {
            std::fs::remove_file(&self.path)?;
        }
        Ok(())
    }
}
