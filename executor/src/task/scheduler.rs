//! The ready queue, and a task's life from its first poll to its release.
//!
//! After each entry of a phase the ready queue is run, as Node runs microtasks. That *chain* is
//! bounded, and what is still queued at the bound is *carried over* to the next pending pass. Such a
//! task that is woken again joins the ready queue as well; whichever place comes up first runs it, and
//! the other is skipped.

use std::cell::{Cell, RefCell};
use std::task::{Context, Poll};
use std::time::Instant;

use super::cell::Ended;
use super::header::{CANCELLED, DONE, JOINABLE, NO_JOINER, QUEUED, QUEUES, REFERENCED};
use super::queue::Queue;
use super::{Role, Task, TaskId, arena};
use crate::error::{LoopErrorKind, Reporter, contain, panic_to_error};
use crate::id::HandleId;
use crate::mailbox::notify_outer_loop;
use crate::{flush, guest, phase};

/// How many polls a chain gets, beyond one for each task that was ready when it began.
const CHAIN_LIMIT: usize = 256;
/// What one poll may spend: enough for 128 system calls.
const FULL_BUDGET: i32 = 1 << 14;

/// Is given a task, and when its poll began.
pub(crate) type PollHook = fn(&Task, Instant);

loop_local! {
    static QUEUE: RefCell<Queue> = RefCell::new(Queue::new(QUEUES[0]));
    static CARRIED: RefCell<Queue> = RefCell::new(Queue::new(QUEUES[1]));
    static CURRENT: Cell<TaskId> = Cell::new(TaskId::NONE);
    static REFERENCED_COUNT: Cell<usize> = Cell::new(0);
    static POLL_HOOK: Cell<Option<PollHook>> = Cell::new(None);
    /// What the poll that is under way has left to spend.
    pub(crate) static BUDGET: Cell<i32> = Cell::new(0);
}

/// Runs the tasks that an entry woke, and those that they wake or spawn.
#[inline]
pub(crate) fn run_woken() {
    if any_ready() {
        run_chain();
    }
}

fn run_chain() {
    let mut left = QUEUE.with_borrow(Queue::len) + CHAIN_LIMIT;
    while left > 0 {
        let polls = guest::get().map_or(left, |guest| guest.renew_budget().min(left));
        for _ in 0..polls {
            let Some(task) = QUEUE.with_borrow_mut(Queue::pop) else {
                return QUEUE.with_borrow_mut(Queue::rewind);
            };
            if task.replace_flag(QUEUED, false) {
                task.run();
                flush::flush_if_due();
            }
        }
        left -= polls;
    }
    carry_over();
}

/// Takes the next task off the ready queue without running it.
pub(crate) fn take_ready() -> Option<PollMark> {
    let mut ready = std::iter::from_fn(|| QUEUE.with_borrow_mut(Queue::pop));
    ready.find(|task| task.replace_flag(QUEUED, false)).map(|task| PollMark::of(&task))
}

/// Leaves whatever is ready to the next pending pass.
pub(crate) fn carry_over() {
    QUEUE.with_borrow_mut(|queue| CARRIED.with_borrow_mut(|carried| queue.move_to(carried)));
}

pub(crate) fn resume_carried_over() {
    CARRIED.with_borrow_mut(|carried| QUEUE.with_borrow_mut(|queue| carried.move_to(queue)));
}

#[inline(always)]
fn ready_flag() -> u8 {
    QUEUE.with_borrow(|queue| queue.flag)
}

#[inline]
pub(crate) fn any_ready() -> bool {
    QUEUE.with_borrow(Queue::len) > 0
}

#[inline]
pub(crate) fn any_carried_over() -> bool {
    CARRIED.with_borrow(Queue::len) > 0
}

/// The task that is being polled, or else [`TaskId::NONE`].
#[inline]
pub(crate) fn current_id() -> TaskId {
    CURRENT.get()
}

#[inline]
pub(crate) fn is_polling() -> bool {
    CURRENT.get() != TaskId::NONE
}

