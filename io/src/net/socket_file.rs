//! The file that binding a Unix listener created.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};

pub(super) struct SocketFile {
    /// Absolute, in case the process changes directory.
    path: PathBuf,
    /// What it was bound by, which unlike the other is short enough to connect to.
    given: PathBuf,
    identity: (u64, u64),
}

impl SocketFile {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        let (given, identity) = (path.to_owned(), Self::identify(path)?);
        Ok(Self { path: std::path::absolute(path)?, given, identity })
    }

    fn identify(path: &Path) -> io::Result<(u64, u64)> {
        path.symlink_metadata().map(|file| (file.dev(), file.ino()))
    }

    pub(super) fn remove_if_unused(self) -> io::Result<()> {
        let given_still_leads_here = Self::identify(&self.given).ok() == Some(self.identity);
        if is_bound(if given_still_leads_here { &self.given } else { &self.path })? {
            Ok(())
        } else {
            self.remove()
        }
    }

    /// Leaves alone whatever has taken its place.
    pub(super) fn remove(self) -> io::Result<()> {
        let removed = match Self::identify(&self.path) {
            Ok(identity) if identity == self.identity => std::fs::remove_file(&self.path),
            other => other.map(drop),
        };
        removed.or_else(|error| if has_gone(&error) { Ok(()) } else { Err(error) })
    }
}

fn has_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// Whether any socket is bound at `path`. A datagram socket asks, so a listener sees nothing of it.
pub(super) fn is_bound(path: &Path) -> io::Result<bool> {
    match UnixDatagram::unbound()?.connect(path) {
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused || has_gone(&error) => {
            Ok(false)
        }
        _ => Ok(true),
    }
}
