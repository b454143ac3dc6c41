//! The queue, as the turn sees it.

use std::marker::PhantomData;
use std::pin::Pin;
use std::time::Duration;

use phaseloop_executor::driver::{Clock, Timers, Wait};
use phaseloop_executor::inspect::RequestInfo;
use phaseloop_executor::raw::{Site, Waiter};

use crate::clock::{self, MODE, Mode};
use crate::control::{next_deadline, pause_at};
use crate::queue::{Due, Queue, replace_queue, with_queue};
use crate::{Instant, Sleep};

/// The owner of this thread's timer queue, which must outlive the executor that it is given to.
#[derive(Debug)]
pub struct TimerDriver(PhantomData<*const ()>);

impl TimerDriver {
    /// Gives this thread an empty queue.
    pub fn install() -> Self {
        replace_queue(Some(Queue::new()));
        Self(PhantomData)
    }

    /// What the executor calls.
    pub fn timers(&self) -> &'static dyn Timers {
        &ThisThread
    }
}

impl Drop for TimerDriver {
    fn drop(&mut self) {
        MODE.set(Mode::Real);
        #[cfg(feature = "sim")]
        clock::NEXT_EVENT.set(None);
        drop(replace_queue(None));
    }
}

struct ThisThread;

impl Timers for ThisThread {
    fn refresh_clock(&self) {
        with_queue(Queue::refresh);
    }

    fn next_deadline(&self) -> Wait {
        with_queue(Queue::next_deadline)
    }

    fn can_jump(&self) -> bool {
        clock::is_paused() && next_deadline().is_some()
    }

    fn jump(&self) {
        if let Some(deadline) = next_deadline() {
            pause_at(deadline.max(Instant::now()));
        }
    }

    fn collect_due(&self) -> bool {
        with_queue(Queue::collect_due)
    }

    fn fire_one(&self) -> bool {
        match with_queue(Queue::next_due) {
            Some(Due::Sleep(Some(waiter), _request)) => waiter.wake(),
            Some(Due::Sleep(None, _)) => {}
            Some(Due::Timer(timer)) => timer.fire(),
            None => return false,
        }
        true
    }

    fn sleep(
        &self,
        after: Duration,
        clock: Clock,
        site: Site,
    ) -> Pin<Box<dyn Future<Output = ()>>> {
        Box::pin(Sleep::after(after, clock, &"deadline", site))
    }

    fn requests(&self) -> Vec<RequestInfo> {
        with_queue(|queue| queue.requests())
    }

    fn waiters(&self, each: &mut dyn FnMut(&Waiter, String)) {
        with_queue(|queue| queue.waiters(each));
    }

    fn real_now(&self) -> std::time::Instant {
        crate::real_now().into()
    }

    fn stands_still(&self) -> bool {
        clock::is_paused() && !self.can_jump() && self.next_deadline() == Wait::Forever
    }
}
