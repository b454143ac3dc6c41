//! A descriptor, its registration, and those who wait for it.
//!
//! Interest is added when someone first has to wait, and dropped only when an event finds nobody
//! waiting. So a busy socket makes no `epoll_ctl` calls, and a neglected one cannot spin the loop.
//!
//! Registration is level-triggered. That makes "a short read means drained" safe: if more has come
//! meanwhile, even only an end of file, the next wait says so. But some descriptors stay ready while
//! their calls would block, so one that does is edge-triggered until a call succeeds.

use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use phaseloop_executor::driver::remove_from;
use phaseloop_executor::raw::{Cost, Link, Waiters, spend};

use super::selector::Watch;
use super::{Direction, Interest, Reactor, Ready};
use crate::sys;

/// One spurious event is usual, as when another process has taken the connection.
const MOST_SPURIOUS: u8 = 2;

pub(crate) struct Source {
    target: RefCell<Target>,
    key: Cell<u32>,
    watch: Cell<Watch>,
    readiness: [Cell<Readiness>; 2],
    /// How many events in a row have led only to `WouldBlock`.
    spurious: [Cell<u8>; 2],
    /// Those who wait for an error or for urgent data count as readers.
    waiters: [Waiters; 2],
    handler: OnceCell<Weak<dyn EventHandler>>,
    /// A handle that is active while a read waits.
    reader_of: OnceCell<Link>,
    late: Cell<bool>,
    was_lent: Cell<bool>,
}

enum Target {
    /// Shared only with a handle that has lent it.
    Owned(Arc<OwnedFd>),
    /// Its owner stops the watching before it closes it.
    Unowned(RawFd),
    Other(Rc<dyn Pollable>),
    Closed,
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

/// Something that is watched by other means than the loop's selector, and dispatches its own events.
pub(crate) trait Pollable {
    fn change(&self, from: Watch, to: Watch) -> io::Result<()>;
    fn ready_now(&self) -> io::Result<Ready>;

    fn lend(&self) -> Option<Arc<OwnedFd>> {
        None
    }
}

/// Something that acts on a source's events with no task to wake.
pub(crate) trait EventHandler {
    /// Gives what it still wants to hear of.
    fn on_ready(self: Rc<Self>, ready: Ready) -> Interest;
}

/// Asks the kernel, without waiting.
pub(crate) fn ready_now(fd: RawFd) -> io::Result<Ready> {
    sys::poll_now(fd, Ready::POLL_EVENTS).map(Ready::from_poll)
}

#[cold]
pub(crate) fn closed_error() -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionAborted, "this end has been closed")
}

impl Source {
    /// `fd` must be non-blocking, or only be used when it is known to be ready.
    pub(crate) fn new(fd: impl Into<Option<OwnedFd>>) -> Rc<Self> {
        Rc::new(Self::of(fd.into().map_or(Target::Closed, |fd| Target::Owned(Arc::new(fd)))))
    }

    pub(super) fn unowned(number: RawFd) -> Rc<Self> {
        Rc::new(Self::of(Target::Unowned(number)))
    }

    pub(crate) fn on(make: impl FnOnce(Weak<Self>) -> Rc<dyn Pollable>) -> Rc<Self> {
        Rc::new_cyclic(|source| Self::of(Target::Other(make(source.clone()))))
    }

    fn of(target: Target) -> Self {
        Self {
            target: RefCell::new(target),
            key: Cell::new(0),
            watch: Cell::default(),
            readiness: [const { Cell::new(Readiness::Maybe) }; 2],
            spurious: Default::default(),
            waiters: Default::default(),
            handler: OnceCell::new(),
            reader_of: OnceCell::new(),
            late: Cell::new(false),
            was_lent: Cell::new(false),
        }
    }

