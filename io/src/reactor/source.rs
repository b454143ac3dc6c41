//! A descriptor, its registration, and those who wait for it.
//!
//! Interest is added when someone first has to wait, and dropped only when an event finds nobody
//! waiting. So a busy socket makes no `epoll_ctl` calls, and a neglected one cannot spin the loop.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::{Cost, Link, Waiters, spend};

use super::descriptor::{describe, is_ready_now};
use super::{Direction, Interest, Ready, try_reactor};
use crate::sys;

pub(crate) struct Source {
    /// Shared only with a handle that has lent it.
    fd: RefCell<Option<Arc<OwnedFd>>>,
    key: Cell<usize>,
    interest: Cell<Interest>,
    readiness: [Cell<Readiness>; 2],
    waiters: [Waiters; 2],
    observer: OnceCell<Weak<dyn Observer>>,
    /// A handle that is active while a read waits.
    reader_of: OnceCell<Link>,
    late: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Readiness {
    /// An operation has just come up short.
    No,
    /// An operation is worth a try.
    Maybe,
    /// The kernel has said so, and nothing has been done since.
    Yes,
}

/// Something that acts on a source's events with no task to wake.
pub(crate) trait Observer: Any {
    /// Gives what it still wants to hear of.
    fn on_ready(self: Rc<Self>, ready: Ready) -> Interest;
}

impl Source {
    /// `fd` must be non-blocking, or only be used when it is known to be ready.
    pub(crate) fn new(fd: impl Into<Option<OwnedFd>>) -> Rc<Self> {
        Rc::new(Self {
            fd: RefCell::new(fd.into().map(Arc::new)),
            key: Cell::new(0),
            interest: Cell::new(Interest::EMPTY),
            readiness: [const { Cell::new(Readiness::Maybe) }; 2],
            waiters: Default::default(),
            observer: OnceCell::new(),
            reader_of: OnceCell::new(),
            late: Cell::new(false),
        })
    }

    pub(crate) fn set_observer<O: Observer>(&self, observer: &Rc<O>) {
        self.observer.get_or_init(|| Rc::<O>::downgrade(observer));
    }

    /// The observer, if it is an `O`.
    pub(crate) fn observer<O: Observer>(&self) -> Option<Rc<O>> {
        let observer: Rc<dyn Any> = self.observer.get()?.upgrade()?;
        observer.downcast().ok()
    }

    pub(crate) fn activate_while_reading(&self, link: &Link) {
        self.reader_of.get_or_init(|| link.clone());
    }

    /// Has its events come after the other descriptors' in a batch, as libuv's signals do.
    pub(crate) fn dispatch_late(&self) {
        self.late.set(true);
    }

    pub(super) fn is_late(&self) -> bool {
        self.late.get()
    }

    // ---- Operations ----

    /// `use_it` must not be a user's code.
    #[inline]
    pub(crate) fn with_fd<T>(
        &self,
        use_it: impl FnOnce(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        match &*self.fd.borrow() {
            Some(fd) => use_it(fd.as_fd()),
            None => Err(Self::closed_error()),
        }
    }

    /// The descriptor, for a caller that needs several at once.
    #[cfg(target_os = "linux")]
    pub(crate) fn fd(&self) -> Option<std::cell::Ref<'_, OwnedFd>> {
        std::cell::Ref::filter_map(self.fd.borrow(), Option::as_deref).ok()
    }

    #[cold]
    pub(crate) fn closed_error() -> io::Error {
        io::Error::new(io::ErrorKind::ConnectionAborted, "this end has been closed")
    }

    /// Tries `operation` now, and learns from it whether the descriptor is still ready.
    #[inline]
    pub(crate) fn try_io<T>(
        &self,
        direction: Direction,
        mut operation: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            let result = self.with_fd(&mut operation);
            let readiness = match result.as_ref().map_err(io::Error::kind) {
                Err(io::ErrorKind::Interrupted) => continue,
                Err(io::ErrorKind::WouldBlock) => Readiness::No,
                _ => Readiness::Maybe,
            };
            self.readiness[direction as usize].set(readiness);
            return result;
        }
    }

    /// Runs a user's own system call, and learns from a `WouldBlock` that it is not ready.
    pub(crate) fn try_custom_io<T>(
        &self,
        interest: Interest,
        operation: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        operation().inspect_err(|error| {
            if error.kind() == io::ErrorKind::WouldBlock {
                self.clear_ready(interest);
            }
        })
    }

