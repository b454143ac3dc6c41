//! The few system calls that no safe wrapper offers, and reads into memory that is not zeroed first.
//!
//! # Invariants
//!
//! Each function stands alone: it keeps no pointer or descriptor past its return, and what it
//! borrows is valid for the call by its type.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};

use bytes::BufMut;
use libc::c_int;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use socket2::{SockAddr, SockRef};
use tokio::io::ReadBuf;

/// `IOV_MAX`, on every system that we run on.
pub(crate) const MOST_SLICES: usize = 1024;

pub(crate) fn check(returned: c_int) -> io::Result<c_int> {
    if returned < 0 { Err(io::Error::last_os_error()) } else { Ok(returned) }
}

/// Marks as filled what a system call has just written at the start of the unfilled part.
///
/// # Safety
///
/// That many bytes are initialised there.
#[inline]
unsafe fn advance(buf: &mut ReadBuf<'_>, count: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { buf.assume_init(count) };
    buf.advance(count);
    count
}

/// # Safety
///
/// Only the kernel is given the result, whose bytes may not be initialised.
#[inline]
unsafe fn unfilled<'a>(buf: &'a mut ReadBuf<'_>) -> io::IoSliceMut<'a> {
    // SAFETY: an `IoSliceMut` is an `iovec`, and the kernel de-initialises nothing.
    unsafe {
        let room = buf.unfilled_mut();
        std::mem::transmute(libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() })
    }
}

#[inline]
pub(crate) fn read(fd: BorrowedFd<'_>, buf: &mut ReadBuf<'_>) -> io::Result<usize> {
    // SAFETY: the kernel de-initialises nothing, and has written as many bytes as it says.
    unsafe {
        let count = rustix::io::read(fd, buf.unfilled_mut())?.0.len();
        Ok(advance(buf, count))
    }
}

#[inline]
pub(crate) fn recv(
    socket: BorrowedFd<'_>,
    buf: &mut ReadBuf<'_>,
    flags: RecvFlags,
) -> io::Result<usize> {
    // SAFETY: as in `read`.
    unsafe {
        let count = rustix::net::recv(socket, buf.unfilled_mut(), flags)?.0.0.len();
        Ok(advance(buf, count))
    }
}

pub(crate) fn recv_from(
    socket: BorrowedFd<'_>,
    buf: &mut ReadBuf<'_>,
    peek: bool,
) -> io::Result<(usize, SockAddr)> {
    let flags = if peek { libc::MSG_PEEK } else { 0 };
    // SAFETY: as in `read`. Without MSG_TRUNC, the count is no more than the room.
    unsafe {
        let (count, sender) =
            SockRef::from(&socket).recv_from_with_flags(buf.unfilled_mut(), flags)?;
        Ok((advance(buf, count), sender))
    }
}

/// Also gives the descriptors that came with the bytes, and whether any more did. Without `room` for
/// them it only peeks.
#[inline]
pub(crate) fn recv_with_rights(
    socket: BorrowedFd<'_>,
    buf: &mut ReadBuf<'_>,
    room: &mut [MaybeUninit<u8>],
) -> io::Result<(usize, Vec<OwnedFd>, bool)> {
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    let flags = if room.is_empty() { RecvFlags::PEEK } else { flags };
    let mut control = RecvAncillaryBuffer::new(room);
    // SAFETY: as in `read`.
    let (count, flags) = unsafe {
        let received = rustix::net::recvmsg(socket, &mut [unfilled(buf)], &mut control, flags)?;
        (advance(buf, received.bytes), received.flags)
    };
    let mut rights = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(more) = message {
            rights.extend(more);
        }
    }
    #[cfg(not(target_os = "linux"))]
    rights.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC))?;
    Ok((count, rights, flags.contains(ReturnFlags::CTRUNC)))
}

/// Linux has no call that says where a send to a Unix stream begins. But it copies one send at a time,
/// and counts only those that it could copy whole. So this peeks with a null slice after `buf`,
/// on which the copy of a send that does not fit fails.
pub(crate) fn peek_whole_sends(socket: BorrowedFd<'_>, buf: &mut ReadBuf<'_>) -> io::Result<usize> {
    // SAFETY: the kernel writes only to the unfilled part, and refuses the null pointer with `EFAULT`.
    unsafe {
        let room = buf.unfilled_mut();
        let mut slices = [
            libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() },
            libc::iovec { iov_base: std::ptr::null_mut(), iov_len: 1 },
        ];
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (slices.as_mut_ptr(), 2);
        let count = libc::recvmsg(socket.as_raw_fd(), &raw mut message, libc::MSG_PEEK);
        usize::try_from(count).map_err(|_| io::Error::last_os_error())
    }
}

/// preadv2(2), which gives `WouldBlock` where it would wait. With no `offset` it uses the position.
#[cfg(target_os = "linux")]
pub(crate) fn read_if_cached(
    file: BorrowedFd<'_>,
    buf: &mut ReadBuf<'_>,
    offset: Option<u64>,
) -> io::Result<usize> {
    let offset = offset
        .map_or(Ok(u64::MAX), |at| i64::try_from(at).map(|_| at))
        .map_err(io::Error::other)?;
    // SAFETY: as in `read`.
    unsafe {
        let count = rustix::io::preadv2(
            file,
            &mut [unfilled(buf)],
            offset,
            rustix::io::ReadWriteFlags::NOWAIT,
        )?;
        Ok(advance(buf, count))
    }
}

