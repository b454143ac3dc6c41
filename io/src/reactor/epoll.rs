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
use super::selector::Watch;

const MOST_EVENTS: usize = 1024;
/// `polling` keeps `u64::MAX` for itself.
const NOTIFIER: u64 = u64::MAX - 1;
const ALARM: u64 = u64::MAX - 2;
const ZERO: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };

pub(super) struct Epoll {
    events: RefCell<Vec<epoll::Event>>,
    notifier: Arc<Notifier>,
    /// A timerfd has no slack, where a timeout on the wait would be 50 µs late or more.
    alarm: OwnedFd,
    alarm_set_for: Cell<Option<Instant>>,
}

struct Notifier(OwnedFd);

impl Epoll {
    pub(super) fn new(poller: BorrowedFd<'_>) -> io::Result<Self> {
        let notifier = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let alarm = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        for (fd, key) in [(&notifier, NOTIFIER), (&alarm, ALARM)] {
            epoll::add(poller, fd, EventData::new_u64(key), EventFlags::IN | EventFlags::ET)?;
        }
        Ok(Self {
            events: RefCell::new(Vec::with_capacity(MOST_EVENTS)),
            notifier: Arc::new(Notifier(notifier)),
            alarm,
            alarm_set_for: Cell::new(None),
        })
    }

    pub(super) fn waker(&self) -> Waker {
        futures_task::waker(self.notifier.clone())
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
            match data.u64() {
                NOTIFIER => {}
                ALARM => self.alarm_set_for.set(None),
                key => report(key as usize, readiness(flags)),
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