#[cfg(feature = "sim")]
pub(crate) fn outside_any_task<R>(code: impl FnOnce() -> R) -> R {
    CURRENT.during(TaskId::NONE, code)
}

/// How many unfinished tasks keep the loop alive.
pub(crate) fn referenced_count() -> usize {
    REFERENCED_COUNT.get()
}

pub(crate) fn set_poll_hook(hook: Option<PollHook>) {
    POLL_HOOK.set(hook);
}

/// Every task, oldest first.
pub(crate) fn all() -> Vec<Task> {
    let mut tasks: Vec<_> =
        arena::slots().into_iter().filter_map(|slot| Task::in_table_at(slot, |_| true)).collect();
    tasks.sort_by_key(|task| task.serial);
    tasks
}

pub(crate) fn clear() {
    drop((QUEUE.replace(Queue::new(QUEUES[0])), CARRIED.replace(Queue::new(QUEUES[1]))));
    for task in all() {
        task.leave_table();
        // Teardown gave up on it, so its destructors would only spawn again.
        if !task.is_done() {
            std::mem::forget(task);
        }
    }
    #[cfg(feature = "sim")]
    super::boot::clear();
    super::join::clear();
    super::waker::clear();
    REFERENCED_COUNT.set(0);
    arena::clear();
}

impl Task {
    // ---- Finding ----

    #[inline]
    pub(crate) fn find(id: TaskId) -> Option<Self> {
        Self::in_table_at(id.slot(), |task| id.is_of(task.serial))
    }

    pub(super) fn find_exactly(id: HandleId) -> Option<Self> {
        Self::in_table_at(id.key.slot().ok()?, |task| task.serial == id.serial)
    }

    pub(crate) fn current() -> Option<Self> {
        Self::find(CURRENT.get())
    }

    // ---- Becoming ready ----

    /// Enters a new task in the table, and queues its first poll.
    #[inline(always)]
    pub(crate) fn start(self, role: Role) {
        if role != Role::Spawned {
            self.extras().role.set(role);
        }
        self.enter_table();
        self.set_referenced(!matches!(role, Role::Drain | Role::Internal));
        #[cfg(feature = "sim")]
        self.inherit_boot();
        self.enqueue();
    }

    /// Takes back the first poll, until [`schedule`](Self::schedule).
    pub(crate) fn unschedule(&self) {
        self.replace_flag(QUEUED, false);
    }

    #[inline(always)]
    pub(super) fn wake_at(slot: usize, is_meant: impl FnOnce(u64) -> bool) {
        if let Some(task) =
            Self::in_table_at(slot, |task| !task.has(ready_flag()) && is_meant(task.serial))
        {
            phase::count_wake();
            task.enqueue();
        }
    }

    pub(crate) fn schedule(&self) {
        if !self.has(ready_flag()) {
            self.clone().enqueue();
        }
    }

    #[inline(always)]
    fn enqueue(self) {
        QUEUE.borrow_mut().push(self);
        notify_outer_loop();
    }

    #[inline]
    pub(crate) fn set_referenced(&self, on: bool) {
        let was = self.replace_flag(REFERENCED, on);
        if !self.is_done() {
            REFERENCED_COUNT.set(REFERENCED_COUNT.get() + usize::from(on) - usize::from(was));
        }
        if was && !on {
            guest::end_wait();
        }
    }

    // ---- Running ----

    #[inline]
    fn run(&self) {
        let id = self.id();
        CURRENT.set(id);
        BUDGET.set(FULL_BUDGET);
        let is_plain = !self.has(CANCELLED | DONE) && POLL_HOOK.get().is_none();
        if let Poll::Ready(ended) = if is_plain { self.poll(id) } else { self.step_with_care() } {
            self.finish(ended);
        }
        CURRENT.set(TaskId::NONE);
    }

