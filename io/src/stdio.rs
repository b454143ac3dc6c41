//! Standard input, output and error.
//!
//! Their descriptions are shared with the shell, so they are never made non-blocking, and no thread
//! ever blocks on them either. Each handle has a descriptor of its own: see [`Transport`].

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::panic::Location;

use phaseloop_executor::raw::handle_methods;
use rustix::fs::FileType;

use crate::reactor::making_room;
use crate::stream::{StreamEnd, Transport, impl_descriptor, impl_read, impl_write};

/// How much is written to a file in one call, which holds up the loop.
const FILE_CHUNK: u32 = 256 << 10;

macro_rules! standard_stream {
    ($(#[$doc:meta])* $name:ident, $function:ident, $open:ident) => {
        $(#[$doc])*
        pub struct $name {
            end: StreamEnd,
        }

        #[doc = concat!("A new [`", stringify!($name), "`] handle.")]
        ///
        /// # Panics
        ///
        /// If this thread has no loop.
        #[track_caller]
        pub fn $function() -> $name {
            let (fd, transport) = $open(io::$function().as_fd());
            $name { end: StreamEnd::open(stringify!($name), Location::caller(), fd, transport) }
        }

        impl_descriptor!([] $name => end);

        handle_methods! {
            /// Closes this handle. The process's own descriptor stays open.
            impl $name => end.handle, close: |mut this| this.end.close()
        }
    };
}

standard_stream! {
    /// Standard input: a terminal, a pipe, a socket or a file.
    ///
    /// A read that is dropped loses nothing, and holds nothing up. Each handle has its own buffer
    /// for `read_line` and the like, so keep one for as long as you read lines.
    Stdin, stdin, inherit
}

standard_stream! {
    /// Standard output. A write is done only when the kernel has the bytes, so it keeps its order
    /// with `println!` and needs no flush.
    Stdout, stdout, open_for_writing
}

standard_stream! {
    /// Standard error, which is written as [`Stdout`] is.
    Stderr, stderr, open_for_writing
}

impl_read!([] Stdin);
impl_write!([] Stdout);
impl_write!([] Stderr);

fn inherit(fd: BorrowedFd<'_>) -> (io::Result<OwnedFd>, Transport) {
    // A pipe that is writable at all has room for PIPE_BUF bytes.
    let chunk =
        if file_type(fd) == FileType::RegularFile { FILE_CHUNK } else { libc::PIPE_BUF as u32 };
    (making_room(|| fd.try_clone_to_owned()), Transport::Inherited(chunk))
}

fn open_for_writing(fd: BorrowedFd<'_>) -> (io::Result<OwnedFd>, Transport) {
    reopen(fd).map_or_else(|| inherit(fd), |fd| (Ok(fd), Transport::Reopened))
}

fn file_type(fd: BorrowedFd<'_>) -> FileType {
    rustix::fs::fstat(fd).map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
}

/// A non-blocking description of the same pipe or terminal, where the system can give one.
#[cfg(target_os = "linux")]
fn reopen(fd: BorrowedFd<'_>) -> Option<OwnedFd> {
    use rustix::fs::{Mode, OFlags};
    use std::io::IsTerminal;
    use std::os::fd::AsRawFd;

    // Opening the master side of a pseudo-terminal again would make a new terminal.
    let is_terminal = || fd.is_terminal() && rustix::pty::ptsname(fd, Vec::new()).is_err();
    if file_type(fd) != FileType::Fifo && !is_terminal() {
        return None;
    }
    let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::open(format!("/proc/self/fd/{}", fd.as_raw_fd()), flags, Mode::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
fn reopen(_: BorrowedFd<'_>) -> Option<OwnedFd> {
    None
}
