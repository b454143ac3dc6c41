//! The few system calls that no safe wrapper offers.
//!
//! # Invariants
//!
//! Each function stands alone: it keeps no pointer or descriptor past its return, and what it
//! borrows is valid for the call by its type.
#![allow(unsafe_code)]

use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};

use tokio::io::ReadBuf;

fn check(returned: libc::c_int) -> io::Result<libc::c_int> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}

/// Reads into the unfilled part of `buf`, without zeroing it first.
#[inline]
pub(crate) fn fill(
    buf: &mut ReadBuf<'_>,
    read: impl for<'a> FnOnce(&'a mut [MaybeUninit<u8>]) -> io::Result<&'a mut [u8]>,
) -> io::Result<usize> {
    // SAFETY: `read` is one of our system calls, which never de-initialise memory.
    let unfilled = unsafe { buf.unfilled_mut() };
    let start = unfilled.as_ptr().addr();
    let filled = read(unfilled)?;
    assert_eq!(filled.as_ptr().addr(), start);
    let count = filled.len();
    // SAFETY: a `&mut [u8]` of this length, at the start of the unfilled part, has just existed.
    unsafe { buf.assume_init(count) };
    buf.advance(count);
    Ok(count)
}

/// Lends a descriptor as a `T`, such as std's `UdpSocket`, for the sake of `T`'s methods.
#[inline]
pub(crate) fn view<T: FromRawFd, R>(fd: BorrowedFd<'_>, use_it: impl FnOnce(&T) -> R) -> R {
    // SAFETY: the descriptor is open for the whole call, and this `T` is never dropped.
    let borrowed = ManuallyDrop::new(unsafe { T::from_raw_fd(fd.as_raw_fd()) });
    use_it(&borrowed)
}

pub(crate) fn duplicate(fd: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: this takes no pointer, and a number that is not open is only an error.
    let copy = check(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) })?;
    // SAFETY: the copy is open, and nobody else knows of it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}

/// Closes what `fd` refers to but keeps its number valid, as `/dev/null`, for whoever borrows it.
pub(crate) fn close_in_place(fd: &OwnedFd) -> io::Result<()> {
    let null = std::fs::File::open("/dev/null")?;
    // SAFETY: both are open, and dup2 swaps atomically, so `fd`'s number is never free.
    check(unsafe { libc::dup2(null.as_raw_fd(), fd.as_raw_fd()) })?;
    Ok(rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC)?)
}

/// close(2), with the error that a drop would throw away.
pub(crate) fn close(fd: OwnedFd) -> io::Result<()> {
    // SAFETY: we own the descriptor, and do not use it again.
    match check(unsafe { libc::close(fd.into_raw_fd()) }) {
        // After an interruption the descriptor has been closed all the same.
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(()),
    }
}

/// How many bytes of a socket's the kernel still holds. On Linux an unacknowledged FIN is one.
pub(crate) fn bytes_in_send_queue(socket: BorrowedFd<'_>) -> io::Result<usize> {
    let mut bytes: libc::c_int = 0;
    #[cfg(not(target_vendor = "apple"))]
    // SAFETY: this request writes one int.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) })?;
    #[cfg(target_vendor = "apple")]
    {
        let mut size = size_of_val(&bytes) as libc::socklen_t;
        let (fd, value) = (socket.as_raw_fd(), (&raw mut bytes).cast());
        // SAFETY: this option writes one int, and `size` says that there is room for one.
        check(unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_NWRITE, value, &raw mut size)
        })?;
    }
    Ok(bytes.try_into().unwrap_or(0))
}

/// kill(2), for real-time signals too.
pub(crate) fn kill(pid: u32, signal: libc::c_int) -> io::Result<()> {
    // SAFETY: this takes no pointer.
    check(unsafe { libc::kill(pid.cast_signed(), signal) }).map(drop)
}

pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the hook is a function of ours, and an `extern "C"` one cannot unwind.
    unsafe { libc::atexit(hook) };
}

/// What a process does with a signal.
#[derive(Clone, Copy)]
pub(crate) struct Disposition(libc::sigaction);

impl Disposition {
    pub(crate) fn default_action() -> Self {
        // SAFETY: all zeroes is SIG_DFL, with no flags and an empty mask.
        Self(unsafe { std::mem::zeroed() })
    }

    pub(crate) fn of(signal: libc::c_int) -> io::Result<Self> {
        let mut current = Self::default_action();
        // SAFETY: this only writes one `sigaction`.
        check(unsafe { libc::sigaction(signal, std::ptr::null(), &raw mut current.0) })?;
        Ok(current)
    }

    pub(crate) fn apply_to(&self, signal: libc::c_int) -> io::Result<()> {
        // SAFETY: a `Disposition` is the default, or one that this process had installed before.
        check(unsafe { libc::sigaction(signal, &self.0, std::ptr::null_mut()) }).map(drop)
    }

    pub(crate) fn ignores(&self) -> bool {
        self.0.sa_sigaction == libc::SIG_IGN
    }
}