/// cachestat(2): how many pages of `range` are in the page cache.
#[cfg(target_os = "linux")]
pub(crate) fn cached_pages(file: BorrowedFd<'_>, range: std::ops::Range<u64>) -> io::Result<u64> {
    /// The same on every architecture that is 64-bit, but for MIPS, where it is no call at all.
    const CACHESTAT: libc::c_long = 451;
    let (range, mut counts) = ([range.start, range.end - range.start], [0_u64; 5]);
    // SAFETY: this reads two words, and writes five.
    check(unsafe {
        libc::syscall(CACHESTAT, file.as_raw_fd(), &raw const range, &raw mut counts, 0)
    } as c_int)?;
    Ok(counts[0])
}

/// Lets `fill` read into no more than `most` bytes of `buf`. What it reads counts only if `keep`.
#[inline]
pub(crate) fn limited<R>(
    buf: &mut ReadBuf<'_>,
    most: usize,
    fill: impl FnOnce(&mut ReadBuf<'_>) -> R,
    keep: bool,
) -> R {
    let before = buf.filled().len();
    let result = append(&mut BufMut::limit(&mut *buf, most), fill);
    if !keep {
        buf.set_filled(before);
    }
    result
}

/// Lets `fill` read into the spare room of `buf`.
#[inline]
pub(crate) fn append<R>(buf: &mut impl BufMut, fill: impl FnOnce(&mut ReadBuf<'_>) -> R) -> R {
    // SAFETY: a `ReadBuf` never de-initialises memory.
    let mut room = ReadBuf::uninit(unsafe { buf.chunk_mut().as_uninit_slice_mut() });
    let start = room.filled().as_ptr();
    let result = fill(&mut room);
    assert_eq!(room.filled().as_ptr(), start, "the reader swapped its buffer");
    let count = room.filled().len();
    // SAFETY: that many bytes at the start of the chunk have just been filled.
    unsafe { buf.advance_mut(count) };
    result
}

/// poll(2) on one descriptor, without waiting. It only looks, so any number will do.
pub(crate) fn poll_now(fd: RawFd, events: libc::c_short) -> io::Result<libc::c_short> {
    let mut entry = libc::pollfd { fd, events, revents: 0 };
    loop {
        // SAFETY: this reads and writes one entry.
        match check(unsafe { libc::poll(&raw mut entry, 1, 0) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            polled => return polled.map(|_| entry.revents),
        }
    }
}

/// Closes what `fd` refers to but keeps its number valid, as `/dev/null`, for whoever borrows it.
pub(crate) fn close_in_place(fd: BorrowedFd<'_>) -> io::Result<()> {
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

/// # Safety
///
/// The option's value is a `T`, and any bytes make a valid `T`.
pub(crate) unsafe fn socket_option<T>(
    socket: BorrowedFd<'_>,
    level: c_int,
    name: c_int,
) -> io::Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    let mut size = size_of::<T>() as libc::socklen_t;
    // SAFETY: the kernel writes no more than `size` bytes, and the rest is the caller's promise.
    unsafe {
        let room = value.as_mut_ptr().cast();
        check(libc::getsockopt(socket.as_raw_fd(), level, name, room, &raw mut size))?;
        Ok(value.assume_init())
    }
}

/// How many bytes of a socket's the kernel still holds. On Linux an unacknowledged FIN is one.
pub(crate) fn bytes_in_send_queue(socket: BorrowedFd<'_>) -> io::Result<usize> {
    #[cfg(target_vendor = "apple")]
    // SAFETY: this option is an int.
    let bytes: c_int = unsafe { socket_option(socket, libc::SOL_SOCKET, libc::SO_NWRITE) }?;
    #[cfg(not(target_vendor = "apple"))]
    let bytes = {
        let mut bytes: c_int = 0;
        // SAFETY: this request writes one int.
        check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) })?;
        bytes
    };
    bytes.try_into().map_err(io::Error::other)
}

/// The user, group and process at the other end. A process in another namespace has no id here.
pub(crate) fn peer_credentials(socket: BorrowedFd<'_>) -> io::Result<(u32, u32, Option<i32>)> {
    #[cfg(target_os = "linux")]
    {
        // SAFETY: this option is a `ucred`, which is three integers.
        let peer: libc::ucred =
            unsafe { socket_option(socket, libc::SOL_SOCKET, libc::SO_PEERCRED) }?;
        Ok((peer.uid, peer.gid, (peer.pid != 0).then_some(peer.pid)))
    }
    #[cfg(not(target_os = "linux"))]
    {
        let (mut uid, mut gid) = (0, 0);
        // SAFETY: this writes one of each.
        check(unsafe { libc::getpeereid(socket.as_raw_fd(), &raw mut uid, &raw mut gid) })?;
        Ok((uid, gid, None))
    }
}

/// Whether a TCP peer has left several retransmissions, or probes of its window, unanswered.
pub(crate) fn is_peer_silent(_socket: BorrowedFd<'_>) -> io::Result<bool> {
    #[cfg(target_os = "linux")]
    // SAFETY: any bytes are valid, and the kernel gives as much of `tcp_info` as there is room for.
    return unsafe { socket_option(_socket, libc::IPPROTO_TCP, libc::TCP_INFO) }
        .map(|[_state, _congestion, retransmits, probes]: [u8; 4]| retransmits.max(probes) > 2);
    #[cfg(not(target_os = "linux"))]
    Ok(false)
}

/// kill(2), for real-time signals too.
pub(crate) fn kill(pid: u32, signal: c_int) -> io::Result<()> {
    // SAFETY: this takes no pointer.
    check(unsafe { libc::kill(pid.cast_signed(), signal) }).map(drop)
}

pub(crate) fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the hook is a function of ours, and an `extern "C"` one cannot unwind.
    unsafe { libc::atexit(hook) };
}