    #[inline(never)]
    fn step_with_care(&self) -> Poll<Ended> {
        if self.is_done() {
            // It woke itself in its last poll.
            return Poll::Pending;
        }
        #[cfg(feature = "sim")]
        if self.has_crashed() {
            return if super::boot::may_drop_crashed() {
                Poll::Ready(self.empty())
            } else {
                Poll::Pending
            };
        }
        let observed = POLL_HOOK.get().map(|hook| (hook, Instant::now()));
        let polled = if self.is_cancelled() && (self.role() != Role::Drain || self.polls() > 0) {
            Poll::Ready(self.empty())
        } else {
            self.is_cancelled().then(|| self.schedule());
            self.poll(self.id())
        };
        observed.inspect(|(hook, began)| hook(self, *began));
        polled
    }

    #[inline]
    fn poll(&self, id: TaskId) -> Poll<Ended> {
        phase::count_poll();
        self.polls.update(|polls| polls.wrapping_add(1));
        self.poll_future(&mut Context::from_waker(&id.waker()))
    }

    /// Runs `code` as if this task did.
    pub(crate) fn on_behalf(&self, code: impl FnOnce()) {
        CURRENT.during(self.id(), code);
    }

    // ---- Ending ----

    /// Drops the future when its turn comes, in place of the next poll.
    pub(crate) fn cancel(&self) {
        if !self.is_done() {
            self.replace_flag(CANCELLED, true);
            self.schedule();
        }
    }

    /// Cancels it, unless it stands for a job that has started and so cannot be stopped.
    pub(crate) fn abort(&self) {
        if self.extras.get().and_then(|extras| extras.job.get()).is_none_or(|job| job.withdraw()) {
            self.cancel();
        }
    }

    #[inline]
    fn finish(&self, ended: Ended) {
        REFERENCED_COUNT.set(REFERENCED_COUNT.get() - usize::from(self.is_referenced()));
        self.replace_flag(DONE, true);
        if let Err(panic) = ended {
            contain(|| drop(self.empty()));
            self.extras().panic.replace(Some(panic));
        }
        if !self.is_joinable() {
            self.release();
        } else if self.joiner.get() != NO_JOINER {
            Self::wake_at(self.joiner.get() as usize, |_| true);
        }
        if let Some(extras) = self.extras.get() {
            extras.joiner.take().into_iter().for_each(|joiner| contain(|| joiner.wake()));
            extras.parent.get().inspect(|parent| parent.task_ended());
        }
    }

    /// Its `JoinHandle` has gone.
    #[inline]
    pub(crate) fn detach(&self) {
        self.replace_flag(JOINABLE, false);
        drop(self.extras.get().map(|extras| extras.joiner.take()));
        if self.is_done() {
            self.release();
        }
    }

    #[inline]
    fn release(&self) {
        if self.has_output() || self.has_extras() {
            self.discard_result();
        }
        self.leave_table();
    }

    /// Drops an output, or reports a panic, that nobody will take.
    pub(crate) fn discard_result(&self) {
        let Some(error) = self.empty().err().or_else(|| self.take_panic()).map(panic_to_error)
        else {
            return;
        };
        let untaken = match self.parent() {
            Some(parent) => parent.take_failure(error).err(),
            None => Some(error),
        };
        untaken
            .into_iter()
            .for_each(|error| Reporter::new(LoopErrorKind::Panic, "task", self.site).report(error));
    }
}

/// One poll of one task.
///
/// A `poll_*` method never learns that its caller has given up. But once the task has ended, or has
/// been polled again without repeating the call, it has. A wait that is given up in the very poll that
/// made it lapses only with the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PollMark(TaskId, u32);

impl PollMark {
    /// The poll that is under way, if any is.
    #[inline]
    pub(crate) fn now() -> Option<Self> {
        Task::current().map(|task| Self(current_id(), task.polls()))
    }

    pub(crate) fn of(task: &Task) -> Self {
        Self(task.id(), task.polls())
    }

    /// Has the task polled again, unless it has been.
    pub(crate) fn follow_up(self) {
        if self.is_latest() {
            self.0.wake();
        }
    }

    /// Whether the task has neither ended nor been polled since.
    pub(crate) fn is_latest(self) -> bool {
        Task::find(self.0).is_some_and(|task| task.polls() == self.1 && !task.is_done())
    }
}
