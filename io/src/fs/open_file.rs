//! The half of a file that the loop owns, and its close.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use phaseloop_executor::LoopErrorKind;
use phaseloop_executor::raw::{Cause, Drain, Job, JobClass, Kind, Link, Patience, Reporter};
use rustix::fs::OFlags;
use tokio::io::ReadBuf;

use super::cached::{self, Served};
use super::outstanding::FileId;
use super::pool::Outcome;
use super::queue::{Failure, QueueOwner, Target};
use crate::eviction::making_room;
use crate::reactor::{Direction, Foreign, Interest, Source};
use crate::sys;

pub(super) struct OpenFile {
    pub(super) link: Link,
    pub(super) owner: Rc<QueueOwner>,
    /// Until the close.
    file: RefCell<Option<Arc<fs::File>>>,
    failure: Failure,
    path: Option<PathBuf>,
    flags: OnceCell<OFlags>,
    /// For a FIFO or a device, so that no thread has to block in a read.
    input: RefCell<Option<Rc<Source>>>,
    /// Whether it has asked for anything that teardown must wait for.
    has_changed: Cell<bool>,
    /// Whether it is known to be on a file system that asks nobody else.
    pub(super) is_local: bool,
    always_waits: Cell<bool>,
}

/// What becomes of an operation whose future is dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    /// It only looks, so it is skipped if it has not started.
    None,
    /// It still happens, since the position depends on it.
    Seek,
    /// It still happens, and a failure is reported.
    Sync,
    /// It still happens, and later work by path waits for it.
    Change,
}

/// The result of an operation in a file's queue.
pub(super) struct Reply<T>(Job<Outcome<T>>);

impl<T> Future for Reply<T> {
    type Output = io::Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        Pin::new(&mut self.0).poll(cx).map(|outcome| outcome?.take())
    }
}

impl OpenFile {
    pub(super) fn new(
        link: Link,
        file: Arc<fs::File>,
        id: Option<FileId>,
        path: Option<PathBuf>,
        is_local: bool,
    ) -> Self {
        let (failure, flags, input, has_changed, always_waits) = Default::default();
        let (owner, file) = (QueueOwner::of(id), Some(file).into());
        Self { link, owner, file, failure, path, flags, input, has_changed, is_local, always_waits }
    }

    pub(super) fn target(&self) -> io::Result<Target> {
        let file = self.file.borrow().clone();
        let file = file.ok_or_else(|| io::Error::other("the file has been closed"))?;
        Ok(Target { file, failure: self.failure.clone() })
    }

    pub(super) fn path(&self) -> Option<PathBuf> {
        self.path.clone()
    }

    pub(super) fn know_flags(&self, flags: OFlags) {
        self.flags.get_or_init(|| flags);
    }

    /// Whether it is a regular file on which an operation made right now would overtake none.
    pub(super) fn is_at_rest(&self) -> bool {
        self.owner.queue.id.is_some() && self.link.is_open() && self.owner.queue.is_idle()
    }

    /// Reads what the cache has, at `offset` or at the position. True if that was all there is to do.
    pub(super) fn read_cached(
        &self,
        buf: &mut ReadBuf<'_>,
        offset: Option<u64>,
    ) -> io::Result<bool> {
        if self.always_waits.get()
            || !cached::is_possible()
            || !self.is_at_rest()
            || self.is_direct()?
        {
            return Ok(false);
        }
        let served = cached::read(self.target()?.file.as_fd(), buf, offset);
        self.always_waits.set(served == Served::Never);
        Ok(served == Served::All)
    }

    pub(super) fn is_direct(&self) -> io::Result<bool> {
        #[cfg(target_os = "linux")]
        return Ok(self.flags()?.contains(OFlags::DIRECT));
        #[cfg(not(target_os = "linux"))]
        Ok(false)
    }

    fn flags(&self) -> io::Result<OFlags> {
        match self.flags.get() {
            Some(flags) => Ok(*flags),
            None => rustix::fs::fcntl_getfl(&self.target()?.file)
                .map(|flags| *self.flags.get_or_init(|| flags))
                .map_err(Into::into),
        }
    }

