//! Tasks that close together.

use std::panic::Location;
use std::rc::Rc;

use crate::handle::{Cause, Drain, Handle, JoinHandle, Kind, Link};
use crate::stopping::{StopTrigger, Stopping};
use crate::waiters::Waiters;

/// Tasks that close together.
///
/// [`close`](Self::close) asks them to stop and waits for them. Dropping the group cancels them. A
/// task leaves the group when it has ended and the closes that it started have finished, so a group
/// can live for ever without growing. [`unref`](Self::unref) applies to every task, present and
/// future.
pub struct TaskGroup {
    handle: Handle<Group>,
}

struct Group {
    link: Link,
    trigger: StopTrigger,
}

impl TaskGroup {
    /// An empty group.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn new() -> Self {
        let handle = Handle::open("TaskGroup", Location::caller(), |link| {
            link.follow_tasks();
            let trigger = StopTrigger::default();
            Group { link, trigger }
        });
        Self { handle }
    }

    /// Spawns a task in the group. Its handle can be dropped, or awaited for the output.
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, future: F) -> JoinHandle<F::Output> {
        self.handle.local().link.spawn(Location::caller(), future)
    }

    /// A future that is ready once the group has started to close.
    #[track_caller]
    pub fn stopping(&self) -> Stopping {
        self.handle.local().trigger.stopping()
    }

    /// How many tasks are running, or still closing what they dropped.
    #[track_caller]
    pub fn len(&self) -> usize {
        self.handle.local().link.task_count()
    }

    /// Whether [`len`](Self::len) is 0.
    #[track_caller]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

crate::handle_methods! {
    /// Fires [`stopping`](Self::stopping), then waits for every task and for the closes that they
    /// started. A task that awaits the close of its own group is not waited for.
    impl TaskGroup => handle
}

impl Default for TaskGroup {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Kind for Group {
    fn close(self: Rc<Self>, cause: Cause) -> Drain {
        self.trigger.fire();
        if cause == Cause::Dropped {
            self.link.cancel_tasks();
        }
        Drain::DONE
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        self.trigger.waiters(each);
    }

    fn details(&self) -> String {
        format!("tasks: {}", self.link.task_count())
    }
}
