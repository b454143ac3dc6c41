//! Closing a stream, so that the peer gets what we wrote and learns the truth about the rest.
//!
//! close(2) on a TCP socket with unread input sends a reset, which destroys whatever is still on its
//! way. So input is discarded for as long as that protects something that we wrote, and no longer.
//! [`Plan`] has the cases.

use std::io;
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::rc::Rc;
use std::time::Duration;

use phaseloop_executor::raw::{Abort, Cause, Drain, Kind, Patience, Waiters};
use tokio::io::ReadBuf;

use super::linger::Lingering;
use super::{Origin, Protocol, Stream};
use crate::eviction::Evict;
use crate::reactor::Direction;

/// A peer that never stops sending gets this many reads a turn.
const DISCARDS_AT_ONCE: usize = 16;

/// What has happened to a stream's owner, as far as its close needs to know.
#[derive(Clone, Copy, Default)]
pub(super) struct CloseFlags {
    /// It was dropped by a panic or a deadline, before its end was asked for.
    failed: bool,
    out_of_time: bool,
    close_has_begun: bool,
    /// The input is a duplicate's, however the close ends.
    shares_input: bool,
}

impl CloseFlags {
    pub(super) const FAILED: Self =
        Self { failed: true, out_of_time: false, close_has_begun: false, shares_input: false };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plan {
    /// Its owner failed, so what it wrote is not the whole: deliver that, then reset the peer.
    Reset,
    /// Nothing was written, so there is nothing to protect. Unread input resets the peer.
    Plain,
    /// An abandoned download: once our request is safe, close as with `Plain`.
    Abandon,
    /// A duplicate may be in use, so leave the input and the FIN alone, and close once our bytes are
    /// safe.
    Share,
    /// Send the FIN, and stay until the peer has our bytes and has stopped sending.
    Linger,
}

impl Kind for Stream {
    fn close(self: Rc<Self>, cause: Cause) -> Drain {
        self.flags.update(|flags| CloseFlags { close_has_begun: true, ..flags });
        self.socket.source.wake_all();
        self.rights.close().unwrap_or_else(|error| self.link.fail(error));
        self.send_everything();
        let plan = self.plan(cause);
        self.flags.update(|flags| CloseFlags { shares_input: plan == Plan::Share, ..flags });
        if self.take_linger() == Some(Duration::ZERO) {
            self.destroy(true);
        } else if self.flags.get().out_of_time {
            self.give_up();
        }
        if !self.socket.source.is_closed() && self.needs_a_fin(plan, cause) {
            self.begin_end();
        }
        if plan == Plan::Linger || !self.can_finish(plan) {
            self.discard_input();
        }
        if self.can_finish(plan) {
            return Drain::Now(self.finish(plan));
        }
        if plan == Plan::Linger {
            self.begin_end();
        }
        Drain::later(Lingering::new(self, plan).run())
    }

    fn abort(&self) -> Abort {
        self.flags.update(|flags| CloseFlags { out_of_time: true, ..flags });
        if self.flags.get().close_has_begun {
            self.give_up();
        }
        Abort::CancelTasks
    }

    fn patience(&self) -> Patience {
        Patience::Unlimited
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        self.socket.source.waiters(each);
    }

    fn details(&self) -> String {
        match self.queued() {
            0 => self.socket.describe(),
            queued => format!("{}, {queued} bytes queued", self.socket.describe()),
        }
    }
}

impl Stream {
    fn plan(&self, cause: Cause) -> Plan {
        let was_lent = self.socket.source.was_lent();
        let is_unwritten = || {
            let others_may_have_written = was_lent || self.origin == Origin::Adopted;
            self.output.sent.get() == 0
                && self.queued() == 0
                && !(others_may_have_written
                    && self.unacknowledged().is_some_and(|bytes| bytes > 0))
        };
        let is_a_download = self.origin == Origin::Connected && self.has_read_since_write.get();
        if self.flags.get().failed {
            Plan::Reset
        } else if is_unwritten() {
            Plan::Plain
        } else if was_lent && cause == Cause::Dropped && self.is_write_side_open() {
            Plan::Share
        } else if is_a_download && (self.saw_eof.get() || self.unacknowledged().is_some()) {
            Plan::Abandon
        } else {
            // Also where the kernel cannot say what is acknowledged, and only the peer's end can.
            Plan::Linger
        }
    }

    /// close(2) sends the FIN too, unless there is a duplicate or input has just arrived.
    fn needs_a_fin(&self, plan: Plan, cause: Cause) -> bool {
        let may_have_duplicate = self.socket.source.was_lent() || self.origin == Origin::Adopted;
        let has_input = || matches!(self.socket.recv(&mut ReadBuf::new(&mut [0]), true), Ok(1..));
        match plan {
            Plan::Linger if !may_have_duplicate => !self.saw_eof.get(),
            _ if !may_have_duplicate || cause == Cause::Dropped => false,
            // A FIN ahead of the reset would pass for success.
            Plan::Plain | Plan::Abandon => !self.has_unread.get() && !has_input(),
            _ => plan == Plan::Linger,
        }
    }

