//! A timer in the kernel that makes the poller readable. It has no slack, where a timeout on the wait
//! would be 50 µs late or more, and it also works while somebody else does the waiting.

use std::cell::Cell;
use std::io;
use std::time::{Duration, Instant};

#[cfg(not(target_os = "linux"))]
use polling::os::kqueue::{PollerKqueueExt, Timer};
use polling::{PollMode, Poller};

/// `polling` keeps `usize::MAX` for itself.
pub(super) const KEY: usize = usize::MAX - 1;
/// kevent refuses a time of more than `i32::MAX` seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

pub(super) fn time_until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(Instant::now()).min(LONGEST_WAIT)
}

pub(super) struct Alarm {
    set_for: Cell<Option<Instant>>,
    /// Edge-triggered, so it is never read.
    #[cfg(target_os = "linux")]
    timer: std::os::fd::OwnedFd,
}

impl Alarm {
    /// Makes sure that it rings by `deadline`. False if that has passed.
    ///
    /// One that is set for earlier is left alone. A server's next deadline mostly moves later, with
    /// every request, and waking early once is cheaper than following it.
    pub(super) fn set(&self, poller: &Poller, deadline: Instant) -> io::Result<bool> {
        if self.set_for.get().is_some_and(|set_for| set_for <= deadline) {
            return Ok(true);
        }
        let delay = time_until(deadline);
        if !delay.is_zero() {
            self.start(poller, delay)?;
            self.set_for.set(Some(deadline));
        }
        Ok(!delay.is_zero())
    }

    pub(super) fn has_rung(&self) {
        self.set_for.set(None);
    }
}

#[cfg(target_os = "linux")]
impl Alarm {
    #[allow(unsafe_code)]
    pub(super) fn new(poller: &Poller) -> io::Result<Self> {
        use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        // SAFETY: the kernel gives back only the key, whatever becomes of the descriptor.
        unsafe { poller.add_with_mode(&timer, polling::Event::readable(KEY), PollMode::Edge) }?;
        Ok(Self { set_for: Cell::new(None), timer })
    }

    fn start(&self, _: &Poller, delay: Duration) -> io::Result<()> {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, timerfd_settime};
        let it_value = delay.try_into().map_err(io::Error::other)?;
        let once = Itimerspec { it_interval: Default::default(), it_value };
        Ok(timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).map(drop)?)
    }
}

#[cfg(not(target_os = "linux"))]
impl Alarm {
    pub(super) fn new(poller: &Poller) -> io::Result<Self> {
        poller.add_filter(Timer { id: 0, timeout: LONGEST_WAIT }, KEY, PollMode::Oneshot)?;
        Ok(Self { set_for: Cell::new(None) })
    }

    fn start(&self, poller: &Poller, timeout: Duration) -> io::Result<()> {
        poller.modify_filter(Timer { id: 0, timeout }, KEY, PollMode::Oneshot)
    }
}

#[test]
fn a_far_deadline_makes_a_timeout_that_kevent_takes() {
    let in_a_century = Instant::now() + Duration::from_secs(100 * 365 * 24 * 60 * 60);
    assert!(time_until(in_a_century).as_secs() < i32::MAX as u64);
}
