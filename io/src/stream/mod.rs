//! The one stream implementation, behind TCP, Unix sockets, pipes, stdio and child stdio.
//!
//! [`Stream`] is the half that the loop owns. Each thing that it does has a file.
//! [`StreamEnd`] is the half that users hold, and `traits` turns a wrapper of one into a reader or a
//! writer.

#[cfg(target_os = "linux")]
mod batch;
mod buffer;
mod close;
mod half_close;
mod linger;
mod read;
mod read_ahead;
#[cfg(target_os = "linux")]
mod ring;
mod shared;
mod traits;
mod transport;
mod user_half;
mod write;

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::task::{Context, Poll};

use phaseloop_executor::driver::copy_error;
use phaseloop_executor::raw::{Cost, Link, spend};

use buffer::Buffer;
pub use half_close::Ending;
use half_close::WriteSide;
pub use linger::StreamLimits;
use read_ahead::ReadAhead;
pub(crate) use shared::Streams;
pub(crate) use traits::{impl_descriptor, impl_read, impl_write};
pub(crate) use transport::Transport;
pub use user_half::StillBuffered;
pub(crate) use user_half::StreamEnd;

use crate::reactor::{Direction, Interest, Observer, Ready, Source};

pub(crate) struct Stream {
    link: Link,
    pub(crate) source: Rc<Source>,
    transport: Transport,
    /// The first failure. Every later write, flush and close gives it too.
    failure: RefCell<Option<io::Error>>,
    /// Whether a user has had the descriptor, and so may have copied it or set `SO_LINGER`.
    is_exposed: Cell<bool>,

    /// Accepted and not yet sent. While it has bytes, either the stream is listed for the end of the
    /// pass or its source is watched for writing.
    outbox: RefCell<Buffer>,
    listed: Cell<bool>,
    batching: Cell<bool>,
    write_side: RefCell<WriteSide>,

    ahead: ReadAhead,
    saw_eof: Cell<bool>,
    /// Whether the user's half holds input that it has not consumed.
    has_unread: Cell<bool>,
}

impl Stream {
    fn new(link: Link, fd: io::Result<OwnedFd>, transport: Transport) -> Self {
        let (fd, failure) = fd.map_or_else(|error| (None, Some(error)), |fd| (Some(fd), None));
        let source = Source::new(fd);
        source.activate_while_reading(&link);
        Self {
            link,
            source,
            transport,
            failure: RefCell::new(failure),
            is_exposed: Cell::new(false),
            outbox: RefCell::default(),
            listed: Cell::new(false),
            batching: Cell::new(transport.is_socket()),
            write_side: RefCell::new(WriteSide::Open),
            ahead: ReadAhead::default(),
            saw_eof: Cell::new(false),
            has_unread: Cell::new(false),
        }
    }

    /// Nothing more can be sent.
    fn fail(&self, error: io::Error) {
        self.failure.borrow_mut().get_or_insert(error);
        self.discard_outbox();
        self.settle_endings();
        self.source.wake(Direction::Read);
        self.source.wake(Direction::Write);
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

impl Observer for Stream {
    fn on_ready(self: Rc<Self>, ready: Ready) -> Interest {
        if ready.is_readable() {
            self.after_readable();
        }
        if ready.is_writable() {
            self.send_queued();
        }
        Interest::new(false, self.queued() > 0)
    }
}

/// An error that every retry would give again. It costs budget, or a retry loop would stop the turn.
#[cold]
fn refuse<T>(cx: &Context<'_>, error: io::Error) -> Poll<io::Result<T>> {
    spend(cx, Cost::Check).map(|()| Err(error))
}
