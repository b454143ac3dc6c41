//! The ways to a task from outside it.
//!
//! # Invariants
//!
//! - A `Join<T>` is made only by [`Join::spawn`], from a future whose output is `T`.
//! - That task keeps its slot until the `Join` is dropped, and loop numbers are never reused. So
//!   whenever the key resolves, it resolves to that task, on the thread that spawned it.
//! - The output is read only there, so a `Join` is as `Send` and `Sync` as a `T`.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};

use super::header::NO_JOINER;
use super::{JoinError, Role, Task, TaskId};
use crate::id::{HandleId, Key, Site, Unreachable, expect_loop};
use crate::mailbox::{LoopId, Message};

/// Set in a `Join`'s key once another thread has sent an abort, which names only the slot.
const ABORT_IS_IN_THE_MAIL: u64 = 1 << 63;

loop_local! {
    /// Keeps those slots from their next owners until the aborts have arrived.
    static RESERVED: RefCell<VecDeque<Task>> = RefCell::new(VecDeque::new());
}

pub(super) fn clear() {
    drop(RESERVED.take());
}

/// The right to a task's output, in one word. Dropping it detaches the task.
pub(crate) struct Join<T>(AtomicU64, PhantomData<T>);

impl<T> Join<T> {
    #[inline]
    #[track_caller]
    pub(crate) fn spawn(role: Role, site: Site, future: impl Future<Output = T> + 'static) -> Self {
        expect_loop();
        let task = Task::new(future, site);
        let key = Key::new(task.slot as usize);
        task.start(role);
        Self(AtomicU64::new(key.0), PhantomData)
    }

    #[inline]
    pub(crate) fn key(&self) -> Key {
        Key(self.0.load(Relaxed) & !ABORT_IS_IN_THE_MAIL)
    }

    #[inline]
    pub(crate) fn task(&self) -> Result<Task, Unreachable> {
        self.key().slot().map(task_at)
    }

    pub(crate) fn abort(&self) {
        if !self.key().is_local() {
            self.0.fetch_or(ABORT_IS_IN_THE_MAIL, Relaxed);
        }
        self.key().on_loop(|slot| task_at(slot).abort());
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<T, JoinError>> {
        // SAFETY: by the invariants, it is in the table for as long as `self` exists.
        let task =
            unsafe { Task::borrow_from_table(self.key().slot().map_err(JoinError::unreachable)?) };
        if task.is_done() {
            // SAFETY: by the invariants above, this task's output is a `T`.
            let output = unsafe { task.take_output() };
            return Poll::Ready(output.ok_or_else(|| JoinError::ended(&task)));
        }
        set_joiner(&task, cx.waker());
        Poll::Pending
    }
}

fn set_joiner(task: &Task, waker: &Waker) {
    let joiner = TaskId::of(waker).filter(|id| id.loop_tag() == LoopId::current().tag());
    task.joiner.set(joiner.map_or(NO_JOINER, |id| id.slot() as u32));
    if joiner.is_none() || task.has_extras() {
        drop(task.extras().joiner.replace(joiner.is_none().then(|| waker.clone())));
        task.extras().joining_task.set(joiner.is_none().then(super::current_id));
    }
}

impl Task {
    /// The task that last waited for this one's end.
    pub(crate) fn joining_task(&self) -> Option<TaskId> {
        let direct = Self::in_table_at(self.joiner.get() as usize, |_| true).map(|task| task.id());
        direct.or_else(|| self.extras.get()?.joining_task.get()).filter(|_| self.is_joinable())
    }
}

#[inline]
fn task_at(slot: usize) -> Task {
    Task::in_table_at(slot, |_| true).expect("a task keeps its slot for its handle")
}

impl<T> Drop for Join<T> {
    #[inline]
    fn drop(&mut self) {
        // `ABORT_IS_IN_THE_MAIL` makes `is_local` false, which skips the fast path.
        let key = Key(*self.0.get_mut());
        // SAFETY: by the invariants, it has been in the table until now.
        let free_if_spent =
            || unsafe { Task::borrow_from_table(key.slot_anywhere()).free_if_spent() };
        if !(key.is_local() && free_if_spent()) {
            detach(self.key(), key != self.key());
        }
    }
}

fn detach(key: Key, abort_is_in_the_mail: bool) {
    if abort_is_in_the_mail && key.is_local() {
        reserve(key);
    }
    key.on_loop(|slot| task_at(slot).detach());
}

#[cold]
fn reserve(key: Key) {
    RESERVED.with_borrow_mut(|reserved| reserved.push_back(task_at(key.slot_anywhere())));
    let release = || drop(RESERVED.with_borrow_mut(|reserved| reserved.pop_front()));
    key.post(Message::Call(Box::new(release)));
}

/// Cancels a task, from any thread. Dropping it does nothing.
#[derive(Clone, Debug)]
pub struct AbortHandle(pub(crate) HandleId);

impl AbortHandle {
    /// `JoinHandle::abort`. Once the task has ended, this does nothing.
    pub fn abort(&self) {
        let id = self.0;
        id.key.on_loop(move |_| _ = Task::find_exactly(id).inspect(Task::abort));
    }

    /// The task's id.
    pub fn id(&self) -> HandleId {
        self.0
    }

    /// Whether the task has returned, panicked or been cancelled.
    ///
    /// # Panics
    ///
    /// On another thread than the loop's.
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        if let Err(elsewhere @ Unreachable::OtherThread) = self.0.key.slot() {
            elsewhere.panic();
        }
        Task::find_exactly(self.0).is_none_or(|task| task.is_done())
    }
}
