//! sendmmsg(2) and recvmmsg(2), with UDP's segmentation and receive offloads: GSO and GRO.
//!
//! # Invariants
//!
//! Each header points only into vectors of the function that makes the call. They are complete before
//! any pointer is taken, and are neither changed nor dropped until the call has returned.
#![allow(unsafe_code)]

use std::io::{self, IoSlice, IoSliceMut};
use std::mem;
use std::os::fd::{AsRawFd, BorrowedFd};

use libc::{SOL_UDP, UDP_GRO, UDP_SEGMENT, c_int, cmsghdr, mmsghdr};
use socket2::{SockAddr, SockAddrStorage};

use super::Datagram;
use crate::sys::{check, socket_option};

/// The limits of the oldest kernel that has GSO, and of an IPv4 packet.
const MOST_SEGMENTS: usize = 64;
const MOST_BYTES: usize = 65_507;
const MOST_DATAGRAMS: usize = 1024;

/// A control message that holds one `T`, laid out as `CMSG_DATA` has it.
#[repr(C)]
struct Control<T>(cmsghdr, T);

/// Before 4.18 the kernel would ignore the request, and send one long datagram.
pub(super) fn can_segment(socket: BorrowedFd<'_>) -> io::Result<c_int> {
    // SAFETY: this option is an int.
    unsafe { socket_option(socket, SOL_UDP, UDP_SEGMENT) }
}

pub(super) fn set_merging(socket: BorrowedFd<'_>, on: bool) -> io::Result<()> {
    let (on, size) = (c_int::from(on), size_of::<c_int>() as libc::socklen_t);
    // SAFETY: this reads one int.
    check(unsafe {
        libc::setsockopt(socket.as_raw_fd(), SOL_UDP, UDP_GRO, (&raw const on).cast(), size)
    })
    .map(drop)
}

/// How many of the first datagrams can go as one message: those to one peer and of one size, but
/// for a last that is shorter.
fn run_length(datagrams: &[Datagram<'_>]) -> usize {
    let (first, size) = (&datagrams[0], datagrams[0].bytes.len());
    let most = MOST_SEGMENTS.min(MOST_BYTES / size.max(1));
    let follows = |pair: &&[Datagram<'_>]| {
        pair[0].bytes.len() == size
            && (1..=size).contains(&pair[1].bytes.len())
            && pair[1].peer == first.peer
    };
    1 + datagrams.windows(2).take(most.saturating_sub(1)).take_while(follows).count()
}

/// Gives how many were sent. An error is the first one's.
pub(super) fn send(
    socket: BorrowedFd<'_>,
    datagrams: &[Datagram<'_>],
    segments: bool,
) -> io::Result<usize> {
    let mut rest = &datagrams[..datagrams.len().min(MOST_DATAGRAMS)];
    let slices: Vec<_> = rest.iter().map(|datagram| IoSlice::new(datagram.bytes)).collect();
    let mut runs = Vec::new();
    while let [first, ..] = rest {
        // SAFETY: all zeroes is a valid header.
        let mut header: cmsghdr = unsafe { mem::zeroed() };
        (header.cmsg_level, header.cmsg_type) = (SOL_UDP, UDP_SEGMENT);
        header.cmsg_len = (size_of::<cmsghdr>() + size_of::<u16>()) as _;
        let count = if segments { run_length(rest) } else { 1 };
        runs.push((
            count,
            first.peer.map(SockAddr::from),
            Control(header, first.bytes.len() as u16),
        ));
        rest = &rest[count..];
    }

    let mut unsent = &slices[..];
    let header = |(count, peer, control): &(usize, Option<SockAddr>, Control<u16>)| {
        // SAFETY: likewise.
        let mut message: mmsghdr = unsafe { mem::zeroed() };
        let header = &mut message.msg_hdr;
        (header.msg_iov, header.msg_iovlen) = (unsent.as_ptr().cast_mut().cast(), *count as _);
        unsent = &unsent[*count..];
        if let Some(peer) = peer {
            (header.msg_name, header.msg_namelen) = (peer.as_ptr().cast_mut().cast(), peer.len());
        }
        if *count > 1 {
            header.msg_control = std::ptr::from_ref(control).cast_mut().cast();
            header.msg_controllen = size_of_val(control) as _;
        }
        message
    };
    let mut headers: Vec<_> = runs.iter().map(header).collect();
    // SAFETY: by the invariants. The kernel only reads what the headers point to, and an `IoSlice` is
    // an `iovec`.
    let sent = check(unsafe {
        libc::sendmmsg(
            socket.as_raw_fd(),
            headers.as_mut_ptr(),
            headers.len() as _,
            libc::MSG_NOSIGNAL as _,
        )
    })?;
    Ok(runs[..sent as usize].iter().map(|(count, ..)| count).sum())
}

pub(super) struct Received {
    pub(super) length: usize,
    /// The size of each datagram, if it is several that have been merged.
    pub(super) segment: Option<usize>,
    pub(super) sender: SockAddr,
}

/// Receives a message into each of as many `slots` as there are messages waiting.
pub(super) fn recv<'a>(
    socket: BorrowedFd<'_>,
    slots: impl Iterator<Item = &'a mut [u8]>,
) -> io::Result<Vec<Received>> {
    // A user's own options can add control messages ahead of ours.
    type Room = [usize; 32];
    let mut rooms: Vec<(_, _, Room)> =
        slots.map(|slot| (IoSliceMut::new(slot), SockAddrStorage::zeroed(), [0; 32])).collect();
    let header = |(slice, sender, control): &mut (IoSliceMut<'_>, SockAddrStorage, Room)| {
        // SAFETY: all zeroes is a valid header.
        let mut message: mmsghdr = unsafe { mem::zeroed() };
        let header = &mut message.msg_hdr;
        (header.msg_iov, header.msg_iovlen) = (std::ptr::from_mut(slice).cast(), 1);
        (header.msg_namelen, header.msg_name) =
            (sender.size_of(), std::ptr::from_mut(sender).cast());
        (header.msg_control, header.msg_controllen) =
            (control.as_mut_ptr().cast(), size_of::<Room>() as _);
        message
    };
    let mut headers: Vec<_> = rooms.iter_mut().map(header).collect();
    // SAFETY: by the invariants. The kernel writes no more than each header says there is room for.
    let count = check(unsafe {
        libc::recvmmsg(
            socket.as_raw_fd(),
            headers.as_mut_ptr(),
            headers.len() as _,
            0,
            std::ptr::null_mut(),
        )
    })?;

    // SAFETY: the kernel has filled in these headers, and the control messages and the address of each.
    let received = |message: &mmsghdr| unsafe {
        let header = &message.msg_hdr;
        let mut controls = std::iter::successors(libc::CMSG_FIRSTHDR(header).as_ref(), |it| {
            libc::CMSG_NXTHDR(header, *it).as_ref()
        });
        let merged = controls.find(|it| (it.cmsg_level, it.cmsg_type) == (SOL_UDP, UDP_GRO));
        let offset = merged.map(|it| {
            std::ptr::from_ref(it).addr() - header.msg_control.addr() + size_of::<cmsghdr>()
        });
        Received {
            length: message.msg_len as usize,
            segment: offset
                .map(|at| header.msg_control.byte_add(at).cast::<c_int>().read() as usize),
            sender: SockAddr::new(
                header.msg_name.cast::<SockAddrStorage>().read(),
                header.msg_namelen,
            ),
        }
    };
    Ok(headers[..count as usize].iter().map(received).collect())
}
