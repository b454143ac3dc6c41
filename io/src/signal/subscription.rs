//! One loop's side: a pipe for each signal, shared by all its listeners.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};

use phaseloop_executor::raw::Waiters;

use super::SignalKind;
use super::handler::Listener;
use crate::eviction::making_room;
use crate::reactor::{Direction, EventHandler, Interest, Ready, Source};

thread_local! {
    static PIPES: ManuallyDrop<RefCell<BTreeMap<SignalKind, Weak<SignalPipe>>>> =
        const { ManuallyDrop::new(RefCell::new(BTreeMap::new())) };
}

pub(super) fn clear() {
    PIPES.with(|pipes| pipes.take());
}

struct SignalPipe {
    /// Ahead of the pipe's reader, or the handler could write with none and raise SIGPIPE.
    listener: Option<Listener>,
    source: Rc<Source>,
    /// The deliveries as of the last poll phase. Each subscription counts up to this.
    deliveries: Cell<u64>,
    subscribers: Cell<usize>,
    waiters: Waiters,
}

/// One listener's place in a signal's deliveries.
pub(crate) struct Subscription {
    pipe: Rc<SignalPipe>,
    /// `None` once it has ended.
    received: Cell<Option<u64>>,
}

impl Subscription {
    pub(crate) fn new(kind: SignalKind) -> io::Result<Self> {
        let existing = PIPES.with(|pipes| pipes.borrow().get(&kind).and_then(Weak::upgrade));
        let pipe = existing.map_or_else(|| SignalPipe::open(kind), Ok)?;
        PIPES.with(|pipes| pipes.borrow_mut().insert(kind, Rc::downgrade(&pipe)));
        Ok(Self::to(pipe))
    }

    /// One that shares no pipe, and so can [stand by](Self::stand_by).
    pub(super) fn alone(kind: SignalKind) -> io::Result<Self> {
        SignalPipe::open(kind).map(Self::to)
    }

    fn to(pipe: Rc<SignalPipe>) -> Self {
        // What came earlier is the others'. With no others, it is for the one that replaces them.
        let others = pipe.subscribers.replace(pipe.subscribers.get() + 1);
        let earlier = if others > 0 { pipe.listener().deliveries() } else { pipe.deliveries.get() };
        Self { pipe, received: Cell::new(Some(earlier)) }
    }

    /// Another, which goes on from where this one is.
    pub(super) fn fork(&self) -> Self {
        self.pipe.subscribers.update(|count| count + 1);
        Self { pipe: self.pipe.clone(), received: self.received.clone() }
    }

    /// While it stands by, it takes a delivery only if it has none yet.
    pub(super) fn stand_by(&self, on: bool) {
        let listener = self.pipe.listener();
        listener.set_limit(on.then(|| (self.received.get() == Some(listener.deliveries())).into()));
    }

    pub(crate) fn poll_next(&self, cx: &Context<'_>) -> Poll<()> {
        if let Some(received) = self.received.get().filter(|it| *it < self.pipe.deliveries.get()) {
            self.received.set(Some(received + 1));
            return Poll::Ready(());
        }
        self.pipe.waiters.park(cx.waker());
        Poll::Pending
    }

    pub(super) fn end(&self) {
        if self.received.take().is_some() {
            self.pipe.subscribers.update(|count| count - 1);
        }
    }

    pub(super) fn waiters(&self) -> &Waiters {
        &self.pipe.waiters
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.end();
    }
}

impl SignalPipe {
    fn open(kind: SignalKind) -> io::Result<Rc<Self>> {
        let (reader, writer) = making_room(io::pipe)?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        let pipe = Rc::new(Self {
            listener: Some(Listener::new(kind, writer.into())?),
            source: Source::new(OwnedFd::from(reader)),
            deliveries: Cell::new(0),
            subscribers: Cell::new(0),
            waiters: Waiters::new(),
        });
        pipe.source.dispatch_late();
        pipe.source.set_handler(&pipe);
        pipe.source.watch(Interest::READABLE)?;
        Ok(pipe)
    }

    fn listener(&self) -> &Listener {
        self.listener.as_ref().expect("taken only by the drop")
    }
}

impl EventHandler for SignalPipe {
    /// One read at a time, so that a storm of signals cannot hold the loop here.
    fn on_ready(self: Rc<Self>, _: Ready) -> Interest {
        let read = || self.source.with_fd(|fd| Ok(rustix::io::read(fd, &mut [0; 4096])?));
        // The bytes only end the wait. The count is the handler's.
        drop(self.source.try_io(Direction::Read, read));
        self.deliveries.set(self.listener().deliveries());
        self.waiters.wake_all();
        Interest::READABLE
    }
}

impl Drop for SignalPipe {
    fn drop(&mut self) {
        self.listener = None;
        drop(self.source.close());
    }
}
