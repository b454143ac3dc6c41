//! One watcher's events, until they are taken.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::{Cost, Link, Waiters, spend};

use super::event::FsEvent;

const MOST_WAITING: usize = 16 << 10;

/// Its handle is active for as long as more may come.
pub(super) struct Inbox {
    pub(super) link: Link,
    pub(super) path: PathBuf,
    events: RefCell<VecDeque<io::Result<FsEvent>>>,
    pub(super) until_any: Waiters,
    until_room: Waiters,
}

impl Inbox {
    pub(super) fn new(link: Link, path: PathBuf) -> Self {
        link.set_active(true);
        let (until_any, until_room) = (Waiters::new(), Waiters::new());
        Self { link, path, events: RefCell::default(), until_any, until_room }
    }

    pub(super) fn is_full(&self) -> bool {
        self.events.borrow().len() >= MOST_WAITING
    }

    pub(super) fn poll_room(&self, cx: &Context<'_>) -> Poll<()> {
        if self.is_full() {
            self.until_room.park(cx.waker());
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    /// As the kernel does, this merges an event with the last if they are the same.
    pub(super) fn push(&self, event: io::Result<FsEvent>) {
        let mut events = self.events.borrow_mut();
        let is_repeat = matches!((events.back(), &event), (Some(Ok(last)), Ok(new)) if last == new);
        if self.link.is_active() && !is_repeat {
            events.push_back(event);
            drop(events);
            self.until_any.wake_all();
        }
    }

    pub(super) fn poll_next(&self, cx: &Context<'_>) -> Poll<Option<io::Result<FsEvent>>> {
        ready!(spend(cx, Cost::Copy));
        let next = self.events.borrow_mut().pop_front();
        if next.is_none() && self.link.is_active() {
            self.events.borrow_mut().shrink_to(16);
            self.until_any.park(cx.waker());
            return Poll::Pending;
        }
        self.until_room.wake_all();
        Poll::Ready(next)
    }

    pub(super) fn end(&self) {
        self.link.set_active(false);
        self.until_any.wake_all();
    }
}
