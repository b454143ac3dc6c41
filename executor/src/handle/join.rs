//! The handle to a task.

use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::scope::Scope;
use super::{Cause, Close, Closed, Closing, Drain, Kind, Life, Link, Patience, internal, table};
use crate::id::{HandleId, Site};
use crate::task::{AbortHandle, Join, JoinError, Role, Task};

/// A task. Await it for its output; dropping it detaches the task, which runs on.
///
/// # Cancelling
///
/// Awaiting `&mut handle` can be given up and tried again, and the output is not lost.
pub struct JoinHandle<T>(Join<T>);

impl<T> JoinHandle<T> {
    #[inline]
    #[track_caller]
    pub(crate) fn spawn<F: Future<Output = T> + 'static>(
        role: Role,
        site: Site,
        future: F,
    ) -> Self {
        Self(Join::spawn(role, site, future))
    }

    /// Cancels the task: its future is dropped in place of its next poll. This works from any
    /// thread. A task that has ended keeps its output, and a blocking job that has started runs on.
    pub fn abort(&self) {
        self.0.abort();
    }

    /// A way to cancel the task that can be kept apart from this handle.
    #[track_caller]
    pub fn abort_handle(&self) -> AbortHandle {
        AbortHandle(self.handle_id())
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
        self.abort();
        let task = match self.0.task() {
            Ok(task) => task,
            Err(unreachable) => return Closing::failed(unreachable),
        };
        let close = close_of(&task);
        // The closes that the output's destructor starts are the task's own.
        task.on_behalf(|| drop(self));
        close.add_member(&Scope::of(&task));
        let closing = close.closing();
        close.begin_close(Cause::Closed);
        closing
    }

    /// Resolves, in the closing phase, once the task has ended and the closes that it started have
    /// finished.
    #[track_caller]
    pub fn closed(&self) -> Closed {
        self.0.task().map_or_else(Closed::failed, |task| {
            let close = close_of(&task);
            let closed = close.closed();
            close.add_member(&Scope::of(&task));
            close.advance();
            closed
        })
    }

    /// The id that listings and traces show.
    #[track_caller]
    pub fn handle_id(&self) -> HandleId {
        self.local_task().handle_id()
    }

    /// [`handle_id`](Self::handle_id), by tokio's name for it.
    #[track_caller]
    pub fn id(&self) -> HandleId {
        self.handle_id()
    }

    /// Makes the task background work, which does not keep the loop alive. Nor do its sleeps.
    #[track_caller]
    pub fn unref(&self) {
        self.set_ref(false);
    }

    /// Sets whether the task keeps the loop alive. This is a flag, not a count.
    #[track_caller]
    pub fn set_ref(&self, referenced: bool) {
        self.local_task().set_referenced(referenced);
    }

    /// Whether the task has yet to finish.
    #[track_caller]
    pub fn is_active(&self) -> bool {
        !self.is_finished()
    }

    #[track_caller]
    pub(crate) fn local_task(&self) -> Task {
        match self.0.task() {
            Ok(task) => task,
            Err(unreachable) => unreachable.panic(),
        }
    }
}

impl<T> Future for JoinHandle<T> {
    type Output = Result<T, JoinError>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().0.poll(cx)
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
        f.debug_struct("JoinHandle").field("key", &self.0.key()).finish()
    }
}

/// The handle that stands for a task's own close.
fn close_of(task: &Task) -> Link {
    let scope = Scope::of(task);
    let existing = scope.parent_close.borrow().clone().filter(|link| link.life() < Life::Queued);
    let link =
        existing.unwrap_or_else(|| internal(|| table::open("task", task.site, |_| TaskClose)));
    scope.parent_close.replace(Some(link.clone()));
    link
}

struct TaskClose;

impl Kind for TaskClose {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        Drain::DONE
    }

    fn patience(&self) -> Patience {
        Patience::Unlimited
    }
}
