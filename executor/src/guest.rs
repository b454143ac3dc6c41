//! Another runtime, the *guest*, whose tasks run on this thread in the poll phase.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::id::is_simulated;
use crate::mailbox::notify_outer_loop;

/// Is given a job, to run once.
pub type AroundJob = Box<dyn FnOnce(&mut dyn FnMut()) + Send>;

/// What a guest calls each time that it has run out of work, and each time that it goes on.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct AroundSleep {
    pub before: fn(),
    pub after: fn(),
}

/// A runtime that the loop hosts. Those methods that run its tasks are called outside any pass.
pub trait Guest {
    /// Whether it can be used in the run that begins. It cannot inside another runtime of its kind.
    fn is_available(&self) -> bool;
    /// What gives a blocking job its context.
    fn around_a_job(&self) -> AroundJob;
    /// Runs `pass` where the guest's sockets and channels expect to be polled. A task that is woken
    /// after `pass` has returned counts as having yielded.
    fn enter(&self, pass: &mut dyn FnMut());
    /// Inside `enter`, gives our tasks a fresh budget of the guest's. Says how many polls it is for.
    fn renew_budget(&self) -> usize;
    /// Charges the guest's task that is running for one operation.
    fn spend(&self, cx: &Context<'_>) -> Poll<()>;
    /// Runs what is ready, without waiting. Unless `is_needed`, it may skip that if it did so lately.
    fn run_once(&self, is_needed: bool);
    /// Runs and sleeps. At the latest it returns when the loop's descriptor is readable or the loop has
    /// work: see [`wake_on_work`](crate::driver::wake_on_work).
    ///
    /// If the loop's clock is paused, this is also what moves it, unless `any_job_out`.
    fn wait(&self, around_sleep: AroundSleep, any_job_out: bool);
    /// Brings the two clocks together, after either may have been paused, moved or resumed.
    fn follow_clock(&self);
    /// While both clocks are paused, where the loop's would be if it had followed the guest's.
    fn paused_time(&self) -> Option<Instant>;
    /// A number that stands for its task that is being polled or dropped, if any is.
    fn current_task(&self) -> Option<u64>;
    /// How many tasks it has.
    fn tasks(&self) -> usize;
    /// Whether it has seen the loop's descriptor turn readable since its last wait began.
    fn saw_poller_readable(&self) -> bool;
    /// Drops its tasks, and blocks until its threads have ended. With a `limit` it blocks only briefly,
    /// and leaves the rest of that wait to a blocking job. False if there was nothing to do.
    fn drop_tasks(&self, limit: Option<Duration>) -> bool;
}

loop_local! {
    static INSTALLED: RefCell<Option<Rc<dyn Guest>>> = RefCell::new(None);
    /// The same, while it is available.
    static GUEST: RefCell<Option<Rc<dyn Guest>>> = RefCell::new(None);
    static IS_RUNNING: Cell<bool> = Cell::new(false);
}

pub(crate) fn install(guest: Option<Rc<dyn Guest>>) {
    let _replaced = INSTALLED.replace(guest);
    check_availability();
}

pub(crate) fn check_availability() {
    drop(GUEST.replace(INSTALLED.with_borrow(Option::clone).filter(|guest| guest.is_available())));
}

/// Call this on pausing, moving or resuming the loop's clock.
pub fn clock_has_changed() {
    if let Some(guest) = get().filter(|guest| guest.is_available()) {
        guest.follow_clock();
    }
    notify_outer_loop();
}

/// [`Guest::paused_time`]. A simulation reads the clock too often to ask in its own tasks.
#[inline]
pub fn guests_paused_time() -> Option<Instant> {
    get().filter(|guest| (is_running() || !is_simulated()) && guest.is_available())?.paused_time()
}

/// Call this on what may be the end of the run. That is no work for an outer loop, but it must end a
/// guest's wait.
#[inline]
pub(crate) fn end_wait() {
    if is_running() {
        notify_outer_loop();
    }
}

#[inline]
pub(crate) fn get() -> Option<Rc<dyn Guest>> {
    GUEST.with_borrow(Option::clone)
}

/// Whether the code that asks is in one of the guest's tasks.
#[inline]
pub(crate) fn is_running() -> bool {
    IS_RUNNING.get()
}

pub(crate) fn set_running(is_running: bool) {
    IS_RUNNING.set(is_running);
}