    /// Does `operation`, waiting for the descriptor as often as it would block.
    #[inline]
    pub(crate) fn poll_io<T>(
        self: &Rc<Self>,
        cx: &Context<'_>,
        direction: Direction,
        operation: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        if self.may_be_ready(direction) {
            ready!(spend(cx, Cost::Syscall));
            match self.try_io(direction, operation) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
        self.park(cx, direction)?;
        Poll::Pending
    }

    /// Waits until the kernel says that the descriptor is ready for some of `interest`.
    pub(crate) fn poll_ready(
        self: &Rc<Self>,
        cx: &Context<'_>,
        interest: Interest,
    ) -> Poll<io::Result<Ready>> {
        let mut ready = Ready::EMPTY;
        for direction in interest.directions().filter(|direction| self.may_be_ready(*direction)) {
            ready!(spend(cx, Cost::Syscall));
            let readiness = &self.readiness[direction as usize];
            if readiness.get() == Readiness::Yes
                || self.with_fd(|fd| is_ready_now(fd, direction))?
            {
                readiness.set(Readiness::Yes);
                ready |= Ready::only(direction);
            } else {
                readiness.set(Readiness::No);
            }
        }
        if !ready.is_empty() {
            return Poll::Ready(Ok(ready));
        }
        interest.directions().try_for_each(|direction| self.park(cx, direction))?;
        Poll::Pending
    }

    #[inline]
    pub(crate) fn may_be_ready(&self, direction: Direction) -> bool {
        self.readiness[direction as usize].get() != Readiness::No
    }

    /// Spares the next operation a system call that would only block.
    #[inline]
    pub(crate) fn clear_ready(&self, interest: Interest) {
        self.set_readiness(interest, Readiness::No);
    }

    #[inline]
    fn set_readiness(&self, interest: Interest, readiness: Readiness) {
        interest
            .directions()
            .for_each(|direction| self.readiness[direction as usize].set(readiness));
    }

    // ---- Waiting ----

    #[inline]
    pub(crate) fn park(self: &Rc<Self>, cx: &Context<'_>, direction: Direction) -> io::Result<()> {
        self.watch(Interest::only(direction))?;
        self.waiters[direction as usize].park(cx.waker());
        if let (Direction::Read, Some(link)) = (direction, self.reader_of.get()) {
            link.set_active_while_waiting();
        }
        Ok(())
    }

    /// True if anyone was waiting.
    #[inline]
    pub(crate) fn wake(&self, direction: Direction) -> bool {
        if let (Direction::Read, Some(link)) = (direction, self.reader_of.get()) {
            link.set_active(false);
        }
        self.waiters[direction as usize].wake_all()
    }

    #[inline]
    pub(crate) fn watch(self: &Rc<Self>, interest: Interest) -> io::Result<()> {
        let current = self.interest.get();
        if current | interest == current { Ok(()) } else { self.set_interest(current | interest) }
    }

    /// Stops watching for whatever nobody waits for, without waiting for an event to show that.
    pub(crate) fn unwatch(self: &Rc<Self>) {
        let [readers, writers] = &self.waiters;
        let awaited = Interest::new(!readers.is_empty(), !writers.is_empty());
        drop(self.set_interest(self.interest.get().and(awaited)));
    }

    fn set_interest(self: &Rc<Self>, to: Interest) -> io::Result<()> {
        let from = self.interest.get();
        let Some(reactor) = try_reactor().filter(|_| from != to) else {
            return Ok(());
        };
        let mut sources = reactor.sources.borrow_mut();
        if from.is_empty() {
            self.key.set(sources.vacant_key());
        }
        let changed = self.with_fd(|fd| reactor.selector.change(fd, self.key.get(), from, to));
        if to.is_empty() {
            sources.remove(self.key.get());
        } else if changed.is_err() {
            return changed;
        } else if from.is_empty() {
            sources.insert(self.clone());
        }
        self.interest.set(to);
        changed
    }

    pub(super) fn dispatch(self: &Rc<Self>, ready: Ready) {
        let ready = ready.and(self.interest.get());
        self.set_readiness(ready, Readiness::Yes);
        let mut unwanted = ready;
        for direction in ready.directions().filter(|direction| self.wake(*direction)) {
            unwanted = unwanted.without(Interest::only(direction));
        }
        if let Some(observer) = self.observer.get().and_then(Weak::upgrade) {
            unwanted = unwanted.without(observer.on_ready(ready));
        }
        if !unwanted.is_empty() {
            // Failing to narrow an interest loses no event.
            drop(self.set_interest(self.interest.get().without(unwanted)));
        }
    }

    /// For listings.
    pub(crate) fn describe(&self) -> String {
        self.with_fd(|fd| Ok(describe(fd))).unwrap_or_default()
    }

    pub(super) fn share_fd(&self) -> Option<Arc<OwnedFd>> {
        self.fd.borrow().clone()
    }

    // ---- Ending ----

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.fd.borrow().is_none()
    }

    /// Gives up the descriptor. If it is on loan, what it refers to is closed in place instead.
    pub(crate) fn release(self: &Rc<Self>) -> Option<OwnedFd> {
        // Closing alone would not do: a duplicate keeps the registration firing.
        drop(self.set_interest(Interest::EMPTY));
        let fd = self.fd.take();
        self.set_readiness(Interest::new(true, true), Readiness::Maybe);
        self.wake(Direction::Read);
        self.wake(Direction::Write);
        // If even that fails, it closes when the loan ends.
        Arc::try_unwrap(fd?).map_err(|on_loan| sys::close_in_place(&on_loan)).ok()
    }

    pub(crate) fn close(self: &Rc<Self>) {
        drop(self.release());
    }
}
