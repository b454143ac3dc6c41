//! Closing a stream without losing what it accepted.
//!
//! A plain close(2) of a TCP socket with unread input sends a reset, which destroys the reply that is
//! still on its way. So from `close()` on, input is discarded. The outbox goes out, then the FIN,
//! and the socket *lingers* until it is safe to close.

use std::io;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::time::Duration;

use phaseloop_executor::raw::{Abort, Cause, Drain, Kind, Patience};
use rustix::net::{Shutdown, sockopt};

use super::linger::Draining;
use super::{Stream, Transport, WriteSide};
use crate::reactor::Direction;
use crate::sys;

/// A peer that never stops sending gets this many reads a turn.
const DISCARDS_AT_ONCE: usize = 16;

impl Kind for Stream {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.source.wake(Direction::Read);
        self.source.wake(Direction::Write);
        self.send_queued();
        if self.asks_for_a_reset() {
            self.destroy(true);
        }
        let discarded = self.discard_input() || self.has_unread.get();
        // Once the peer has ended, no input can provoke a reset, and close(2) sends the FIN itself.
        let close_says_it_all = self.saw_eof.get() && self.queued() == 0 && !self.is_exposed.get();
        if self.source.is_closed() || self.has_failed() || close_says_it_all {
            return Drain::Now(self.finish());
        }
        self.begin_end();
        let mut draining = Draining::new(self, discarded);
        match draining.assess() {
            Some(pause) => Drain::later(draining.run(pause)),
            None => Drain::Now(draining.stream.finish()),
        }
    }

    fn abort(&self) -> Abort {
        if self.queued() > 0 {
            self.link.fail_quietly();
        }
        self.destroy(false);
        Abort::CancelTasks
    }

    fn patience(&self) -> Patience {
        Patience::Unlimited
    }

    fn details(&self) -> String {
        let ends = self.source.describe();
        match self.queued() {
            0 => ends,
            queued => format!("{ends}, {queued} bytes queued"),
        }
    }
}

impl Stream {
    /// Closes the descriptor now. The peer is reset if that loses anything, so that it cannot take a
    /// truncated stream for a whole one.
    pub(super) fn destroy(&self, always_reset: bool) {
        let loses_bytes = self.queued() > 0;
        if self.transport == Transport::Tcp && (always_reset || loses_bytes) {
            drop(
                self.source.with_fd(|fd| Ok(sockopt::set_socket_linger(fd, Some(Duration::ZERO))?)),
            );
        } else {
            self.discard_input();
        }
        // A close that was promised these bytes must not succeed.
        if loses_bytes && !self.link.is_open() {
            self.fail(io::Error::new(
                io::ErrorKind::ConnectionAborted,
                "destroyed with bytes unsent",
            ));
        }
        self.discard_outbox();
        if !self.has_ended() {
            drop(self.write_side.replace(WriteSide::Destroyed));
        }
        self.source.close();
    }

    /// A linger of zero is the usual way to say so.
    fn asks_for_a_reset(&self) -> bool {
        let linger = || self.source.with_fd(|fd| Ok(sockopt::socket_linger(fd)?));
        self.transport == Transport::Tcp
            && self.is_exposed.get()
            && linger().is_ok_and(|it| it == Some(Duration::ZERO))
    }

    pub(super) fn stop_lingering(&self) {
        self.discard_input();
        self.source.close();
    }

    pub(super) fn finish(&self) -> io::Result<()> {
        if matches!(*self.write_side.borrow(), WriteSide::Open) {
            self.settle_endings();
        }
        if self.transport == Transport::Unix && !self.saw_eof.get() {
            // Unread input would reset this peer too, but here we can stop more from coming.
            drop(self.source.with_fd(|fd| Ok(rustix::net::shutdown(fd, Shutdown::Both)?)));
            while self.discard_input() {}
        }
        self.source.close();
        self.result()
    }

    /// Reads and drops a bounded amount of input. True if there was any.
    #[inline]
    pub(super) fn discard_input(&self) -> bool {
        self.transport.is_socket()
            && !self.saw_eof.get()
            && !self.source.is_closed()
            && self.read_and_drop()
    }

    fn read_and_drop(&self) -> bool {
        let mut sink = [MaybeUninit::uninit(); 32 << 10];
        for reads in 0..DISCARDS_AT_ONCE {
            match self
                .source
                .try_io(Direction::Read, |fd| Ok(self.transport.read(fd, &mut sink)?.len()))
            {
                Ok(1..) => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return reads > 0,
                // A peer that has had everything may leave as abruptly as it likes.
                Err(error) if !self.has_ended() || self.unacknowledged() > 0 => self.fail(error),
                Ok(0) | Err(_) => {}
            }
            self.saw_eof.set(true);
            return reads > 0;
        }
        true
    }

    /// Bytes that the kernel has yet to be rid of, not counting our FIN.
    pub(super) fn unacknowledged(&self) -> usize {
        let fin = cfg!(target_os = "linux") && self.transport == Transport::Tcp && self.has_ended();
        self.source.with_fd(sys::bytes_in_send_queue).unwrap_or(0).saturating_sub(fin.into())
    }
}