    /// Whether nothing is left to wait for.
    pub(super) fn can_finish(&self, plan: Plan) -> bool {
        if plan == Plan::Plain || self.socket.source.is_closed() || self.has_failed() {
            return true;
        }
        // With no more input to come, close(2) leaves the kernel to deliver the rest.
        let is_safe = self.protocol == Protocol::Unix || self.saw_eof.get() && plan != Plan::Reset;
        let may_still_send = plan == Plan::Linger && self.has_unread.get();
        self.queued() == 0 && (is_safe || !may_still_send && self.unacknowledged() == Some(0))
    }

    pub(super) fn finish(&self, plan: Plan) -> io::Result<()> {
        let expects_input = self.has_ended() || self.has_unread.get();
        if plan == Plan::Linger && self.protocol == Protocol::Unix && expects_input {
            // Unread input would reset this peer too, but here we can stop more from coming.
            drop(self.socket.shutdown(Shutdown::Both));
            while self.discard_input() {}
        }
        // Input that we took and nobody read counts as it would in the kernel.
        let refuses_input = self.has_unread.get()
            && (plan == Plan::Plain || plan == Plan::Abandon && self.unacknowledged() == Some(0));
        let reset = plan == Plan::Reset || refuses_input;
        if reset || self.socket.source.is_closed() {
            self.abandon_output();
        } else {
            self.report_end();
        }
        self.close_socket(reset);
        self.result()
    }

    /// Gets `SO_LINGER`, and clears any time but zero, which would have close(2) block the loop.
    fn take_linger(&self) -> Option<Duration> {
        let take = |socket: &socket2::Socket| {
            let linger = socket.linger()?;
            if linger.is_some_and(|time| !time.is_zero()) {
                socket.set_linger(None)?;
            }
            Ok(linger)
        };
        (self.protocol == Protocol::Tcp).then(|| self.socket.with_options(take).ok()?)?
    }

    /// A deadline has passed. The outer close is the one to report what that costs.
    fn give_up(&self) {
        if self.queued() > 0 && !self.has_failed() {
            self.link.fail(io::ErrorKind::TimedOut.into());
            self.link.error_was_seen();
        }
        self.destroy(self.flags.get().failed);
    }

    /// Closes the descriptor now. The peer is reset if that loses anything, so that it cannot take a
    /// truncated stream for a whole one.
    pub(super) fn destroy(&self, always_reset: bool) {
        let loses_bytes = self.queued() > 0;
        self.push();
        // A close that was promised these bytes must not succeed.
        if loses_bytes && !self.link.is_open() {
            self.fail(aborted("destroyed with bytes unsent"));
        }
        if !(always_reset || loses_bytes) && self.output.sent.get() > 0 {
            self.discard_input();
        }
        self.abandon_output();
        self.close_socket(always_reset || loses_bytes);
    }

    fn close_socket(&self, reset: bool) {
        let closed = match self.protocol {
            Protocol::Tcp if reset => self.socket.reset(),
            _ => self.socket.close(),
        };
        closed.unwrap_or_else(|error| self.fail(error));
    }

    pub(super) fn discards_input(&self) -> bool {
        !self.saw_eof.get() && !self.flags.get().shares_input
    }

    /// Reads and drops a bounded amount of input. True if there was any.
    pub(super) fn discard_input(&self) -> bool {
        if !self.discards_input() || self.socket.source.is_closed() {
            return false;
        }
        let mut sink = [MaybeUninit::uninit(); 32 << 10];
        for reads in 0..DISCARDS_AT_ONCE {
            let read = || self.socket.recv(&mut ReadBuf::uninit(&mut sink), false);
            match self.socket.source.try_io(Direction::Read, read) {
                Ok(1..) => {
                    self.has_unread.set(true);
                    continue;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return reads > 0,
                // A peer that has had everything may leave as abruptly as it likes.
                Err(error) if self.unacknowledged() != Some(0) => self.fail(error),
                Ok(0) | Err(_) => {}
            }
            self.saw_eof.set(true);
            return reads > 0;
        }
        true
    }

    /// What the peer has yet to take, not counting our FIN, if the kernel can say.
    pub(super) fn unacknowledged(&self) -> Option<usize> {
        let fin = cfg!(target_os = "linux") && self.protocol == Protocol::Tcp && self.has_ended();
        Some(self.socket.bytes_in_send_queue().ok()?.saturating_sub(fin.into()) + self.queued())
    }
}

impl Evict for Stream {
    fn evict(&self) -> bool {
        let is_open = !self.socket.source.is_closed();
        if is_open {
            if self.unacknowledged() != Some(0) {
                self.fail(aborted("descriptors ran short before the peer had acknowledged all"));
            }
            self.destroy(self.flags.get().failed);
        }
        is_open
    }
}

fn aborted(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, why)
}