    /// `name` is what listings and the error hook call it.
    pub(super) fn submit<T: Send + 'static>(
        &self,
        effect: Effect,
        name: &'static str,
        operation: impl FnOnce(&Target) -> io::Result<T> + Send + 'static,
    ) -> io::Result<Reply<T>> {
        let (target, site) = (self.target()?, self.link.site());
        let is_reported = matches!(effect, Effect::Sync | Effect::Change);
        let reporter = is_reported.then(|| Reporter::new(LoopErrorKind::Request, name, site));
        self.has_changed.update(|before| before || is_reported);
        Ok(self.enqueue(effect, name, move || {
            let result = operation(&target);
            // A failed write is the close's to report.
            Outcome::new(result, reporter.filter(|_| target.failure.result().is_ok()))
        }))
    }

    fn enqueue<T: Send + 'static>(
        &self,
        effect: Effect,
        name: &'static str,
        operation: impl FnOnce() -> Outcome<T> + Send + 'static,
    ) -> Reply<T> {
        let must_finish = effect != Effect::None && self.has_changed.get();
        let class = if must_finish { JobClass::Change } else { JobClass::Query };
        let (mut job, work) = Job::unqueued(class, name, self.link.site(), operation);
        if effect != Effect::None {
            job.run_even_if_dropped();
        }
        self.owner.call(self.link.site(), effect == Effect::Change, work);
        Reply(job)
    }

    pub(super) fn write(&self, slices: &[IoSlice<'_>], limit: usize) -> io::Result<usize> {
        self.check()?;
        self.has_changed.set(true);
        // An appended record is never split.
        let limit = (!self.flags()?.contains(OFlags::APPEND)).then_some(limit);
        Ok(self.owner.write(self.link.site(), &self.target()?, slices, limit))
    }

    /// Ready when a read would not block.
    pub(super) fn poll_input(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        let is_refused_anyway = |flags: OFlags| flags.intersects(OFlags::NONBLOCK | OFlags::WRONLY);
        if self.owner.queue.id.is_some() || is_refused_anyway(self.flags()?) {
            return Poll::Ready(Ok(()));
        }
        let (number, known) = (self.target()?.file.as_raw_fd(), self.input.take());
        let source = known.map_or_else(|| making_room(|| Foreign::source(number)), Ok)?;
        self.input.replace(Some(source.clone()));
        // An event may be of input that the last read has taken since.
        source.forget_readiness(Direction::Read);
        // What cannot be polled is read regardless.
        source.poll_ready(cx, Interest::READABLE).map(|_| Ok(()))
    }

    /// The first failed write, for the user, who has then seen it.
    pub(super) fn check(&self) -> io::Result<()> {
        self.failure.result().inspect_err(|_| self.link.error_was_seen())
    }

    /// Lets go of the descriptor.
    pub(super) fn take_file(&self) -> Option<Arc<fs::File>> {
        self.input.take().inspect(|source| drop(source.close()));
        self.file.take()
    }
}

impl Kind for OpenFile {
    fn close(self: Rc<Self>, cause: Cause) -> Drain {
        let failure = self.failure.clone();
        let Some(file) = self.take_file() else { return Drain::Now(failure.result()) };
        let is_idle = Arc::strong_count(&file) == 1;
        #[cfg(feature = "sim")]
        let has_crashed = phaseloop_executor::simulation::Boot::current().has_crashed();
        let close = move || {
            // A crashed host's `File` is not dropped, but its locks must go.
            #[cfg(feature = "sim")]
            if has_crashed {
                return sys::close_in_place(file.as_fd());
            }
            // It is still shared only if teardown is closing a `File` that its user has kept.
            let closed = Arc::into_inner(file).map_or(Ok(()), |file| sys::close(file.into()));
            failure.result().and(closed)
        };
        if is_idle && cause == Cause::Dropped {
            return Drain::Now(close());
        }
        // Said now, so that it is reported even if the rest is abandoned.
        self.failure.result().unwrap_or_else(|error| self.link.fail(error));
        let reporter = Reporter::new(LoopErrorKind::Close, "File", self.link.site());
        let reporter = self.failure.result().is_ok().then_some(reporter);
        Drain::later(
            self.enqueue(Effect::Change, "File::close", move || Outcome::new(close(), reporter)),
        )
    }

    /// A read may be stuck, and nothing is lost by leaving it.
    fn patience(&self) -> Patience {
        if self.has_changed.get() { Patience::Unlimited } else { Patience::None }
    }

    fn details(&self) -> String {
        let path = self.path.as_ref().map_or("from std".into(), |path| path.to_string_lossy());
        match self.owner.queue.unwritten() {
            0 => path.into_owned(),
            queued => format!("{path}, {queued} bytes queued"),
        }
    }
}
