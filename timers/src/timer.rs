//! The timer handle.

use std::cell::Cell;
use std::panic::Location;
use std::rc::Rc;
use std::time::Duration;

use phaseloop_executor::Tick;
use phaseloop_executor::raw::{Cause, Drain, Handle, Kind, Link, handle_methods};

use crate::queue::{Expiring, with_queue};
use crate::{Instant, turn_time};

/// A handle that ticks in the timers phase, once or repeatedly: `uv_timer_t`.
///
/// Timers fire by deadline and then in start order, and never early. A pass first takes out all
/// that are due, so one that is restarted from its own tick waits for the next pass.
pub struct Timer {
    handle: Handle<TimerState>,
}

struct TimerState {
    link: Link,
    /// Its entry in the queue, while it is started.
    slot: Cell<Option<usize>>,
    repeat: Cell<Option<Duration>>,
}

impl Timer {
    /// A timer that has not been started.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn new() -> Self {
        let state = |link| TimerState { link, slot: Cell::new(None), repeat: Cell::new(None) };
        Self { handle: Handle::open("Timer", Location::caller(), state) }
    }

    /// Ticks `after` from now, in place of any earlier deadline or untaken tick.
    #[track_caller]
    pub fn start(&self, after: Duration) {
        self.start_at(Instant::now() + after);
    }

    /// Ticks at `deadline`, in place of any earlier deadline or untaken tick.
    #[track_caller]
    pub fn start_at(&self, deadline: Instant) {
        let timer = self.handle.local();
        timer.stop();
        timer.arm(deadline);
    }

    /// Has each tick start the timer again, at [`turn_time`] plus `period`. Missed periods are not
    /// made up. `None` or zero makes it a one-shot timer. The present deadline stands.
    #[track_caller]
    pub fn set_repeat(&self, period: impl Into<Option<Duration>>) {
        self.handle.local().repeat.set(period.into().filter(|period| !period.is_zero()));
    }

    /// The period, if it repeats.
    #[track_caller]
    pub fn repeat(&self) -> Option<Duration> {
        self.handle.local().repeat.get()
    }

    /// Pauses the timer, and forgets a tick that nobody has taken.
    #[track_caller]
    pub fn stop(&self) {
        self.handle.local().stop();
    }

    /// The next tick: true then, or false once the timer is closing.
    pub fn tick(&self) -> Tick {
        self.handle.tick()
    }
}

handle_methods! {
    /// Stops the timer for good.
    impl Timer => handle
}

impl Default for Timer {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl TimerState {
    fn arm(self: &Rc<Self>, deadline: Instant) {
        if self.link.is_open() {
            let slot =
                with_queue(|queue| queue.arm_timer(self.clone(), self.link.site(), deadline));
            self.slot.set(Some(slot));
            self.link.set_active(true);
        }
    }

    fn stop(&self) {
        if let Some(slot) = self.slot.take() {
            drop(with_queue(|queue| queue.remove(slot)));
        }
        self.link.set_active(false);
        self.link.forget_tick();
    }
}

impl Expiring for TimerState {
    fn on_due(&self) {
        self.link.set_active(false);
    }

    fn fire(self: Rc<Self>) {
        self.stop();
        if let Some(period) = self.repeat.get() {
            self.arm(turn_time() + period);
        }
        self.link.tick();
    }
}

impl Kind for TimerState {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.stop();
        Drain::DONE
    }

    fn details(&self) -> String {
        let due = self.slot.get().map(|slot| with_queue(|queue| queue.describe_deadline(slot)));
        let repeat = self.repeat.get().map(|period| format!("repeats every {period:?}"));
        due.into_iter().chain(repeat).collect::<Vec<_>>().join(", ")
    }
}
