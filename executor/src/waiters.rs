//! The wakers that wait for one event.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::task::Waker;

use crate::error::contain;
use crate::id::{is_simulated, next_serial};
use crate::phase::{self, Phase};
use crate::task::{self, Task, TaskId};

/// Fewer waiters than this are not worth a sweep.
const FIRST_SWEEP: usize = 32;

/// A stored waker, and the task that was being polled when it was stored.
#[derive(Clone, Debug)]
pub struct Waiter {
    /// `None` if it is that task's own, as it nearly always is.
    waker: Option<Waker>,
    task: TaskId,
}

impl Waiter {
    /// Stores `waker`.
    #[inline]
    pub fn new(waker: &Waker) -> Self {
        let task = task::current_id();
        Self { waker: (TaskId::of(waker) != Some(task)).then(|| waker.clone()), task }
    }

    /// Wakes it.
    #[inline(always)]
    pub fn wake(self) {
        match self.waker {
            None => self.task.wake(),
            Some(waker) => wake_through(waker, self.task),
        }
    }

    /// As an entry of a phase.
    #[inline]
    pub(crate) fn wake_and_run(self) {
        self.wake();
        task::run_woken();
    }

    #[inline]
    fn will_wake(&self, other: &Waker) -> bool {
        self.waker.as_ref().map_or(TaskId::of(other) == Some(self.task), |it| it.will_wake(other))
    }

    fn has_ended(&self) -> bool {
        self.task != TaskId::NONE && Task::find(self.task).is_none_or(|task| task.is_done())
    }

    #[inline]
    pub(crate) fn task(&self) -> TaskId {
        self.task
    }
}

fn wake_through(waker: Waker, task: TaskId) {
    // A panic would lose the rest of the phase's batch.
    contain(|| waker.wake());
    // A combinator swallows the wake if it has woken its task already. That task may have been
    // carried over, and must still run in this phase.
    Task::find(task).filter(|task| task.is_queued()).inspect(Task::schedule);
}

/// A future's wait for a phase's next pass, so that polling it twice queues its waker only once.
#[derive(Debug, Default)]
pub(crate) struct PassWait(Option<(u64, Waiter)>);

impl PassWait {
    /// True if this wait is new, in which case the caller must queue the waker.
    #[inline]
    pub(crate) fn begin(&mut self, phase: Phase, waker: &Waker) -> bool {
        let now = phase::passes(phase);
        let is_new =
            !matches!(&self.0, Some((since, held)) if *since == now && held.will_wake(waker));
        if is_new {
            self.0 = Some((now, Waiter::new(waker)));
        }
        is_new
    }

    /// Whether a pass has begun since the wait did.
    #[inline]
    pub(crate) fn is_over(&self, phase: Phase) -> bool {
        matches!(self.0, Some((since, _)) if phase::passes(phase) != since)
    }

    /// True if it was waiting.
    pub(crate) fn end(&mut self) -> bool {
        self.0.take().is_some()
    }
}

/// The wakers that wait for one event. The first needs no allocation.
///
/// A future with a destructor should [`insert`](Self::insert) under a key and
/// [`remove`](Self::remove) it again. A `poll_*` method, which never learns that its caller gave
/// up, should [`park`](Self::park).
#[derive(Default)]
pub struct Waiters {
    first: Cell<Option<(u64, Waiter)>>,
    rest: OnceCell<Box<Rest>>,
    /// If the only waiter is a task's own and has parked, which of that task's polls did so.
    parked_in: Cell<Option<u32>>,
}

#[derive(Default)]
struct Rest {
    /// Each with the turn in which a sweep woke it, if it has not parked again since.
    waiters: RefCell<BTreeMap<u64, (Waiter, Option<u64>)>>,
    next_sweep: Cell<usize>,
}

impl Waiters {
    /// An empty set.
    pub const fn new() -> Self {
        Self { first: Cell::new(None), rest: OnceCell::new(), parked_in: Cell::new(None) }
    }

    /// Stores `waiter` in place of the last one with this key, which it returns.
    #[inline]
    pub fn insert(&self, key: u64, waiter: Waiter) -> Option<Waiter> {
        let displaced = match self.first.take() {
            Some((held, displaced)) if held == key => Some(displaced),
            None if self.rest().is_none() => None,
            first => {
                self.first.set(first);
                let rest = self.rest.get_or_init(Box::default);
                let displaced = rest.waiters.borrow_mut().insert(key, (waiter, None));
                return displaced.map(|(displaced, _)| displaced);
            }
        };
        self.first.set(Some((key, waiter)));
        displaced
    }

    /// Takes out the waiter with this key.
    pub fn remove(&self, key: u64) -> Option<Waiter> {
        match self.first.take() {
            Some((held, waiter)) if held == key => Some(waiter),
            first => {
                self.first.set(first);
                self.rest()?.waiters.borrow_mut().remove(&key).map(|(waiter, _)| waiter)
            }
        }
    }

