//! Test data. Files are made in the run's own directory by the first worker that needs them.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Bytes with a prime period, so that a lost or repeated block shows.
pub fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(pattern_at).collect()
}

pub fn pattern_at(offset: usize) -> u8 {
    (offset % 251) as u8
}

/// `count` different lines of 16 bytes.
pub fn lines(count: usize) -> Vec<u8> {
    let lines = (0..count).map(|index| format!("message {index:07}\n"));
    lines.collect::<String>().into_bytes()
}

pub fn file_of(length: usize) -> io::Result<PathBuf> {
    let path = PathBuf::from(format!("file-of-{length}"));
    if !path.exists() {
        fs::write(&path, pattern(length))?;
        // Otherwise the kernel would write it back during some later slice.
        File::open(&path)?.sync_all()?;
    }
    Ok(path)
}

/// A directory of `count` empty files, and their paths.
pub fn directory_of(count: usize) -> io::Result<(PathBuf, Vec<PathBuf>)> {
    let directory = PathBuf::from(format!("directory-of-{count}"));
    let files: Vec<_> = (0..count).map(|index| directory.join(index.to_string())).collect();
    if !directory.exists() {
        fs::create_dir(&directory)?;
        files.iter().try_for_each(|file| fs::write(file, []))?;
    }
    Ok((directory, files))
}

/// A name that nothing in this run has used.
pub fn fresh_path() -> io::Result<PathBuf> {
    let placeholder = tempfile::NamedTempFile::new_in(".")?;
    Ok(placeholder.path().file_name().unwrap_or_default().into())
}

/// Nested folders, with ten empty files in each.
pub fn tree_of(files: usize) -> io::Result<PathBuf> {
    let root = PathBuf::from(format!("tree-of-{files}"));
    for number in 0..if root.exists() { 0 } else { files / 10 } {
        let folder: PathBuf = number
            .to_string()
            .chars()
            .fold(root.clone(), |path, digit| path.join(digit.to_string()));
        fs::create_dir_all(&folder)?;
        (0..10).try_for_each(|file| fs::write(folder.join(format!("file {file}")), []))?;
    }
    Ok(root)
}
