//! The table of tasks, and the queue of those that are ready.
//!
//! After each entry of a phase the ready queue is run, as Node runs microtasks. That *chain* is
//! bounded, and what is still queued at the bound becomes the *leftovers*, which the next pending
//! pass runs. A leftover that is woken again joins the ready queue as well; whichever place comes up
//! first runs it, and the other is skipped.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::mem;
use std::task::{Context, Poll};

use super::blocks::BlockCache;
use super::cell::Ended;
use super::header::{Flag, Flags};
use super::table::Table;
use super::{Role, Task, TaskId, budget};
use crate::state::{LoopState, recount, state};

/// How many polls a chain gets, beyond one for each task that was ready when it began.
const CHAIN_LIMIT: usize = 256;

pub(crate) struct Scheduler {
    pub(super) table: RefCell<Table>,
    ready: RefCell<VecDeque<Task>>,
    leftovers: RefCell<VecDeque<Task>>,
    /// Changes whenever the ready queue is left over, and is never 0. A number that comes round
    /// again does no harm: a task that has it is in one queue or the other.
    generation: Cell<u16>,
    current: Cell<TaskId>,
    /// The flags that call for more than a plain poll. While polls are observed that is any at all, so
    /// observing costs nothing when it is off.
    unusual: Cell<Flags>,
    /// Which of the current task's polls this is.
    pub(super) current_poll: Cell<u32>,
    pub(super) referenced: Cell<usize>,
    pub(super) budget: Cell<i32>,
    pub(super) blocks: BlockCache,
}

impl LoopState {
    /// Runs the tasks that an entry woke, and those that they wake or spawn.
    #[inline]
    pub(crate) fn run_woken(&self) {
        if self.tasks.has_ready() {
            self.tasks.run_chain();
        }
    }
}

impl Scheduler {
    pub(crate) const fn new() -> Self {
        Self {
            table: RefCell::new(Table::new()),
            ready: RefCell::new(VecDeque::new()),
            leftovers: RefCell::new(VecDeque::new()),
            generation: Cell::new(1),
            current: Cell::new(TaskId::NONE),
            unusual: Cell::new(Flags::ENDING),
            current_poll: Cell::new(0),
            referenced: Cell::new(0),
            budget: Cell::new(0),
            blocks: BlockCache::new(),
        }
    }

    pub(crate) fn clear(&self) {
        drop((self.ready.take(), self.leftovers.take()));
        // Teardown gave up on these, so their destructors would only spawn again.
        self.table.take().iter().filter(|task| !task.is_done()).cloned().for_each(mem::forget);
        self.referenced.set(0);
        self.blocks.clear();
    }

    // ---- Becoming ready ----

    /// Gives a new task its slot, and queues its first poll.
    #[inline(always)]
    pub(crate) fn admit(&self, task: Task, role: Role) -> usize {
        let state = state();
        let (serial, referenced) =
            (state.next_serial(), !matches!(role, Role::Drain | Role::Internal));
        task.serial.set(serial);
        task.role.set(role);
        task.set(Flag::Referenced, referenced);
        task.queued_in.set(self.generation.get());
        recount(&self.referenced, false, referenced);
        let slot = self.table.borrow_mut().insert(task.clone());
        task.id.set(TaskId::new(state.id.get().tag(), slot, serial));
        self.enqueue(task);
        slot
    }

    #[inline(always)]
    pub(super) fn wake(&self, id: TaskId) {
        let woken = self.table.borrow().find(id).filter(|task| self.claim_place(task)).cloned();
        if let Some(task) = woken {
            state().counters.count_wake();
            self.enqueue(task);
        }
    }

    /// A wake from another thread, which names only the slot.
    pub(crate) fn wake_slot(&self, slot: usize) {
        let id = self.table.borrow().at(slot).map(|task| task.id());
        self.wake(id.unwrap_or(TaskId::NONE));
    }

    /// Moves a task from the leftovers to the ready queue, if that is where it is.
    pub(crate) fn hurry(&self, id: TaskId) {
        if let Some(task) = self.find(id).filter(|task| task.is_queued()) {
            self.schedule(&task);
        }
    }

    pub(super) fn schedule(&self, task: &Task) {
        if self.claim_place(task) {
            self.enqueue(task.clone());
        }
    }

    /// False if the task is in the ready queue already.
    #[inline]
    fn claim_place(&self, task: &Task) -> bool {
        let generation = self.generation.get();
        task.queued_in.replace(generation) != generation
    }

    #[inline]
    fn enqueue(&self, task: Task) {
        self.ready.borrow_mut().push_back(task);
        state().nudge_host();
    }

    // ---- Running ----

    fn run_chain(&self) {
        let limit = self.ready.borrow().len() + CHAIN_LIMIT;
        for _ in 0..limit {
            let next = self.ready.borrow_mut().pop_front();
            let Some(task) = next else { return };
            if task.queued_in.replace(0) != 0 {
                self.run(&task);
                crate::flush::flush_if_due();
            }
        }
        self.leave_over();
    }

