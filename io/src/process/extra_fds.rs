//! Giving a child descriptors beyond the standard three.
//!
//! # Invariants
//!
//! The child's step makes only system calls. It takes a lock that nobody holds at the fork, since the
//! parent takes it only through the `Command` that is being spawned.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::io::fcntl_dupfd_cloexec;

use crate::sys::check;

#[derive(Clone, Debug, Default)]
pub(super) struct ExtraFds(Arc<Mutex<Vec<Mapping>>>);

#[derive(Debug)]
struct Mapping {
    fd: OwnedFd,
    number: RawFd,
    /// In the child, a duplicate that is out of the way of every `number`.
    moved: RawFd,
}

impl ExtraFds {
    pub(super) fn add(&self, command: &mut Command, number: RawFd, fd: OwnedFd) {
        // By the child's step, std has replaced the standard three.
        let fd = if fd.as_raw_fd() < 3 { fd.try_clone().unwrap_or(fd) } else { fd };
        let mut mappings = self.lock();
        if mappings.is_empty() {
            let this = self.clone();
            // SAFETY: by the invariants.
            unsafe { command.pre_exec(move || this.put_in_place()) };
        }
        mappings.retain(|earlier| earlier.number != number);
        mappings.push(Mapping { fd, number, moved: -1 });
    }

    /// Takes those of the numbers that are free. If std got one for the pipe by which it hears of a
    /// failed `exec`, the child would replace it, and the failure would pass for a start.
    pub(super) fn reserve_numbers(&self) -> io::Result<Vec<OwnedFd>> {
        let reserve = |it: &Mapping| match fcntl_dupfd_cloexec(
            &it.fd,
            if it.number < 0 { RawFd::MAX } else { it.number },
        ) {
            Err(rustix::io::Errno::INVAL) => {
                let message = format!("a child cannot have the descriptor {}", it.number);
                Err(io::Error::new(io::ErrorKind::InvalidInput, message))
            }
            reserved => Ok(reserved?),
        };
        self.lock().iter().map(reserve).collect()
    }

    fn put_in_place(&self) -> io::Result<()> {
        let mut mappings = self.lock();
        let highest = mappings.iter().map(|it| it.number).max().unwrap_or(0);
        for mapping in mappings.iter_mut() {
            mapping.moved = fcntl_dupfd_cloexec(&mapping.fd, highest + 1)?.into_raw_fd();
        }
        // SAFETY: whatever had these numbers is not used again before the `exec`.
        mappings
            .iter()
            .try_for_each(|it| check(unsafe { libc::dup2(it.moved, it.number) }).map(drop))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Mapping>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
