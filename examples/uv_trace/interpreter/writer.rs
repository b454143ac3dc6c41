//! A new kind of handle, built from `raw`: a pipe that reports each write as libuv's streams do.
//!
//! The write ends inside the call, and is reported in the pending phase, or in the closing phase if
//! the handle closes first.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use phaseloop::raw::{self, Cause, Deferred, Drain, Handle, Link, Request, Waiters};

pub(super) struct Writer {
    handle: Handle<Pipe>,
}

/// The half that the loop owns.
struct Pipe {
    link: Link,
    /// Until the close. Nothing reads, but a write would fail without a reader.
    ends: RefCell<Option<(PipeReader, PipeWriter)>>,
    /// The request keeps the loop alive while the entry's batch runs, when it is off the queue.
    unreported: RefCell<Option<(Request, Deferred)>>,
    listeners: Waiters,
}

/// The ends of a [`Writer`]'s writes.
pub(super) struct Completions(Rc<Pipe>);

impl Writer {
    #[track_caller]
    pub(super) fn new() -> io::Result<Self> {
        let ends = RefCell::new(Some(nonblocking_pipe()?));
        let (unreported, listeners) = Default::default();
        let pipe = |link| Pipe { link, ends, unreported, listeners };
        Ok(Self { handle: Handle::open("Writer", Location::caller(), pipe) })
    }

    /// Writes one byte, now.
    pub(super) fn write(&self) -> io::Result<()> {
        let pipe = self.handle.get()?;
        let mut ends = pipe.ends.borrow_mut();
        let (_, writer) = ends.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        writer.write_all(b"x")?;
        pipe.unreported.replace(Some((Request::new("write"), pipe.link.defer())));
        pipe.listeners.wake_all();
        Ok(())
    }

    /// Whether the last write has yet to be reported.
    pub(super) fn is_writing(&self) -> bool {
        self.handle.local().unreported.borrow().is_some()
    }

    pub(super) fn completions(&self) -> Completions {
        Completions(self.handle.local())
    }
}

raw::handle_methods! {
    /// Closes the pipe. A write that has not been reported is, just before the close ends.
    impl Writer => handle
}

impl Completions {
    /// True as a write is reported, and false once there will be no more.
    pub(super) async fn next(&self) -> bool {
        poll_fn(|cx| self.0.poll_completion(cx)).await
    }
}

impl Pipe {
    fn poll_completion(&self, cx: &mut Context<'_>) -> Poll<bool> {
        let mut unreported = self.unreported.borrow_mut();
        match &mut *unreported {
            Some((_, entry)) => {
                ready!(Pin::new(entry).poll(cx));
                *unreported = None;
                Poll::Ready(true)
            }
            None if self.link.is_open() => {
                self.listeners.park(cx.waker());
                Poll::Pending
            }
            None => Poll::Ready(false),
        }
    }
}

impl raw::Kind for Pipe {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.ends.take();
        self.listeners.wake_all();
        Drain::DONE
    }
}

pub(super) fn nonblocking_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    rustix::io::ioctl_fionbio(&writer, true)?;
    Ok((reader, writer))
}
