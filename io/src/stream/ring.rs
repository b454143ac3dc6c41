//! Many sends or receives in one system call, through io_uring.
//!
//! # Invariants
//!
//! - Every operation has `MSG_DONTWAIT`, so it finishes inside the call that submits it.
//! - [`Ring::run`] returns only when the kernel has completed every operation that it took. Any that
//!   it did not take are thrown away with the ring. So no buffer stays lent, and nothing is ever
//!   cancelled.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use io_uring::{IoUring, opcode, squeue, types};

/// The most operations in one call. Few enough that their buffers are still in the cache afterwards.
pub(super) const MOST_AT_ONCE: usize = 64;

pub(super) struct Ring(IoUring);

/// One send or receive.
pub(super) struct Transfer<'a> {
    pub(super) socket: BorrowedFd<'a>,
    pub(super) bytes: Bytes<'a>,
}

pub(super) enum Bytes<'a> {
    Send(&'a [u8]),
    /// At most this many, into the vector's spare capacity.
    Receive(&'a mut Vec<u8>, usize),
}

impl Ring {
    /// This fails before Linux 6.1, and wherever io_uring is forbidden.
    pub(super) fn new() -> io::Result<Box<Self>> {
        let mut builder = IoUring::builder();
        builder.setup_submit_all().setup_single_issuer().setup_defer_taskrun().dontfork();
        builder.build(MOST_AT_ONCE as u32).map(|ring| Box::new(Self(ring)))
    }

    /// Does the transfers that there are, in order, and puts each result at the same index. The ring
    /// comes back unless it has failed.
    pub(super) fn run(
        mut self: Box<Self>,
        transfers: &mut [Option<Transfer<'_>>],
        results: &mut [Option<io::Result<usize>>],
    ) -> Option<Box<Self>> {
        assert!(transfers.len() <= MOST_AT_ONCE && transfers.len() == results.len());
        let mut queue = self.0.submission();
        for (index, transfer) in transfers.iter_mut().enumerate() {
            if let Some(entry) = transfer.as_mut().map(Transfer::entry) {
                // SAFETY: by the invariants above, the kernel is done with the descriptor and the
                // buffer before `transfers` is given back.
                unsafe { queue.push(&entry.user_data(index as u64)) }.expect("the queue has room");
            }
        }
        let mut unfinished = queue.len();
        drop(queue);

        while unfinished > 0 {
            let entered = self.0.submit_and_wait(unfinished);
            for completion in self.0.completion() {
                let index = completion.user_data() as usize;
                results[index] = transfers[index].as_mut().map(|it| it.finish(completion.result()));
                unfinished -= 1;
            }
            let has_failed = entered.is_err_and(|error| error.kind() != io::ErrorKind::Interrupted);
            if has_failed && unfinished == self.0.submission().len() {
                return None;
            }
        }
        Some(self)
    }
}

impl Transfer<'_> {
    fn entry(&mut self) -> squeue::Entry {
        let socket = types::Fd(self.socket.as_raw_fd());
        let length = |length: usize| length.min(i32::MAX as usize) as u32;
        match &mut self.bytes {
            Bytes::Send(bytes) => opcode::Send::new(socket, bytes.as_ptr(), length(bytes.len()))
                .flags(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL)
                .build(),
            Bytes::Receive(bytes, most) => {
                let room = bytes.spare_capacity_mut();
                opcode::Recv::new(socket, room.as_mut_ptr().cast(), length(room.len().min(*most)))
                    .flags(libc::MSG_DONTWAIT)
                    .build()
            }
        }
    }

    fn finish(&mut self, result: i32) -> io::Result<usize> {
        let result = usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result));
        if let (Bytes::Receive(bytes, _), Ok(count)) = (&mut self.bytes, &result) {
            // SAFETY: the kernel has just written that many bytes of the spare capacity.
            unsafe { bytes.set_len(bytes.len() + count) };
        }
        result
    }
}