    #[inline]
    fn run(&self, task: &Task) {
        self.current.set(task.id());
        self.budget.set(budget::FULL);
        let polled = if task.has_any(self.unusual.get()) {
            self.step_with_care(task)
        } else {
            self.poll(task)
        };
        if let Poll::Ready(ended) = polled {
            self.finish(task, ended);
        }
        self.current.set(TaskId::NONE);
    }

    #[inline(never)]
    fn step_with_care(&self, task: &Task) -> Poll<Ended> {
        if task.is_done() {
            // It woke itself in its last poll.
            Poll::Pending
        } else if self.unusual.get() == Flags::ALL {
            state().observer.watch_poll(task, || self.poll_or_cancel(task))
        } else {
            self.poll_or_cancel(task)
        }
    }

    fn poll_or_cancel(&self, task: &Task) -> Poll<Ended> {
        if task.is_cancelled() {
            if task.role() != Role::Drain || task.polls() > 0 {
                return Poll::Ready(task.empty());
            }
            self.schedule(task);
        }
        self.poll(task)
    }

    #[inline]
    fn poll(&self, task: &Task) -> Poll<Ended> {
        state().counters.count_poll();
        task.polls.update(|polls| polls.wrapping_add(1));
        self.current_poll.set(task.polls());
        task.poll(&mut Context::from_waker(&task.id().waker()))
    }

    pub(crate) fn set_polls_observed(&self, observed: bool) {
        self.unusual.set(if observed { Flags::ALL } else { Flags::ENDING });
    }

    /// Leaves whatever is ready to the next pending pass.
    pub(crate) fn leave_over(&self) {
        if self.has_ready() {
            move_all(&mut self.ready.borrow_mut(), &mut self.leftovers.borrow_mut());
            self.generation.update(|last| last.checked_add(1).unwrap_or(1));
        }
    }

    pub(crate) fn resume_leftovers(&self) {
        move_all(&mut self.leftovers.borrow_mut(), &mut self.ready.borrow_mut());
    }

    /// Runs `code` so that the closes which it starts count as the task's own.
    pub(super) fn on_behalf_of(&self, task: &Task, code: impl FnOnce()) {
        let caller = self.current.replace(task.id());
        code();
        self.current.set(caller);
    }

    pub(crate) fn set_referenced(&self, task: &Task, referenced: bool) {
        if !task.is_done() {
            recount(&self.referenced, task.is_referenced(), referenced);
        }
        task.set(Flag::Referenced, referenced);
    }

    // ---- Looking ----

    #[inline]
    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.borrow().is_empty()
    }

    #[inline]
    pub(crate) fn has_leftovers(&self) -> bool {
        !self.leftovers.borrow().is_empty()
    }

    #[inline]
    pub(crate) fn is_polling(&self) -> bool {
        self.current.get() != TaskId::NONE
    }

    #[inline]
    pub(crate) fn current_id(&self) -> TaskId {
        self.current.get()
    }

    pub(crate) fn current(&self) -> Option<Task> {
        self.find(self.current.get())
    }

    pub(crate) fn referenced_count(&self) -> usize {
        self.referenced.get()
    }

    /// The task of a `JoinHandle`, which keeps its slot. `look` must call nothing of a user's.
    #[inline]
    pub(super) fn with_task_at<R>(&self, slot: usize, look: impl FnOnce(&Task) -> R) -> R {
        look(self.table.borrow().at(slot).expect("a JoinHandle keeps its slot"))
    }

    pub(crate) fn at(&self, slot: usize) -> Task {
        self.with_task_at(slot, Task::clone)
    }

    pub(crate) fn find(&self, id: TaskId) -> Option<Task> {
        self.table.borrow().find(id).cloned()
    }

    /// The task with this serial number, for a caller that does not keep its slot.
    pub(super) fn find_exactly(&self, slot: usize, serial: u64) -> Option<Task> {
        self.table.borrow().at(slot).filter(|task| task.serial() == serial).cloned()
    }

    #[inline]
    pub(crate) fn prefetch(&self, id: TaskId) {
        std::hint::black_box(
            self.table.borrow().at(id.slot()).map(|task| (task.id(), task.is_done())),
        );
    }

    pub(crate) fn has_ended(&self, id: TaskId) -> bool {
        id != TaskId::NONE && self.find(id).is_none_or(|task| task.is_done())
    }

    /// Every task, oldest first.
    pub(crate) fn all(&self) -> Vec<Task> {
        let mut tasks: Vec<_> = self.table.borrow().iter().cloned().collect();
        tasks.sort_by_key(|task| task.serial());
        tasks
    }
}

fn move_all(from: &mut VecDeque<Task>, to: &mut VecDeque<Task>) {
    if to.is_empty() {
        mem::swap(from, to);
    } else {
        to.append(from);
    }
}