    /// Stores `waker` unless it is here already.
    #[inline]
    pub fn park(&self, waker: &Waker) {
        let key = match TaskId::of(waker) {
            Some(task) => task.bits(),
            // The order of addresses would differ from run to run.
            None if is_simulated() => self.key_of(waker).unwrap_or_else(next_serial),
            None => (waker.data().addr() ^ std::ptr::from_ref(waker.vtable()).addr() << 20) as u64,
        };
        let waiter = Waiter::new(waker);
        self.parked_in
            .set(Task::current().filter(|_| waiter.waker.is_none()).map(|task| task.polls()));
        match self.insert(key, waiter) {
            // Two wakers with one key: the loser must poll again to keep its place.
            Some(displaced) if !displaced.will_wake(waker) => displaced.wake(),
            Some(_) => {}
            None => self.rest().into_iter().for_each(Rest::sweep_if_grown),
        }
    }

    fn key_of(&self, waker: &Waker) -> Option<u64> {
        self.find_all(|key, waiter| waiter.will_wake(waker).then_some(key)).pop()
    }

    /// The tasks that wait, as far as can be told. One that has been polled since it parked has given up.
    pub(crate) fn tasks(&self) -> Vec<TaskId> {
        let parked_in = self.parked_in.get().filter(|_| self.rest().is_none());
        let still_waits =
            |task: &Task| !task.is_done() && parked_in.is_none_or(|poll| poll == task.polls());
        self.find_all(|_, waiter| Task::find(waiter.task).filter(still_waits).map(|_| waiter.task))
    }

    /// Whether any waiter may still want waking. [`is_empty`](Self::is_empty) counts ended tasks too.
    pub fn is_awaited(&self) -> bool {
        !self.find_all(|_, waiter| (!waiter.has_ended()).then_some(())).is_empty()
    }

    fn find_all<T>(&self, pick: impl Fn(u64, &Waiter) -> Option<T>) -> Vec<T> {
        let first = self.first.take();
        let mut found = Vec::from_iter(first.as_ref().and_then(|(key, waiter)| pick(*key, waiter)));
        self.first.set(first);
        if let Some(rest) = self.rest() {
            found.extend(rest.waiters.borrow().iter().filter_map(|(key, it)| pick(*key, &it.0)));
        }
        found
    }

    /// The others, if there are any.
    #[inline]
    fn rest(&self) -> Option<&Rest> {
        self.rest.get().map(Box::as_ref).filter(|rest| !rest.waiters.borrow().is_empty())
    }

    /// Wakes every waiter. True if there was any.
    #[inline]
    pub fn wake_all(&self) -> bool {
        let mut any = false;
        self.drain(|waiter| {
            any = true;
            waiter.wake();
        });
        any
    }

    /// Hands over the waiters that are here now: the first to come, then the rest in order of key.
    #[inline]
    pub(crate) fn drain(&self, mut each: impl FnMut(Waiter)) {
        let first = self.first.take();
        let rest = self.rest().map(|rest| {
            rest.next_sweep.set(0);
            rest.waiters.take()
        });
        if let Some((_, waiter)) = first {
            each(waiter);
        }
        if let Some(rest) = rest {
            rest.into_values().for_each(|(waiter, _)| each(waiter));
        }
    }

    /// Whether nothing waits.
    #[inline]
    pub fn is_empty(&self) -> bool {
        let first = self.first.take();
        let empty = first.is_none() && self.rest().is_none();
        self.first.set(first);
        empty
    }
}

impl Rest {
    /// Lets go of abandoned wakers, each time that the set has grown by half.
    fn sweep_if_grown(&self) {
        if self.waiters.borrow().len() >= FIRST_SWEEP.max(self.next_sweep.get()) {
            self.sweep();
        }
    }

    /// A task's waker is abandoned once the task has ended. Nothing says when a combinator's is, so
    /// it is woken, and counts as abandoned if it does not park again. Those that go are woken too,
    /// so a wrong guess costs only a poll.
    #[cold]
    fn sweep(&self) {
        let turn = phase::turn();
        let (abandoned, mut kept): (BTreeMap<_, _>, _) =
            self.waiters.take().into_iter().partition(|(_, (waiter, asked_in))| {
                waiter.has_ended() || asked_in.is_some_and(|it| turn > it + 1)
            });
        let mut to_wake: Vec<_> = abandoned.into_values().map(|(waiter, _)| waiter).collect();
        for (waiter, asked_in) in kept.values_mut() {
            if asked_in.is_none()
                && waiter.waker.as_ref().is_some_and(|it| TaskId::of(it).is_none())
            {
                *asked_in = Some(turn);
                to_wake.push(waiter.clone());
            }
        }
        self.next_sweep.set(kept.len() + kept.len() / 2);
        self.waiters.borrow_mut().append(&mut kept);
        to_wake.into_iter().for_each(Waiter::wake);
    }
}

impl fmt::Debug for Waiters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiters").finish_non_exhaustive()
    }
}
