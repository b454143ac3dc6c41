//! Pipes, and the standard streams.
//!
//! Nothing is queued here. One write is one write(2), so records stay whole as pipe(7) promises, and
//! a close has nothing to wait for.

mod ends;
pub mod fifo;
mod stdio;

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use phaseloop_executor::Closing;
use phaseloop_executor::raw::{
    Cause, Cost, Drain, Handle, Job, JobClass, Kind, Link, Site, Waiters, copy_error, spend,
};
use rustix::fs::FileType;
use rustix::net::{RecvFlags, SendFlags};
use tokio::io::ReadBuf;

pub use ends::{PipeReader, PipeWriter, pipe};
pub(crate) use stdio::open_shared;
pub use stdio::{Stderr, Stdin, Stdout, stderr, stdin, stdout};

use crate::input::{Reader, refuse};
use crate::reactor::{Direction, Interest, Loan, Ready, Source, closed_error};
use crate::sys::{self, MOST_SLICES};

/// How a descriptor is used without blocking.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// It is non-blocking.
    Direct,
    /// It is a socket that other processes share, so each call says not to wait.
    Socket,
    /// Other processes share it, so it stays blocking. It is used only when it is ready, for at most
    /// this many bytes a write.
    WhenReady(usize),
    /// It is a terminal that we cannot open for ourselves. Being ready promises room for just one
    /// byte, so it is written on the thread pool.
    OnPool,
}

pub(crate) struct Pipe {
    link: Link,
    pub(crate) source: Rc<Source>,
    access: Access,
    /// Why there is no descriptor, or else the last write's failure.
    failure: RefCell<Option<io::Error>>,
    on_pool: Cell<Option<WriteOnPool>>,
    /// Whether a shutdown closes it, which is how a pipe's reader learns of the end.
    can_end: bool,
}

type WriteOnPool = (Vec<u8>, Job<io::Result<usize>>);

/// The half that the user holds.
pub(crate) struct PipeHandle {
    loan: Loan,
    pub(crate) handle: Handle<Pipe>,
}

impl PipeHandle {
    #[track_caller]
    pub(crate) fn open(
        name: &'static str,
        site: Site,
        opened: (io::Result<OwnedFd>, Access),
        can_end: bool,
    ) -> Self {
        let handle = Handle::open(name, site, |link| Pipe::new(link, opened, can_end));
        Self { loan: Loan::default(), handle }
    }

    #[track_caller]
    pub(crate) fn lend(&self) -> BorrowedFd<'_> {
        if let Ok(pipe) = self.handle.get() {
            let is_shut_down = pipe.can_end && pipe.link.is_open() && pipe.source.is_closed();
            assert!(!is_shut_down, "this pipe sender has been shut down, and has no descriptor");
        }
        self.loan.get(|| self.handle.local().source.clone())
    }

    fn release(&mut self) -> io::Result<OwnedFd> {
        self.loan.end();
        let pipe = self.handle.get()?;
        pipe.source.release().map_err(|_| pipe.why_closed())
    }

    fn poll_ready(&self, cx: &Context<'_>, interest: Interest) -> Poll<io::Result<Ready>> {
        self.handle.get()?.source.poll_ready(cx, interest)
    }

    fn in_detail(&self, ready: Ready, interest: Interest) -> io::Result<Ready> {
        Ok(self.handle.get()?.source.in_detail(ready, interest))
    }

    fn try_write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let pipe = self.handle.get()?;
        if pipe.source.is_closed() {
            return Err(pipe.why_closed());
        }
        pipe.remember(pipe.source.try_io(Direction::Write, || pipe.write(slices)))
    }

    pub(crate) fn close(&mut self) -> Closing {
        self.loan.end();
        self.handle.close()
    }
}

impl Reader for Pipe {
    #[inline]
    fn poll_read(&self, cx: &Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.source.is_closed() {
            return refuse(cx, self.check().err().unwrap_or_else(closed_error));
        }
        self.source.poll_io(cx, Direction::Read, || self.read(buf))
    }

    fn try_read(&self, buf: &mut ReadBuf<'_>) -> io::Result<()> {
        self.source.try_io(Direction::Read, || self.read(buf))
    }
}

impl Pipe {
    /// With an error in place of a descriptor, every operation gives that error.
    pub(crate) fn new(
        link: Link,
        (fd, access): (io::Result<OwnedFd>, Access),
        can_end: bool,
    ) -> Self {
        let (fd, failure) = fd.map_or_else(|error| (None, Some(error)), |fd| (Some(fd), None));
        let source = Source::new(fd);
        source.activate_while_reading(&link);
        Self { link, source, access, failure: failure.into(), on_pool: None.into(), can_end }
    }

    pub(crate) fn close_now(&self) -> io::Result<()> {
        self.on_pool.take();
        self.result().and(self.source.close())
    }

