//! What each task is waiting for, found by asking everything of ours that can be waited for.

use std::collections::BTreeMap;

use crate::driver::timers;
use crate::handle::table;
use crate::request;
use crate::task::{self, Role, TaskId};
use crate::waiters::{Waiter, Waiters};

/// A few words for each wait, by the task that makes it.
pub(super) fn all() -> BTreeMap<TaskId, Vec<String>> {
    let mut waits = BTreeMap::<_, Vec<_>>::new();
    let mut add = |task, what| waits.entry(task).or_default().push(what);

    for link in table::all() {
        let mut of_handle = |what: &str, waiters: &Waiters| {
            for task in waiters.tasks() {
                let id =
                    if link.is_listed() { format!(" {}", link.id()) } else { Default::default() };
                add(task, format!("{what} {}{id}", link.name()));
            }
        };
        link.waiters(&mut of_handle);
        link.kind().inspect(|kind| kind.waiters(&mut of_handle));
    }
    for task in task::all().iter().filter(|task| !task.is_done()) {
        let kind = if task.role() == Role::Blocking { "spawn_blocking" } else { "task" };
        task.joining_task()
            .inspect(|joiner| add(*joiner, format!("the end of {kind} {}", task.handle_id())));
    }
    let mut of_request = |waiter: &Waiter, what| add(waiter.task(), what);
    request::waiters(&mut of_request);
    timers().waiters(&mut of_request);
    waits
}
