//! What the process uses, and the limits on it.

use std::{fs, io};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub(crate) fn descriptors() -> io::Result<u64> {
    // The listing itself takes one.
    Ok(fs::read_dir("/proc/self/fd")?.count() as u64 - 1)
}

pub(crate) fn resident_kib() -> io::Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    line.and_then(|line| line.split_whitespace().next()?.parse().ok())
        .ok_or_else(|| io::Error::other("/proc/self/status has no VmRSS"))
}

pub(crate) fn limit(resource: Resource, to: u64) -> io::Result<()> {
    setrlimit(resource, Rlimit { current: Some(to), ..getrlimit(resource) })
        .map_err(|error| io::Error::other(format!("cannot limit {resource:?} to {to}: {error}")))
}

pub(crate) fn is_out_of_descriptors() -> bool {
    rustix::io::dup(io::stderr()).err() == Some(rustix::io::Errno::MFILE)
}
