//! Giving way: `yield_now`, and the budget that makes a busy task do so.

use std::cell::RefCell;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use crate::guest::{self, Guest};
use crate::phase::Phase;
use crate::task::{self, BUDGET, PollMark, Task};
use crate::waiters::{PassWait, Waiter};

/// How far past the end of the budget [`Cost::Check`] may go.
const OVERDRAFT: i32 = -(1 << 11);

/// With no task of the guest's to give way to, how often in a row the main future may wake itself.
const MOST_SELF_WAKES: u32 = 8;

#[derive(Default)]
struct Yielded {
    waiters: Vec<Waiter>,
    /// The polls whose wakes have been put off. Any later poll answers such a wake.
    deferred: Vec<PollMark>,
}

loop_local! {
    /// Those who wait for the next poll phase to begin.
    static WAITING: RefCell<Yielded> = RefCell::new(Yielded::NONE);
    /// Those who wait for the pending pass that follows it.
    static RELEASED: RefCell<Yielded> = RefCell::new(Yielded::NONE);
}

impl Yielded {
    const NONE: Self = Self { waiters: Vec::new(), deferred: Vec::new() };

    #[inline]
    fn any(&self) -> bool {
        !(self.waiters.is_empty() && self.deferred.is_empty())
    }
}

#[inline]
fn push(waiter: Waiter) {
    WAITING.borrow_mut().waiters.push(waiter);
}

fn defer(poll: PollMark) {
    WAITING.borrow_mut().deferred.push(poll);
}

/// Treats the tasks that are ready as having yielded.
pub(crate) fn defer_ready_tasks() {
    while let Some(poll) = task::take_ready() {
        defer(poll);
    }
}

/// Whether the guest has tasks, or one of ours may be waiting for its sockets or timers.
pub(crate) fn is_guest_in_use(guest: &dyn Guest) -> bool {
    guest.tasks() > 0 || task::has_lent_a_waker()
}

/// Runs the future of a `block_on`. tokio runs its tasks between any two polls of that, and gives each
/// poll a new budget. Its programs count on both, so with a guest, waking itself is a yield.
pub(crate) async fn as_main<F: Future>(future: F) -> F::Output {
    let (mut future, mut self_wakes) = (std::pin::pin!(future), 0);
    std::future::poll_fn(|cx| {
        let polled = future.as_mut().poll(cx);
        let woken = || Task::current().filter(|task| polled.is_pending() && task.is_queued());
        self_wakes = match guest::get().and_then(|guest| Some((guest, woken()?))) {
            None => 0,
            Some((guest, task))
                if guest.tasks() > 0
                    || self_wakes >= MOST_SELF_WAKES && is_guest_in_use(&*guest) =>
            {
                task.unschedule();
                defer(PollMark::of(&task));
                0
            }
            Some((guest, _)) => {
                guest.renew_budget();
                self_wakes.saturating_add(1)
            }
        };
        polled
    })
    .await
}

/// The poll phase is beginning.
pub(crate) fn release() {
    let (mut waiting, mut released) = (WAITING.borrow_mut(), RELEASED.borrow_mut());
    if waiting.any() {
        released.waiters.append(&mut waiting.waiters);
        released.deferred.append(&mut waiting.deferred);
    }
}

pub(crate) fn resume_released() {
    let mut released = RELEASED.take();
    released.waiters.drain(..).for_each(Waiter::wake_and_run);
    for poll in released.deferred.drain(..) {
        poll.follow_up();
        task::run_woken();
    }
    // Only poll releases any, so this is still empty. The buffers are worth keeping.
    RELEASED.replace(released);
}

pub(crate) fn any_waiting() -> bool {
    WAITING.with_borrow(Yielded::any)
}

#[inline]
pub(crate) fn any_released() -> bool {
    RELEASED.with_borrow(Yielded::any)
}

pub(crate) fn clear() {
    drop((WAITING.take(), RELEASED.take()));
}

/// What an operation that did not have to wait costs its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// A system call.
    Syscall = 128,
    /// Moving bytes to or from a buffer.
    Copy = 1,
    /// Finding that something has happened already. This may overdraw, so that a `select!` hears of
    /// a stop or a deadline even after its other branch has used up the budget.
    Check = 16,
}

/// Charges the current task. If it has nothing left, it is woken after the next poll phase.
///
/// A leaf future that could be ready for ever calls this before it returns `Ready`.
#[inline]
pub fn spend(cx: &Context<'_>, cost: Cost) -> Poll<()> {
    if BUDGET.get() > if cost == Cost::Check { OVERDRAFT } else { 0 } {
        BUDGET.set(BUDGET.get() - cost as i32);
        return Poll::Ready(());
    }
    overspend(cx)
}

#[cold]
fn overspend(cx: &Context<'_>) -> Poll<()> {
    if task::is_polling() {
        push(Waiter::new(cx.waker()));
        return Poll::Pending;
    }
    // A guest's task pays from its own budget, one system call's worth at a time.
    if let Some(guest) = guest::get().filter(|_| guest::is_running()) {
        ready!(guest.spend(cx));
        BUDGET.set(Cost::Syscall as i32);
    }
    Poll::Ready(())
}

/// Charges the current task for having moved this many bytes, so that it yields after a megabyte.
#[inline]
pub fn spend_on_bytes(count: usize) {
    BUDGET.update(|budget| budget.min(0).max(budget.saturating_sub_unsigned((count / 64) as u32)));
}

/// Whether the current task could still do something without having to yield.
pub fn has_budget_remaining() -> bool {
    BUDGET.get() > 0 || !task::is_polling()
}

/// Charges the current task as a system call would, so that a loop which never has to wait still
/// yields now and then.
///
/// # Cancelling
///
/// Loses nothing.
pub async fn consume_budget() {
    std::future::poll_fn(|cx| spend(cx, Cost::Syscall)).await;
}

/// Lets the loop poll for I/O, and resumes in the pending pass that follows.
///
/// # Cancelling
///
/// Loses nothing.
#[inline]
pub fn yield_now() -> YieldNow {
    YieldNow::default()
}

/// The future of [`yield_now`].
#[derive(Debug, Default)]
#[must_use = "futures do nothing unless awaited"]
pub struct YieldNow {
    wait: PassWait,
    yielded_outside_a_task: bool,
}

impl Future for YieldNow {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.get_mut();
        if this.wait.is_over(Phase::Poll) {
            return Poll::Ready(());
        }
        if !task::is_polling() {
            if mem::replace(&mut this.yielded_outside_a_task, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
        } else if this.wait.begin(Phase::Poll, cx.waker()) {
            push(Waiter::new(cx.waker()));
        }
        Poll::Pending
    }
}

/// Runs `future` with no budget, so that it yields only when it has to wait.
///
/// # Cancelling
///
/// Drops `future`.
pub async fn unconstrained<F: IntoFuture>(future: F) -> F::Output {
    let mut future = std::pin::pin!(future.into_future());
    std::future::poll_fn(|cx| BUDGET.during(i32::MAX, || future.as_mut().poll(cx))).await
}
