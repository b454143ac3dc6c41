//! The handle to a task.
//!
//! # Invariants
//!
//! - A `JoinHandle<T>` is made only by [`JoinHandle::spawn`], from a future whose output is `T`.
//! - That task keeps its slot until the handle is dropped, and loop numbers are never reused. So
//!   whenever the key resolves, it resolves to that task, on the thread that spawned it.
//! - The output is read only there, so the handle is as `Send` and `Sync` as a `T`.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use super::{AbortHandle, JoinError, Role, Task};
use crate::handle::{Cause, Close, Closed, Closing, HandleId, Scope};
use crate::key::{Key, Unreachable};
use crate::raw::Site;
use crate::state::{current_loop, state};

/// A task. Await it for its output; dropping it detaches the task, which runs on.
///
/// # Cancelling
///
/// Awaiting `&mut handle` can be given up and tried again, and the output is not lost.
pub struct JoinHandle<T> {
    key: Key,
    output: PhantomData<T>,
}

impl<T> JoinHandle<T> {
    #[inline]
    #[track_caller]
    pub(crate) fn spawn<F: Future<Output = T> + 'static>(
        role: Role,
        site: Site,
        future: F,
    ) -> Self {
        let state = current_loop();
        let home = state.id.get();
        let slot = state.tasks.admit(Task::new(future, site), role);
        Self { key: Key::on(home, slot), output: PhantomData }
    }

    /// Cancels the task: its future is dropped in place of its next poll. This works from any
    /// thread. A task that has ended keeps its output, and a blocking job that has started runs on.
    pub fn abort(&self) {
        self.key.on_loop(|slot| state().tasks.abort(&state().tasks.at(slot)));
    }

    /// A way to cancel the task that can be kept apart from this handle.
    #[track_caller]
    pub fn abort_handle(&self) -> AbortHandle {
        AbortHandle::new(self.key, self.local_task().serial())
    }

    /// Whether the task has returned, panicked or been cancelled.
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        self.local_task().is_done()
    }

    /// Cancels the task, and waits for it and for the closes that it started by dropping handles.
    ///
    /// The output is dropped. The result is an error if the task panicked. A blocking job that has
    /// started cannot be cancelled, so it is waited for.
    ///
    /// # Cancelling
    ///
    /// The close starts with the call. Dropping the future only gives up the result.
    pub fn close(self) -> Closing {
        let task = match self.task() {
            Ok(task) => task,
            Err(unreachable) => {
                self.abort();
                return Closing::failed(unreachable);
            }
        };
        mem::forget(self);
        let tasks = &state().tasks;
        let scope = Scope::of(&task);
        let close = scope.watcher(&task);
        tasks.abort(&task);
        tasks.on_behalf_of(&task, || tasks.detach(&task));
        close.wait_for(&scope);
        let closing = close.closing();
        close.begin_close(Cause::Closed);
        closing
    }

    /// Resolves, in the closing phase, once the task has ended and the closes that it started have
    /// finished.
    #[track_caller]
    pub fn closed(&self) -> Closed {
        match self.task() {
            Ok(task) => {
                let scope = Scope::of(&task);
                let close = scope.watcher(&task);
                let closed = close.closed();
                close.wait_for(&scope);
                close.advance();
                closed
            }
            Err(unreachable) => Closed::failed(unreachable),
        }
    }

    /// The id that listings and traces show.
    #[track_caller]
    pub fn handle_id(&self) -> HandleId {
        HandleId::new(self.key, self.local_task().serial())
    }

    /// Makes the task background work, which does not keep the loop alive. Nor do its sleeps.
    #[track_caller]
    pub fn unref(&self) {
        self.set_ref(false);
    }

    /// Sets whether the task keeps the loop alive. This is a flag, not a count.
    #[track_caller]
    pub fn set_ref(&self, referenced: bool) {
        state().tasks.set_referenced(&self.local_task(), referenced);
    }

    /// Whether the task has yet to finish.
    #[track_caller]
    pub fn is_active(&self) -> bool {
        !self.is_finished()
    }

    #[inline]
    pub(crate) fn task(&self) -> Result<Task, Unreachable> {
        Ok(state().tasks.at(self.key.slot()?))
    }

    #[track_caller]
    pub(crate) fn local_task(&self) -> Task {
        match self.task() {
            Ok(task) => task,
            Err(unreachable) => unreachable.panic(),
        }
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    #[allow(unsafe_code)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let (tasks, slot) = (&state().tasks, self.key.slot().map_err(JoinError::unreachable)?);
        // SAFETY: by the invariants above, this task's output is a `T`.
        let take = |task: &Task| task.is_done().then(|| unsafe { task.take_output::<T>() });
        match tasks.with_task_at(slot, take) {
            Some(Some(output)) => Poll::Ready(Ok(output)),
            Some(None) => Poll::Ready(Err(JoinError::ended(tasks.at(slot).take_panic()))),
            None => {
                let joiner = cx.waker().clone();
                drop(tasks.with_task_at(slot, |task| task.joiner.replace(Some(joiner))));
                Poll::Pending
            }
        }
    }
}

impl<T> Drop for JoinHandle<T> {
    #[inline]
    fn drop(&mut self) {
        self.key.on_loop(|slot| state().tasks.detach_at(slot));
    }
}

impl<T> Close for JoinHandle<T> {
    fn close(self) -> Closing {
        Self::close(self)
    }
}

impl<T> Unpin for JoinHandle<T> {}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").field("key", &self.key).finish()
    }
}
