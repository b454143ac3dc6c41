//! A connected stream socket, TCP or Unix.
//!
//! [`Stream`] is the half that the loop owns, and [`StreamHandle`] the half that users hold. Reading,
//! writing and closing each have a file.

mod burst;
mod close;
mod handle;
mod linger;
mod read;
mod rights;
mod write;

use std::cell::{Cell, RefCell};
use std::io;

use phaseloop_executor::raw::{Link, copy_error};

pub(crate) use handle::StreamHandle;
pub use linger::StreamLimits;
pub(crate) use linger::set_limits;
pub use write::Ending;
pub(crate) use write::{queued_bytes, reset_queued_bytes};

use crate::socket::Socket;

pub(crate) struct Stream {
    link: Link,
    pub(crate) socket: Socket,
    protocol: Protocol,
    origin: Origin,
    /// The first failure. Every later write, flush and close gives it too.
    failure: RefCell<Option<io::Error>>,
    output: write::Output,
    rights: rights::Rights,
    flags: Cell<close::CloseFlags>,
    saw_eof: Cell<bool>,
    /// Whether input has been taken from the kernel, and then not consumed.
    has_unread: Cell<bool>,
    has_read_since_write: Cell<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Tcp,
    Unix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Accepted,
    Connected,
    /// From std, with a past that we do not know.
    Adopted,
}

impl Stream {
    /// Nothing more can be sent.
    fn fail(&self, error: io::Error) {
        self.failure.borrow_mut().get_or_insert(error);
        self.discard_queue();
        self.report_end();
        self.socket.source.wake_all();
    }

    #[inline]
    fn has_failed(&self) -> bool {
        self.failure.borrow().is_some()
    }

    fn result(&self) -> io::Result<()> {
        self.failure.borrow().as_ref().map(copy_error).map_or(Ok(()), Err)
    }

    /// The failure, for the user, who has then seen it.
    #[inline]
    fn check(&self) -> io::Result<()> {
        if !self.has_failed() {
            return Ok(());
        }
        self.link.error_was_seen();
        self.result()
    }
}