    pub(crate) fn set_handler<H: EventHandler + 'static>(&self, handler: &Rc<H>) {
        self.handler.get_or_init(|| Rc::<H>::downgrade(handler));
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
        match &*self.target.borrow() {
            Target::Owned(fd) => use_it(fd.as_fd()),
            _ => Err(closed_error()),
        }
    }

    /// Tries `operation` now, and learns from it whether the descriptor is still ready.
    #[inline]
    pub(crate) fn try_io<T>(
        self: &Rc<Self>,
        direction: Direction,
        mut operation: impl FnMut() -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            let result = operation();
            match result.as_ref().map_err(io::Error::kind) {
                Err(io::ErrorKind::Interrupted) => continue,
                Err(io::ErrorKind::WouldBlock) => self.would_block(direction),
                _ => self.set_readiness(direction, Readiness::Maybe, 0),
            }
            return result;
        }
    }

    /// Runs a user's own system call, and learns from a `WouldBlock` that it is not ready.
    pub(crate) fn try_custom_io<T>(
        self: &Rc<Self>,
        interest: Interest,
        operation: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let result = operation();
        for direction in Direction::BOTH.into_iter().filter(|it| interest.has(*it)) {
            if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                self.would_block(direction);
            } else if self.may_be_ready(direction) {
                self.set_readiness(direction, self.readiness[direction as usize].get(), 0);
            }
        }
        result
    }

    /// [`try_custom_io`](Self::try_custom_io), unless it is not ready, which gives `WouldBlock`.
    pub(crate) fn try_custom_io_if_ready<T>(
        self: &Rc<Self>,
        interest: Interest,
        operation: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let is_possible = |direction| interest.has(direction) && self.may_be_ready(direction);
        let is_worth_asking =
            interest.is_exceptional() || Direction::BOTH.into_iter().any(is_possible);
        let result = match is_worth_asking && !(self.ready_now()? & interest.answers()).is_empty() {
            true => self.try_custom_io(interest, operation),
            false => Err(io::ErrorKind::WouldBlock.into()),
        };
        // Or nothing would say when it is ready again.
        if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.watch(interest)?;
        }
        result
    }

    /// Does `operation`, waiting for the descriptor as often as it would block.
    #[inline]
    pub(crate) fn poll_io<T>(
        self: &Rc<Self>,
        cx: &Context<'_>,
        direction: Direction,
        operation: impl FnMut() -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        if self.may_be_ready(direction) {
            ready!(spend(cx, Cost::Syscall));
            match self.try_io(direction, operation) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
        self.park(cx, direction.into())?;
        Poll::Pending
    }

    // ---- Readiness ----

    /// Waits until the kernel says that the descriptor is ready for some of `interest`.
    pub(crate) fn poll_ready(
        self: &Rc<Self>,
        cx: &Context<'_>,
        interest: Interest,
    ) -> Poll<io::Result<Ready>> {
        let among = |wanted| {
            let [read, write] = self.readiness.each_ref().map(|it| it.get() == wanted);
            Ready::new(read, write) & interest.answers()
        };
        let (mut ready, unsure) = (among(Readiness::Yes), among(Readiness::Maybe));
        if !(ready | unsure).is_empty() || interest.is_exceptional() {
            ready!(spend(cx, Cost::Syscall));
        }
        if !unsure.is_empty() || interest.is_exceptional() {
            let found = self.ready_now()?;
            for direction in Direction::BOTH.into_iter().filter(|it| unsure.has(*it)) {
                let readiness = if found.has(direction) { Readiness::Yes } else { Readiness::No };
                self.readiness[direction as usize].set(readiness);
            }
            ready |= found & (unsure | (interest.answers() & (Ready::ERROR | Ready::PRIORITY)));
        }
        if !ready.is_empty() {
            return Poll::Ready(Ok(ready));
        }
        self.park(cx, interest)?;
        Poll::Pending
    }

    pub(crate) fn ready_now(&self) -> io::Result<Ready> {
        match &*self.target.borrow() {
            Target::Owned(fd) => ready_now(fd.as_raw_fd()),
            Target::Other(other) => other.ready_now(),
            Target::Unowned(_) | Target::Closed => Err(closed_error()),
        }
    }

    /// `ready`, and whatever else of `interest` holds now. Events do not tell the ends of the input
    /// and the output apart.
    pub(crate) fn in_detail(&self, ready: Ready, interest: Interest) -> Ready {
        ready | self.ready_now().unwrap_or(Ready::ALL) & interest.answers()
    }

    #[inline]
    pub(crate) fn may_be_ready(&self, direction: Direction) -> bool {
        self.readiness[direction as usize].get() != Readiness::No
    }

    /// Spares the next operation a system call that would most likely only block.
    #[inline]
    pub(crate) fn expect_to_block(&self, direction: Direction) {
        if !self.watch.get().edge_triggered {
            self.readiness[direction as usize].set(Readiness::No);
        }
    }

    /// Has the next wait go to the selector, which will say so again if it is still ready.
    pub(crate) fn clear_ready(self: &Rc<Self>, ready: Ready) {
        for direction in Direction::BOTH.into_iter().filter(|it| ready.has(*it)) {
            if self.may_be_ready(direction) {
                self.set_readiness(direction, Readiness::No, 0);
            }
        }
    }

    /// Has the next wait ask the kernel, or the next operation just try.
    pub(crate) fn forget_readiness(&self, direction: Direction) {
        self.readiness[direction as usize].set(Readiness::Maybe);
    }

    fn would_block(self: &Rc<Self>, direction: Direction) {
        let was_spurious = self.readiness[direction as usize].get() == Readiness::Yes;
        let count = self.spurious[direction as usize].get().saturating_add(was_spurious.into());
        self.set_readiness(direction, Readiness::No, count);
    }

    #[inline]
    fn set_readiness(self: &Rc<Self>, direction: Direction, readiness: Readiness, spurious: u8) {
        self.readiness[direction as usize].set(readiness);
        if self.spurious[direction as usize].replace(spurious) != spurious {
            // The registration stands as it was if this fails, and no event is lost.
            drop(self.set_interest(self.watch.get().interest));
        }
    }

    // ---- Waiting ----

    #[inline]
    pub(crate) fn park(self: &Rc<Self>, cx: &Context<'_>, interest: Interest) -> io::Result<()> {
        self.watch(interest)?;
        if interest.is_writable() {
            self.waiters[Direction::Write as usize].park(cx.waker());
        }
        if interest != Interest::WRITABLE {
            self.waiters[Direction::Read as usize].park(cx.waker());
            self.reader_of.get().inspect(|link| link.set_active_while_waiting());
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

    /// For `Kind::waiters`.
    pub(crate) fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        each("input from", &self.waiters[Direction::Read as usize]);
        each("room in", &self.waiters[Direction::Write as usize]);
    }

    /// Whether an event might lead to anything. A stream's handler only sends its queue.
    pub(super) fn is_awaited(&self) -> bool {
        let is_a_stream = self.reader_of.get().is_some();
        let has_handler = self.handler.get().is_some()
            && (!is_a_stream || self.watch.get().interest.is_writable());
        has_handler || self.waiters.iter().any(Waiters::is_awaited)
    }

    pub(crate) fn wake_all(&self) {
        self.wake(Direction::Read);
        self.wake(Direction::Write);
    }

    #[inline]
    pub(crate) fn watch(self: &Rc<Self>, interest: Interest) -> io::Result<()> {
        let current = self.watch.get().interest;
        if current | interest == current { Ok(()) } else { self.set_interest(current | interest) }
    }

    /// Stops watching for whatever nobody waits for, without waiting for an event to show that.
    pub(crate) fn unwatch(self: &Rc<Self>) {
        let [no_readers, no_writers] = self.waiters.each_ref().map(Waiters::is_empty);
        self.stop_watching(Ready::new(no_readers, no_writers));
    }

    fn stop_watching(self: &Rc<Self>, directions: Ready) {
        let mut unwanted = Interest::new(directions.is_readable(), directions.is_writable());
        if directions.is_readable() {
            unwanted |= Interest::ERROR | Interest::PRIORITY;
        }
        // Failing to narrow an interest loses no event.
        drop(self.set_interest(self.watch.get().interest - unwanted));
    }

    fn set_interest(self: &Rc<Self>, interest: Interest) -> io::Result<()> {
        let is_stuck = self.spurious.iter().any(|count| count.get() >= MOST_SPURIOUS);
        // A hang-up is always reported, and would be no news to one who waits for an error.
        let edge_triggered = !interest.is_empty() && (is_stuck || interest.is_exceptional());
        let (from, to) = (self.watch.get(), Watch { interest, edge_triggered });
        let changed = match &*self.target.borrow() {
            _ if from == to => return Ok(()),
            Target::Owned(fd) => self.register(fd.as_raw_fd(), from, to),
            Target::Unowned(number) => self.register(*number, from, to),
            Target::Other(other) => other.change(from, to),
            Target::Closed => Err(closed_error()),
        };
        if changed.is_ok() || interest.is_empty() {
            self.watch.set(to);
        }
        changed
    }

    fn register(self: &Rc<Self>, fd: RawFd, from: Watch, to: Watch) -> io::Result<()> {
        let Some(reactor) = Reactor::current() else { return Ok(()) };
        let mut sources = reactor.sources.borrow_mut();
        if from.interest.is_empty() {
            self.key.set(sources.vacant_key() as u32);
        }
        let changed = reactor.selector.change(fd, self.key.get() as usize, from, to);
        if to.interest.is_empty() {
            remove_from(&mut sources, self.key.get() as usize);
        } else if from.interest.is_empty() && changed.is_ok() {
            sources.insert(self.clone());
        }
        changed
    }

    pub(crate) fn dispatch(self: &Rc<Self>, events: Ready) {
        let interest = self.watch.get().interest;
        let ready = events
            & Ready::new(interest - Interest::WRITABLE != Interest::EMPTY, interest.is_writable());
        let mut unwanted = ready;
        for direction in Direction::BOTH.into_iter().filter(|it| ready.has(*it)) {
            let sure = if interest.is_exceptional() { Readiness::Maybe } else { Readiness::Yes };
            self.readiness[direction as usize].set(sure);
            if self.wake(direction) {
                unwanted = unwanted - direction.into();
            }
        }
        if let Some(handler) = self.handler.get().and_then(Weak::upgrade) {
            unwanted = unwanted - handler.on_ready(ready).answers();
        }
        if !unwanted.is_empty() {
            self.stop_watching(unwanted);
        }
    }

    // ---- Lending and ending ----

    pub(super) fn lend(&self) -> Option<Arc<OwnedFd>> {
        self.was_lent.set(true);
        match &*self.target.borrow() {
            Target::Owned(fd) => Some(fd.clone()),
            Target::Other(other) => other.lend(),
            _ => None,
        }
    }

    /// Whether a user has had the descriptor, and so may have copied it or changed its options.
    pub(crate) fn was_lent(&self) -> bool {
        self.was_lent.get()
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        matches!(*self.target.borrow(), Target::Closed)
    }

    fn take_target(self: &Rc<Self>) -> Target {
        // Closing alone would not do: a duplicate keeps the registration firing.
        drop(self.set_interest(Interest::EMPTY));
        let target = self.target.replace(Target::Closed);
        self.readiness.iter().for_each(|readiness| readiness.set(Readiness::Maybe));
        self.wake_all();
        target
    }

    /// Gives up the descriptor, which must not be on loan.
    pub(crate) fn release(self: &Rc<Self>) -> io::Result<OwnedFd> {
        match self.take_target() {
            Target::Owned(fd) => Arc::into_inner(fd).ok_or_else(closed_error),
            _ => Err(closed_error()),
        }
    }

    /// A descriptor that is on loan is closed in place. If that fails, it closes when the loan ends.
    pub(crate) fn close(self: &Rc<Self>) -> io::Result<()> {
        match self.take_target() {
            Target::Owned(fd) if Arc::strong_count(&fd) > 1 => sys::close_in_place(fd.as_fd()),
            _ => Ok(()),
        }
    }
}
