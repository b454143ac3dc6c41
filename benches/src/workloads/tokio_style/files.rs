//! Files and directories, all in the page cache.

use std::io;
use std::os::unix::fs::FileExt;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufWriter};

use super::portable::tasks;
use super::rt::{self, fs};
use crate::fixtures::{self, KIB};
use crate::sample::Sample;
use crate::workloads::Writes;
use crate::{ensure, slice};

/// Creates a file, makes `count` writes of `size` bytes, and closes it. Gives the cost of a write.
pub async fn writes(size: usize, count: usize, writes: Writes) -> io::Result<Sample> {
    let (path, block) = (fixtures::fresh_path()?, fixtures::pattern(size));
    slice::repeat(count, async || {
        let capacity = if writes == Writes::HandBatched { 256 * KIB } else { 0 };
        let mut file = BufWriter::with_capacity(capacity, fs::File::create(&path).await?);
        for _ in 0..count {
            file.write_all(&block).await?;
        }
        file.flush().await?;
        rt::close_file(file.into_inner()).await?;
        ensure(path.metadata()?.len() == (size * count) as u64, "wrong length")?;
        // Truncating it instead would make ext4 write the next one to disk on close.
        std::fs::remove_file(&path)
    })
    .await
}

/// Opens a file and reads it to its end, 256 KiB at a time.
pub async fn read_through(length: usize) -> io::Result<Sample> {
    let path = fixtures::file_of(length)?;
    let mut buffer = vec![0; 256 * KIB];
    slice::repeat(1, async || {
        let mut file = fs::File::open(&path).await?;
        let mut offset = 0;
        while let count @ 1.. = file.read(&mut buffer).await? {
            ensure(buffer[0] == fixtures::pattern_at(offset), "wrong bytes")?;
            offset += count;
        }
        ensure(offset == length, "wrong length")
    })
    .await
}

pub async fn stats(at_once: usize) -> io::Result<Sample> {
    let (_, files) = fixtures::directory_of(at_once)?;
    let stat = |index: usize| {
        let path = files[index].clone();
        async move { fs::metadata(path).await.is_ok_and(|metadata| metadata.is_file()) }
    };
    slice::repeat(at_once, async || tasks::run_all(at_once, stat).await).await
}

/// Lists a directory. Gives the cost of an entry.
pub async fn read_dir(count: usize) -> io::Result<Sample> {
    let (directory, _) = fixtures::directory_of(count)?;
    slice::repeat(count, async || {
        let mut entries = fs::read_dir(&directory).await?;
        let mut named = 0;
        while let Some(entry) = entries.next_entry().await? {
            named += usize::from(!entry.file_name().is_empty());
        }
        ensure(named == count, "wrong number of entries")
    })
    .await
}

/// Changes `at_once` files in a watched directory, and awaits an event for each.
pub async fn events(at_once: usize) -> io::Result<Sample> {
    let (directory, paths) = fixtures::directory_of(at_once)?;
    let files = paths.iter().map(std::fs::File::create);
    let files = files.collect::<io::Result<Vec<_>>>()?;
    let mut watcher = rt::Watcher::start(&directory).await?;
    slice::repeat(at_once, async || {
        files.iter().try_for_each(|file| file.write_all_at(b"!", 0))?;
        let mut seen = 0;
        while seen < at_once {
            seen += watcher.changes().await?;
        }
        ensure(seen == at_once, "too many events")
    })
    .await
}
