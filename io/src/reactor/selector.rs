//! `polling`, level-triggered. That is what makes "a short read means drained" safe: if more has
//! come meanwhile, even only an end of file, the next wait says so.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use futures_task::ArcWake;
use phaseloop_executor::driver::Wait;
use polling::{Event, Events, PollMode, Poller};

use super::{Backend, Interest, Ready};

pub(super) struct Selector {
    poller: Arc<SharedPoller>,
    waiting: Waiting,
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
            Backend::Auto | Backend::Uring | Backend::Plain => {
                Waiting::Epoll(super::epoll::Epoll::new(poller.as_fd())?)
            }
            _ => Waiting::Portable(RefCell::default()),
        };
        Ok(Self { poller: Arc::new(SharedPoller(poller)), waiting })
    }

    pub(super) fn bell(&self) -> Waker {
        match &self.waiting {
            Waiting::Portable(_) => futures_task::waker(self.poller.clone()),
            #[cfg(target_os = "linux")]
            Waiting::Epoll(epoll) => epoll.bell(),
        }
    }

    /// Changes what `fd` is watched for. With no interest it is removed altogether, since a hang-up
    /// would still be reported on every wait.
    #[allow(unsafe_code)]
    pub(super) fn change(
        &self,
        fd: BorrowedFd<'_>,
        key: usize,
        from: Interest,
        to: Interest,
    ) -> io::Result<()> {
        let (poller, event) = (&self.poller.0, Event::new(key, to.is_readable(), to.is_writable()));
        if to.is_empty() {
            poller.delete(fd)
        } else if from.is_empty() {
            // SAFETY: the only caller is `Source`, which owns the descriptor, is kept alive by the
            // reactor while it is registered, and removes it from here before giving it up.
            unsafe { poller.add_with_mode(fd.as_raw_fd(), event, PollMode::Level) }
        } else {
            poller.modify_with_mode(fd, event, PollMode::Level)
        }
    }

    /// This can return early with nothing to report.
    pub(super) fn wait(&self, wait: Wait, mut report: impl FnMut(usize, Ready)) {
        let waited = match &self.waiting {
            #[cfg(target_os = "linux")]
            Waiting::Epoll(epoll) => epoll.wait(self.as_fd(), wait, report),
            Waiting::Portable(events) => {
                let (poller, mut events) = (&self.poller.0, events.borrow_mut());
                events.clear();
                let waited = match wait {
                    Wait::No => poller.wait(&mut events, Some(Duration::ZERO)),
                    Wait::Until(deadline) => poller.wait_deadline(&mut events, deadline),
                    Wait::Forever => poller.wait(&mut events, None),
                };
                events.iter().for_each(|event| {
                    report(event.key, Ready::new(event.readable, event.writable))
                });
                waited.map(drop)
            }
        };
        waited.expect("waiting for I/O failed: has something closed the loop's own descriptor?");
    }
}

impl AsFd for Selector {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poller.0.as_fd()
    }
}

impl ArcWake for SharedPoller {
    fn wake_by_ref(poller: &Arc<Self>) {
        // It fails only when the notifier is full, and so has rung already.
        drop(poller.0.notify());
    }
}
