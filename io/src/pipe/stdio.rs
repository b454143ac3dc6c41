//! Standard input, output and error.
//!
//! Their descriptions are shared with the shell, so they are never made non-blocking. Each handle has
//! a descriptor of its own: see [`Access`].

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

use phaseloop_executor::raw::handle_methods;
use rustix::fs::{FileType, Mode, OFlags};

use super::{Access, PipeHandle, file_type};
use crate::eviction::making_room;
use crate::input::Input;
use crate::reactor::impl_as_fd;
use crate::traits::{impl_read, impl_write};

/// How much is written to a file in one call, which holds up the loop.
const FILE_CHUNK: usize = 256 << 10;

/// Standard input: a terminal, a pipe, a socket or a file.
///
/// A read that is dropped loses nothing, and holds nothing up. Each handle has its own buffer for
/// `read_line` and the like, so keep one for as long as you read lines.
pub struct Stdin {
    input: Input,
    pipe: PipeHandle,
}

/// Standard output. A write is done only when the kernel has the bytes, so it keeps its order with
/// `println!` and needs no flush.
pub struct Stdout {
    pipe: PipeHandle,
}

/// Standard error, which is written as [`Stdout`] is.
pub struct Stderr {
    pipe: PipeHandle,
}

/// A new [`Stdin`] handle.
///
/// # Panics
///
/// Like the other two, if this thread has no loop.
#[track_caller]
pub fn stdin() -> Stdin {
    let opened = open_shared(io::stdin().as_fd(), OFlags::RDONLY);
    Stdin {
        input: Input::default(),
        pipe: PipeHandle::open("Stdin", Location::caller(), opened, false),
    }
}

/// A new [`Stdout`] handle.
#[track_caller]
pub fn stdout() -> Stdout {
    let opened = open_shared(io::stdout().as_fd(), OFlags::WRONLY);
    Stdout { pipe: PipeHandle::open("Stdout", Location::caller(), opened, false) }
}

/// A new [`Stderr`] handle.
#[track_caller]
pub fn stderr() -> Stderr {
    let opened = open_shared(io::stderr().as_fd(), OFlags::WRONLY);
    Stderr { pipe: PipeHandle::open("Stderr", Location::caller(), opened, false) }
}

macro_rules! standard_stream {
    ($($name:ident),*) => {$(
        impl_as_fd!([] $name => pipe);

        handle_methods! {
            /// Closes this handle. The process's own descriptor stays open.
            impl $name => pipe.handle, close: |mut this| this.pipe.close()
        }
    )*};
}

standard_stream!(Stdin, Stdout, Stderr);
impl_read!([] Stdin => pipe);
impl_write!([] Stdout => pipe);
impl_write!([] Stderr => pipe);

/// A descriptor for what `fd` refers to, and a way to use it that neither blocks nor changes `fd`.
pub(crate) fn open_shared(fd: BorrowedFd<'_>, mode: OFlags) -> (io::Result<OwnedFd>, Access) {
    let (kind, is_terminal) = (file_type(fd), fd.is_terminal());
    // A pipe that is opened again for reading would not report that its writers had left before.
    let can_reopen = is_terminal || kind == FileType::Fifo && mode == OFlags::WRONLY;
    if let Some(own) = can_reopen.then(|| reopen(fd, mode)).flatten() {
        return (Ok(own), Access::Direct);
    }
    let access = match kind {
        _ if is_terminal => Access::OnPool,
        FileType::Socket => Access::Socket,
        FileType::RegularFile => Access::WhenReady(FILE_CHUNK),
        // A pipe that is writable at all has this much room.
        _ => Access::WhenReady(libc::PIPE_BUF),
    };
    (making_room(|| fd.try_clone_to_owned()), access)
}

/// A non-blocking description of the same pipe or terminal, where the system can give one.
fn reopen(fd: BorrowedFd<'_>, mode: OFlags) -> Option<OwnedFd> {
    let open = |path: String| {
        let flags = mode | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        making_room(|| Ok(rustix::fs::open(&path, flags, Mode::empty())?)).ok()
    };
    // Opening the master side of a pseudo-terminal again would make a new terminal.
    if !cfg!(target_os = "linux") || rustix::pty::ptsname(fd, Vec::new()).is_ok() {
        return None;
    }
    // Under `su` the terminal is another user's, but still ours to open by this name.
    let controls_us = || rustix::termios::tcgetsid(fd).is_ok();
    open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&fd)))
        .or_else(|| controls_us().then(|| open("/dev/tty".into()))?)
}
