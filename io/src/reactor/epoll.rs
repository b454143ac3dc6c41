//! Waiting on the poller's own descriptor with one system call, where `Poller::wait` makes five.
//!
//! `polling`'s notifier is one-shot, and only its own wait re-arms it, so it is never used on this
//! path. We add an eventfd of our own, which is edge-triggered and so never read.

use std::cell::RefCell;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::task::Waker;

use futures_task::ArcWake;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io::Errno;

use super::Ready;
use super::selector::Watch;

const MOST_EVENTS: usize = 1024;
const NOTIFIER: u64 = super::alarm::KEY as u64 - 1;
const ZERO: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };

pub(super) struct Epoll {
    events: RefCell<Vec<epoll::Event>>,
    notifier: Arc<Notifier>,
}

struct Notifier(OwnedFd);

impl Epoll {
    pub(super) fn new(poller: BorrowedFd<'_>) -> io::Result<Self> {
        let notifier = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        epoll::add(
            poller,
            &notifier,
            EventData::new_u64(NOTIFIER),
            EventFlags::IN | EventFlags::ET,
        )?;
        let events = RefCell::new(Vec::with_capacity(MOST_EVENTS));
        Ok(Self { events, notifier: Arc::new(Notifier(notifier)) })
    }

    pub(super) fn waker(&self) -> Waker {
        futures_task::waker(self.notifier.clone())
    }

    pub(super) fn wait(
        &self,
        poller: BorrowedFd<'_>,
        blocks: bool,
        mut report: impl FnMut(usize, Ready),
    ) -> io::Result<()> {
        let mut events = self.events.borrow_mut();
        events.clear();
        match epoll::wait(poller, spare_capacity(&mut events), (!blocks).then_some(&ZERO)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        for &epoll::Event { flags, data, .. } in events.iter() {
            if data.u64() != NOTIFIER {
                report(data.u64() as usize, readiness(flags));
            }
        }
        Ok(())
    }
}

impl ArcWake for Notifier {
    fn wake_by_ref(notifier: &Arc<Self>) {
        // It would take 2⁶⁴ wakes to fill the counter.
        let _ = rustix::io::write(&notifier.0, &1u64.to_ne_bytes());
    }
}

fn readiness(flags: EventFlags) -> Ready {
    let has = |wanted| flags.intersects(wanted | EventFlags::HUP | EventFlags::ERR);
    Ready::new(has(EventFlags::IN | EventFlags::PRI), has(EventFlags::OUT))
}

pub(super) fn create() -> io::Result<OwnedFd> {
    Ok(epoll::create(epoll::CreateFlags::CLOEXEC)?)
}

pub(super) fn change(
    epoll: BorrowedFd<'_>,
    fd: BorrowedFd<'_>,
    from: Watch,
    to: Watch,
) -> io::Result<()> {
    let (key, mut flags) = (EventData::new_u64(0), EventFlags::empty());
    flags.set(EventFlags::IN, to.interest.is_readable());
    flags.set(EventFlags::OUT, to.interest.is_writable());
    flags.set(EventFlags::PRI, to.interest.is_priority());
    flags.set(EventFlags::ET, to.edge_triggered);
    Ok(match (from.interest.is_empty(), to.interest.is_empty()) {
        (_, true) => epoll::delete(epoll, fd),
        (true, _) => epoll::add(epoll, fd, key, flags),
        _ => epoll::modify(epoll, fd, key, flags),
    }?)
}

pub(super) fn take_event(epoll: BorrowedFd<'_>) -> io::Result<Ready> {
    let mut room = [std::mem::MaybeUninit::uninit()];
    let (events, _) = epoll::wait(epoll, &mut room, Some(&ZERO))?;
    Ok(events.first().map_or(Ready::EMPTY, |event| readiness(event.flags)))
}
