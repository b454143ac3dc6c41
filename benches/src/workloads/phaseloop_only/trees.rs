//! Watching a tree.

use std::io;

use phaseloop::fs::FsEvents;

use crate::sample::Sample;
use crate::{fixtures, slice};

/// Starts and closes a watcher on a tree with ten files to a folder. Gives the cost of a file.
pub async fn scan(files: usize) -> io::Result<Sample> {
    let root = fixtures::tree_of(files)?;
    slice::cpu_of(files, async { FsEvents::start_recursive(root).await?.close().await }).await
}
