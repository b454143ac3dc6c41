//! One loop's side: a pipe for each signal, shared by all its listeners.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};

use phaseloop_executor::driver::next_serial;
use phaseloop_executor::raw::{Waiter, Waiters};

use super::SignalKind;
use super::handler::Handler;
use crate::reactor::{Direction, Interest, Observer, Ready, Source, making_room, reactor};

pub(crate) type Hubs = RefCell<BTreeMap<SignalKind, Weak<Hub>>>;

pub(crate) struct Hub {
    source: Rc<Source>,
    /// How many deliveries have been read from the pipe. Each subscription counts up to this.
    deliveries: Cell<u64>,
    subscribers: Cell<usize>,
    waiters: Waiters,
    handler: Option<Handler>,
}

/// One listener's place in a signal's deliveries.
pub(crate) struct Subscription {
    hub: Rc<Hub>,
    key: u64,
    /// `None` once it has ended.
    received: Cell<Option<u64>>,
}

impl Subscription {
    pub(crate) fn new(kind: SignalKind) -> io::Result<Self> {
        let hubs = &reactor().signals;
        let existing = hubs.borrow().get(&kind).and_then(Weak::upgrade);
        let hub = existing.map_or_else(|| Hub::open(kind), Ok)?;
        hubs.borrow_mut().insert(kind, Rc::downgrade(&hub));
        // What came earlier is the others'. With no others, it is for the one that replaces them.
        let others = hub.subscribers.get();
        let in_pipe = if others > 0 { hub.uncollected()? } else { 0 };
        hub.subscribers.set(others + 1);
        let received = Cell::new(Some(hub.deliveries.get() + in_pipe));
        Ok(Self { key: next_serial(), received, hub })
    }

    pub(crate) fn poll_next(&self, cx: &Context<'_>) -> Poll<()> {
        if let Some(received) = self.received.get().filter(|it| *it < self.hub.deliveries.get()) {
            self.received.set(Some(received + 1));
            return Poll::Ready(());
        }
        self.hub.waiters.insert(self.key, Waiter::new(cx.waker()));
        Poll::Pending
    }

    pub(super) fn end(&self) {
        if self.received.take().is_some() {
            self.hub.subscribers.update(|count| count - 1);
        }
        if let Some(waiter) = self.hub.waiters.remove(self.key) {
            waiter.wake();
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.end();
    }
}

impl Hub {
    fn open(kind: SignalKind) -> io::Result<Rc<Self>> {
        let (reader, writer) = making_room(io::pipe)?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        let hub = Rc::new(Self {
            handler: Some(Handler::install(kind, writer.into())?),
            source: Source::new(OwnedFd::from(reader)),
            deliveries: Cell::new(0),
            subscribers: Cell::new(0),
            waiters: Waiters::new(),
        });
        hub.source.dispatch_late();
        hub.source.set_observer(&hub);
        hub.source.watch(Interest::READABLE)?;
        Ok(hub)
    }

    /// The deliveries that the next poll phase will find in the pipe.
    fn uncollected(&self) -> io::Result<u64> {
        self.source.with_fd(|fd| Ok(rustix::io::ioctl_fionread(fd)?))
    }
}

impl Observer for Hub {
    /// One read at a time, so that a storm of signals cannot hold the loop here.
    fn on_ready(self: Rc<Self>, _: Ready) -> Interest {
        let mut bytes = [0; 4096];
        if let Ok(count) =
            self.source.try_io(Direction::Read, |fd| Ok(rustix::io::read(fd, &mut bytes)?))
        {
            self.deliveries.update(|deliveries| deliveries + count as u64);
            self.waiters.wake_all();
        }
        Interest::READABLE
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        // The handler first, or it could write to a pipe with no reader and raise SIGPIPE.
        self.handler = None;
        self.source.close();
    }
}
