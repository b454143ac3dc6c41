//! Waiting for a deadline.

use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use phaseloop_executor::driver::{Clock, Key, is_simulated, next_serial};
use phaseloop_executor::raw::{Cost, Request, Site, Waiter, expect_loop, spend};

use crate::Instant;
use crate::queue::{Label, UNLISTED, with_queue};

/// Waits for `duration`, counted from this call, and never less.
///
/// It resumes in the timers phase. The exception is a sleep that is already over when it is first
/// awaited, which is ready at once unless it would overtake an earlier timer. A sleep of zero always
/// waits for the timers phase.
///
/// # Cancelling
///
/// Dropping it is immediate.
#[inline]
#[track_caller]
pub fn sleep(duration: Duration) -> Sleep {
    Sleep::after(duration, Clock::Loop, &"sleep", Location::caller())
}

/// Waits until `deadline`, as [`sleep`] does.
#[inline]
#[track_caller]
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep::until(deadline, &"sleep", Location::caller())
}

/// A [`sleep`] in real time, which a paused clock neither stops nor skips, and listings leave out.
/// It is for the limits that a kind of handle puts on the world outside.
#[track_caller]
pub fn real_sleep(duration: Duration) -> Sleep {
    Sleep::after(duration, Clock::Real, &"sleep", Location::caller())
}

/// The future of [`sleep`] and [`sleep_until`]. It can be created anywhere, and belongs to the loop
/// that first polls it.
///
/// # Panics
///
/// If it is polled on a thread that has no loop, or away from the loop that it belongs to.
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Sleep {
    deadline: Instant,
    /// Breaks ties in start order.
    serial: u64,
    stage: Stage,
    clock: Clock,
    label: Label,
    site: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Unarmed {
        must_wait: bool,
    },
    /// `is_over` if it was reset into the past, so that a poll need not wait for the timers phase.
    Armed {
        key: Key,
        is_over: bool,
    },
    Over,
}

impl Sleep {
    #[inline]
    pub(crate) fn after(duration: Duration, clock: Clock, label: Label, site: Site) -> Self {
        let is_hidden = clock == Clock::Real && is_simulated();
        let (clock, label) = if is_hidden { (Clock::Loop, UNLISTED) } else { (clock, label) };
        let mut sleep = Self::until(Instant::now_on(clock) + duration, label, site);
        sleep.clock = clock;
        sleep.stage = Stage::Unarmed { must_wait: duration.is_zero() };
        sleep
    }

    #[inline]
    pub(crate) fn until(deadline: Instant, label: Label, site: Site) -> Self {
        let stage = Stage::Unarmed { must_wait: false };
        Self { deadline, serial: next_serial(), stage, clock: Clock::Loop, label, site }
    }

    /// When it ends.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Whether the deadline has passed.
    pub fn is_elapsed(&self) -> bool {
        self.deadline <= Instant::now_on(self.clock)
    }

    /// Moves the deadline, even after it has passed. A task that is waiting goes on waiting, for the
    /// new one.
    pub fn reset(self: Pin<&mut Self>, deadline: Instant) {
        let this = self.get_mut();
        (this.deadline, this.serial) = (deadline, next_serial());
        let Stage::Armed { key, .. } = this.stage else {
            return this.stage = Stage::Unarmed { must_wait: false };
        };
        let slot = key.slot().unwrap_or_else(|cause| cause.panic());
        let request = Request::unless_in_task(this.label, this.site);
        with_queue(|queue| {
            this.stage = Stage::Armed { key, is_over: queue.is_over_without(slot, deadline) };
            queue.set_request(slot, request);
            queue.arm(slot, this.clock, deadline, this.serial);
        });
    }

    #[inline]
    fn arm(&mut self, waker: &Waker) {
        let (waiter, request) =
            (Waiter::new(waker), Request::unless_in_task(self.label, self.site));
        let slot = with_queue(|queue| {
            let slot = queue.insert(self.label, self.site, request);
            queue.set_waiter(slot, waiter);
            queue.arm(slot, self.clock, self.deadline, self.serial);
            slot
        });
        self.stage = Stage::Armed { key: Key::new(slot), is_over: false };
    }
}

impl Future for Sleep {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        match this.stage {
            Stage::Unarmed { must_wait } => {
                expect_loop();
                let is_already_over = !must_wait
                    && with_queue(|queue| queue.is_already_over(this.clock, this.deadline));
                if !is_already_over || spend(cx, Cost::Check).is_pending() {
                    this.arm(cx.waker());
                    return Poll::Pending;
                }
            }
            // One that has waited spends no budget, so a timeout fires around a busy future too.
            Stage::Armed { key, is_over } => {
                let slot = key.slot().unwrap_or_else(|cause| cause.panic());
                let has_fired = with_queue(|queue| queue.has_fired(slot));
                if !has_fired && (!is_over || spend(cx, Cost::Check).is_pending()) {
                    let waiter = Waiter::new(cx.waker());
                    drop(with_queue(|queue| queue.set_waiter(slot, waiter)));
                    return Poll::Pending;
                }
                disarm(slot);
            }
            Stage::Over => return spend(cx, Cost::Check),
        }
        this.stage = Stage::Over;
        Poll::Ready(())
    }
}

impl Drop for Sleep {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Armed { key, .. } = self.stage {
            key.on_loop(disarm);
        }
    }
}

#[inline]
fn disarm(slot: usize) {
    drop(with_queue(|queue| queue.remove(slot)));
}
