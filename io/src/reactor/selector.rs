//! `polling`, and a cheaper way to wait on it where there is one.
//!
//! # Invariants
//!
//! The kernel is given only a descriptor's number and a key, and gives back only the key. So a
//! registration that outlives its descriptor can cause a stray event, and nothing worse.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use futures_task::ArcWake;
use phaseloop_executor::driver::Wait;
use polling::{Event, Events, PollMode, Poller};

use super::alarm::{self, Alarm};
use super::{Interest, Ready};

const BROKEN: &str = "waiting for I/O failed: has something closed the loop's own descriptor?";

/// Which of the kernel's facilities a loop uses. A program behaves the same on each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The fastest that the system has.
    #[default]
    Auto,
    /// Only what every Unix has: `polling`'s own wait, and SIGCHLD for children.
    Portable,
}

/// How a descriptor is registered. With no interest it is not, since a hang-up would still be
/// reported on every wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Watch {
    pub(crate) interest: Interest,
    pub(crate) edge_triggered: bool,
}

pub(crate) struct Selector {
    poller: Arc<SharedPoller>,
    waiting: Waiting,
    alarm: Alarm,
}

struct SharedPoller(Poller);

enum Waiting {
    Portable(RefCell<Events>),
    #[cfg(target_os = "linux")]
    Epoll(super::epoll::Epoll),
}

impl Selector {
    pub(super) fn new(backend: Backend) -> io::Result<Self> {
        let poller = Poller::new()?;
        let waiting = match backend {
            #[cfg(target_os = "linux")]
            Backend::Auto => Waiting::Epoll(super::epoll::Epoll::new(poller.as_fd())?),
            _ => Waiting::Portable(RefCell::default()),
        };
        Ok(Self { alarm: Alarm::new(&poller)?, poller: Arc::new(SharedPoller(poller)), waiting })
    }

    pub(super) fn uses_linux_calls(&self) -> bool {
        !matches!(self.waiting, Waiting::Portable(_))
    }

    /// Ends a wait, from any thread.
    pub(crate) fn waker(&self) -> Waker {
        match &self.waiting {
            Waiting::Portable(_) => futures_task::waker(self.poller.clone()),
            #[cfg(target_os = "linux")]
            Waiting::Epoll(epoll) => epoll.waker(),
        }
    }

    pub(super) fn change(&self, fd: RawFd, key: usize, from: Watch, to: Watch) -> io::Result<()> {
        change(&self.poller.0, fd, key, from, to)
    }

    /// Has the poller turn readable when `wait` would end. False if that is now.
    pub(crate) fn set_alarm(&self, wait: Wait) -> bool {
        match wait {
            Wait::No => false,
            Wait::Until(deadline) => self.alarm.set(&self.poller.0, deadline).expect(BROKEN),
            Wait::Forever => true,
        }
    }

    /// This can return early with nothing to report.
    pub(super) fn wait(&self, wait: Wait, mut report: impl FnMut(usize, Ready)) {
        let blocks = self.set_alarm(wait);
        let mut report =
            |key, ready| if key == alarm::KEY { self.alarm.has_rung() } else { report(key, ready) };
        let waited = match &self.waiting {
            #[cfg(target_os = "linux")]
            Waiting::Epoll(epoll) => epoll.wait(self.as_fd(), blocks, report),
            Waiting::Portable(events) => {
                let mut events = events.borrow_mut();
                events.clear();
                let waited = self.poller.0.wait(&mut events, (!blocks).then_some(Duration::ZERO));
                events.iter().for_each(|it| report(it.key, Ready::new(it.readable, it.writable)));
                waited.map(drop)
            }
        };
        waited.expect(BROKEN);
    }
}

pub(super) fn change(
    poller: &Poller,
    number: RawFd,
    key: usize,
    from: Watch,
    to: Watch,
) -> io::Result<()> {
    let mut event = Event::new(key, to.interest.is_readable(), to.interest.is_writable());
    event.set_priority(to.interest.is_priority());
    let mode = if to.edge_triggered { PollMode::Edge } else { PollMode::Level };
    // SAFETY: the poller only passes the number on to the kernel. See the invariants.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    if to.interest.is_empty() {
        poller.delete(fd)
    } else if from.interest.is_empty() {
        // SAFETY: likewise.
        let added = unsafe { poller.add_with_mode(number, event, mode) };
        // On kqueue, `polling` remembers the number even so, and would refuse its next owner.
        added.inspect_err(|_| drop(poller.delete(fd)))
    } else {
        poller.modify_with_mode(fd, event, mode)
    }
}

/// A selector for one descriptor, which itself turns readable when that has an event.
pub(super) enum Nested {
    Portable(Poller),
    /// One descriptor, where a `Poller` takes three.
    #[cfg(target_os = "linux")]
    Epoll(std::os::fd::OwnedFd),
}

impl Nested {
    pub(super) fn new() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if super::uses_linux_calls() {
            return super::epoll::create().map(Self::Epoll);
        }
        Poller::new().map(Self::Portable)
    }

    pub(super) fn change(&self, number: RawFd, from: Watch, to: Watch) -> io::Result<()> {
        match self {
            Self::Portable(poller) => change(poller, number, 0, from, to),
            #[cfg(target_os = "linux")]
            Self::Epoll(epoll) => {
                // SAFETY: as in `change`.
                let fd = unsafe { BorrowedFd::borrow_raw(number) };
                super::epoll::change(epoll.as_fd(), fd, from, to)
            }
        }
    }

    pub(super) fn take_events(&self) -> io::Result<Ready> {
        match self {
            Self::Portable(poller) => {
                let mut events = Events::with_capacity(4.try_into().expect("not zero"));
                poller.wait(&mut events, Some(Duration::ZERO))?;
                let add = |all, event: Event| all | Ready::new(event.readable, event.writable);
                Ok(events.iter().fold(Ready::EMPTY, add))
            }
            #[cfg(target_os = "linux")]
            Self::Epoll(epoll) => super::epoll::take_event(epoll.as_fd()),
        }
    }
}

impl AsFd for Nested {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Portable(poller) => poller.as_fd(),
            #[cfg(target_os = "linux")]
            Self::Epoll(epoll) => epoll.as_fd(),
        }
    }
}

impl AsFd for Selector {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poller.0.as_fd()
    }
}

impl ArcWake for SharedPoller {
    fn wake_by_ref(poller: &Arc<Self>) {
        // It fails only when the notifier is full, and so has fired already.
        drop(poller.0.notify());
    }
}
