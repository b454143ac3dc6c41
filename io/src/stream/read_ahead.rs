//! Receiving for a task that is waiting in a read, so that many reads can share one system call.
//!
//! It takes no more than that read has room for. If the read turns out to have been dropped, the
//! bytes are the next read's, and `into_std` refuses to strand them.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::cell::{Cell, RefCell};
use std::io;
use std::task::Poll;

use phaseloop_executor::driver::PollMark;

use super::shared::READ_BUFFER;
use super::{Buffer, Stream};
use crate::reactor::Interest;

#[derive(Default)]
pub(super) struct ReadAhead {
    /// How much the waiting read has room for, and the poll that it was made in.
    request: Cell<Option<(usize, PollMark)>>,
    bytes: RefCell<Buffer>,
    /// Whether that receive came up short.
    drained_the_socket: Cell<bool>,
    /// Whether the last read was so large that the extra copy would cost more than the call.
    is_bulky: Cell<bool>,
    is_forbidden: Cell<bool>,
}

impl ReadAhead {
    #[inline]
    pub(super) fn note_read(&self, count: usize) {
        self.is_bulky.set(count >= READ_BUFFER / 2);
    }
}

impl Stream {
    #[inline]
    pub(super) fn offer_read_ahead<T>(&self, room: usize) -> Poll<T> {
        let ReadAhead { request, is_bulky, is_forbidden, .. } = &self.ahead;
        // With no event since the last offer, something else has woken the task. That may be a
        // timeout which is about to drop this read, so the old offer is left to lapse.
        if request.get().is_none()
            && self.transport.is_socket()
            && !is_bulky.get()
            && !is_forbidden.get()
        {
            request.set(PollMark::now().map(|mark| (room.min(READ_BUFFER), mark)));
        }
        Poll::Pending
    }

    /// How much to receive ahead. A task that has been polled since it asked may have given up its
    /// read, and may want to hand the descriptor on with its input still in it.
    pub(super) fn wants_read_ahead(&self) -> Option<usize> {
        let (room, mark) = self.ahead.request.take()?;
        (mark.is_latest() && self.link.is_open() && self.read_ahead_len() == 0).then_some(room)
    }

    /// Gives `bytes` back if there are none. An end of file is left for the read to find again.
    pub(super) fn keep_read_ahead(
        &self,
        wanted: usize,
        bytes: Vec<u8>,
        result: Option<io::Result<usize>>,
    ) -> Option<Vec<u8>> {
        match result {
            Some(Ok(count @ 1..)) => {
                self.ahead.note_read(count);
                self.ahead.drained_the_socket.set(count < wanted);
                self.ahead.bytes.replace(Buffer::holding(bytes));
                self.has_unread.set(true);
                return None;
            }
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => self.fail(error),
            _ => {}
        }
        Some(bytes)
    }

    /// The descriptor has been lent, so input must stay where the borrower can find it.
    pub(super) fn forbid_read_ahead(&self) {
        self.ahead.is_forbidden.set(true);
        self.ahead.request.set(None);
    }

    pub(super) fn after_readable(&self) {
        self.ahead.request.set(None);
        if self.ahead.drained_the_socket.take() {
            self.source.clear_ready(Interest::READABLE);
        }
    }

    #[inline]
    pub(super) fn read_ahead_len(&self) -> usize {
        self.ahead.bytes.borrow().len()
    }

    /// Moves what has been received ahead into an empty inbox.
    #[inline]
    pub(super) fn deliver_read_ahead(&self, inbox: &mut Buffer) {
        if inbox.is_empty() && self.read_ahead_len() > 0 {
            *inbox = self.ahead.bytes.take();
        }
    }
}