    fn read(&self, buf: &mut ReadBuf<'_>) -> io::Result<()> {
        self.require_ready(Direction::Read)?;
        self.source.with_fd(|fd| {
            let count = match self.access {
                Access::Socket => sys::recv(fd, buf, RecvFlags::DONTWAIT)?,
                _ => sys::read(fd, buf)?,
            };
            // A FIFO reads as ended until its first writer comes, but does not poll so.
            if count == 0 && file_type(fd) == FileType::Fifo && !self.is_ready(Direction::Read)? {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            Ok(())
        })
    }

    pub(crate) fn poll_write(
        &self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let slices = &slices[slices.iter().take_while(|slice| slice.is_empty()).count()..];
        let written = match slices {
            _ if self.source.is_closed() => return refuse(cx, self.why_closed()),
            [] => return spend(cx, Cost::Check).map(|()| Ok(0)),
            [bytes, ..] if self.access == Access::OnPool => self.poll_write_on_pool(cx, bytes),
            _ => self.source.poll_io(cx, Direction::Write, || self.write(slices)),
        };
        written.map(|written| self.remember(written))
    }

    fn write(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.require_ready(Direction::Write)?;
        let written = self.source.with_fd(|fd| match (self.access, slices) {
            (Access::Socket, [bytes, ..]) => Ok(rustix::net::send(fd, bytes, SendFlags::DONTWAIT)?),
            (Access::WhenReady(most), [bytes, ..]) => {
                Ok(rustix::io::write(fd, &bytes[..bytes.len().min(most)])?)
            }
            (_, [bytes]) => Ok(rustix::io::write(fd, bytes)?),
            _ => Ok(rustix::io::writev(fd, &slices[..slices.len().min(MOST_SLICES)])?),
        })?;
        if matches!(slices, [bytes] if self.access == Access::Direct && written < bytes.len()) {
            self.source.expect_to_block(Direction::Write);
        }
        Ok(written)
    }

    /// If the bytes on the pool are no longer those asked for, that write has been dropped.
    fn poll_write_on_pool(&self, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            if let Some((earlier, mut job)) = self.on_pool.take() {
                let Poll::Ready(written) = Pin::new(&mut job).poll(cx) else {
                    self.on_pool.set(Some((earlier, job)));
                    return Poll::Pending;
                };
                if bytes.starts_with(&earlier) {
                    return Poll::Ready(written?);
                }
            }
            let when_ready = || {
                self.require_ready(Direction::Write)?;
                self.source.with_fd(|fd| fd.try_clone_to_owned())
            };
            let fd = ready!(self.source.poll_io(cx, Direction::Write, when_ready))?;
            let piece = bytes[..bytes.len().min(libc::PIPE_BUF)].to_vec();
            let theirs = piece.clone();
            let write = move || Ok(rustix::io::retry_on_intr(|| rustix::io::write(&fd, &theirs))?);
            let job = Job::spawn(JobClass::Query, "terminal write", self.link.site(), write);
            self.on_pool.set(Some((piece, job)));
        }
    }

    fn require_ready(&self, direction: Direction) -> io::Result<()> {
        if matches!(self.access, Access::WhenReady(_) | Access::OnPool)
            && !self.is_ready(direction)?
        {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(())
    }

    fn is_ready(&self, direction: Direction) -> io::Result<bool> {
        Ok(self.source.ready_now()?.has(direction))
    }

    /// A FIFO can gain another reader and a disk more room, so the next write is tried regardless.
    fn remember(&self, written: io::Result<usize>) -> io::Result<usize> {
        match &written {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            result => drop(self.failure.replace(result.as_ref().err().map(copy_error))),
        }
        written.inspect_err(|_| self.link.error_was_seen())
    }

    fn result(&self) -> io::Result<()> {
        self.failure.borrow().as_ref().map(copy_error).map_or(Ok(()), Err)
    }

    fn check(&self) -> io::Result<()> {
        self.result().inspect_err(|_| self.link.error_was_seen())
    }

    fn why_closed(&self) -> io::Error {
        let ended =
            || io::Error::new(io::ErrorKind::BrokenPipe, "the pipe has been ended or closed");
        self.check().err().unwrap_or_else(ended)
    }

    pub(crate) fn poll_flush(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        spend(cx, Cost::Copy).map(|()| self.check())
    }

    pub(crate) fn poll_shutdown(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.can_end {
            self.source.close()?;
        }
        self.poll_flush(cx)
    }
}

impl Kind for Pipe {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        Drain::Now(self.close_now())
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        self.source.waiters(each);
    }

    fn details(&self) -> String {
        let describe = |fd: BorrowedFd<'_>| Ok(format!("descriptor {}", fd.as_raw_fd()));
        self.source.with_fd(describe).unwrap_or_default()
    }
}

fn file_type(fd: BorrowedFd<'_>) -> FileType {
    rustix::fs::fstat(fd).map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
}
