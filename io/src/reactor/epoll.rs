//! Waiting on the poller's own descriptor with one system call, where `Poller::wait` makes five.
//!
//! `polling`'s notifier is one-shot, and only its own wait re-arms it, so it is never used on this
//! path. We add an eventfd and a timerfd of our own. Both are edge-triggered, so neither is read.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use futures_task::ArcWake;
use phaseloop_executor::driver::Wait;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io::Errno;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::Ready;

const MOST_EVENTS: usize = 1024;
/// `polling` keeps `u64::MAX` for itself.
const BELL: u64 = u64::MAX - 1;
const ALARM: u64 = u64::MAX - 2;
const ZERO: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };

pub(super) struct Epoll {
    events: RefCell<Vec<epoll::Event>>,
    bell: Arc<Bell>,
    /// A timerfd has no slack, where a timeout on the wait would be 50 µs late or more.
    alarm: OwnedFd,
    alarm_set_for: Cell<Option<Instant>>,
}

struct Bell(OwnedFd);

impl Epoll {
    pub(super) fn new(poller: BorrowedFd<'_>) -> io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let alarm = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        for (fd, key) in [(&bell, BELL), (&alarm, ALARM)] {
            epoll::add(poller, fd, EventData::new_u64(key), EventFlags::IN | EventFlags::ET)?;
        }
        Ok(Self {
            events: RefCell::new(Vec::with_capacity(MOST_EVENTS)),
            bell: Arc::new(Bell(bell)),
            alarm,
            alarm_set_for: Cell::new(None),
        })
    }

    pub(super) fn bell(&self) -> Waker {
        futures_task::waker(self.bell.clone())
    }

    pub(super) fn wait(
        &self,
        poller: BorrowedFd<'_>,
        wait: Wait,
        mut report: impl FnMut(usize, Ready),
    ) -> io::Result<()> {
        let blocks = match wait {
            Wait::No => false,
            Wait::Until(deadline) => self.set_alarm(deadline)?,
            Wait::Forever => true,
        };
        let mut events = self.events.borrow_mut();
        events.clear();
        match epoll::wait(poller, spare_capacity(&mut events), (!blocks).then_some(&ZERO)) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        for &epoll::Event { flags, data, .. } in events.iter() {
            let has = |wanted| flags.intersects(wanted | EventFlags::HUP | EventFlags::ERR);
            match data.u64() {
                BELL => {}
                ALARM => self.alarm_set_for.set(None),
                key => report(
                    key as usize,
                    Ready::new(has(EventFlags::IN | EventFlags::PRI), has(EventFlags::OUT)),
                ),
            }
        }
        Ok(())
    }

    /// Makes sure that the alarm rings by `deadline`. False if that has passed.
    ///
    /// One that is set for earlier is left alone. A server's next deadline mostly moves later, with
    /// every request, and waking early once is cheaper than following it.
    fn set_alarm(&self, deadline: Instant) -> io::Result<bool> {
        if self.alarm_set_for.get().is_some_and(|set_for| set_for <= deadline) {
            return Ok(true);
        }
        let delay = deadline.saturating_duration_since(Instant::now());
        if delay == Duration::ZERO {
            return Ok(false);
        }
        let it_value = delay.try_into().map_err(io::Error::other)?;
        timerfd_settime(
            &self.alarm,
            TimerfdTimerFlags::empty(),
            &Itimerspec { it_interval: ZERO, it_value },
        )?;
        self.alarm_set_for.set(Some(deadline));
        Ok(true)
    }
}

impl ArcWake for Bell {
    fn wake_by_ref(bell: &Arc<Self>) {
        // It would take 2⁶⁴ rings to fill the counter.
        let _ = rustix::io::write(&bell.0, &1u64.to_ne_bytes());
    }
}
