//! Lists of the handles, tasks and requests that a loop has.

use std::fmt;
use std::sync::Arc;

use crate::handle::{HandleId, Link};
use crate::key::Key;
use crate::raw::Site;
use crate::state::{LoopState, current_loop, state};
use crate::task::{Role, Task};

/// A handle whose close has not finished.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HandleInfo {
    /// What the handle's `handle_id()` gives.
    pub id: HandleId,
    /// The name of its type.
    pub kind: &'static str,
    /// Where it is in its life.
    pub state: HandleState,
    /// False after `unref()`.
    pub referenced: bool,
    /// Whether the loop would go on running for this alone.
    pub keeps_loop_alive: bool,
    /// The file and line that created it.
    pub site: Site,
    /// Its addresses, path, queued bytes and the like.
    pub details: String,
}

/// Where a handle is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandleState {
    /// Open, and waiting for something to happen.
    Active,
    /// Open, and not waiting for anything.
    Stopped,
    /// Its close has started, and it is finishing what it had accepted.
    Draining,
    /// On the closing queue.
    Closing,
}

/// A task that has not finished.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskInfo {
    /// What its `JoinHandle`'s `handle_id()` gives.
    pub id: HandleId,
    /// What [`spawn_named`](crate::spawn_named) was given.
    pub name: Option<Arc<str>>,
    /// What it is doing.
    pub state: TaskState,
    /// Whether it keeps the loop alive. False after `unref()`.
    pub referenced: bool,
    /// The file and line that spawned it.
    pub site: Site,
    /// How often it has been polled. This wraps.
    pub polls: u32,
}

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// It is the one that asked.
    Running,
    /// It has been woken.
    Ready,
    /// It is waiting to be woken.
    Waiting,
    /// It has been cancelled, and is about to be dropped.
    Cancelled,
}

/// A sleep, a job on the thread pool, or some other operation that has not finished.
#[derive(Clone, Debug)]
pub struct RequestInfo {
    /// Its number in the one sequence that tasks and handles are numbered from too.
    pub id: u64,
    /// What it is.
    pub kind: &'static str,
    /// Whether the loop would go on running for this alone. A task's sleep leaves that to the task.
    pub keeps_loop_alive: bool,
    /// The file and line that started it.
    pub site: Site,
    /// When it is due, or where it is running.
    pub details: String,
}

/// All three lists at one moment. `Display` lays them out as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// See [`handles`].
    pub handles: Vec<HandleInfo>,
    /// See [`tasks`].
    pub tasks: Vec<TaskInfo>,
    /// See [`requests`].
    pub requests: Vec<RequestInfo>,
}

/// The handles whose close has not finished, oldest first: `uv_walk`. Those that are only parts of
/// another are left out.
///
/// # Panics
///
/// Like the other listings, if this thread has no loop.
#[track_caller]
pub fn handles() -> Vec<HandleInfo> {
    current_loop().handles.links().iter().filter_map(Link::info).collect()
}

/// The program's unfinished tasks, oldest first. The future of a `block_on` is one.
#[track_caller]
pub fn tasks() -> Vec<TaskInfo> {
    let tasks = current_loop().tasks.all();
    let listed = tasks.iter().filter(|task| task.role().is_users() && !task.is_done());
    listed.map(TaskInfo::of).collect()
}

/// The sleeps that are waiting and the jobs that are on the thread pool, oldest first.
#[track_caller]
pub fn requests() -> Vec<RequestInfo> {
    let state = current_loop();
    let mut requests = state.requests.list();
    // This leaves out just the blocking jobs, whose tasks know whether they are referenced.
    requests.retain(|request| request.keeps_loop_alive);
    requests.extend(state.blocking_jobs().iter().map(|job| RequestInfo {
        id: job.serial(),
        kind: "spawn_blocking",
        keeps_loop_alive: job.is_referenced(),
        site: job.site(),
        details: "on the thread pool".to_owned(),
    }));
    requests.extend(state.timers().requests());
    requests.sort_by_key(|request| request.id);
    requests
}

/// The handles, tasks and requests.
#[track_caller]
pub fn snapshot() -> Snapshot {
    Snapshot { handles: handles(), tasks: tasks(), requests: requests() }
}

/// Prints the [`snapshot`] to stderr, as a table that says what keeps the loop alive.
#[track_caller]
pub fn print() {
    eprintln!("{}", snapshot());
}

impl LoopState {
    /// The tasks that stand for unfinished `spawn_blocking` jobs, oldest first.
    pub(crate) fn blocking_jobs(&self) -> Vec<Task> {
        let mut tasks = self.tasks.all();
        tasks.retain(|task| task.role() == Role::Blocking && !task.is_done());
        tasks
    }
}

impl TaskInfo {
    pub(super) fn of(task: &Task) -> Self {
        let state = if state().tasks.current_id() == task.id() {
            TaskState::Running
        } else if task.is_cancelled() {
            TaskState::Cancelled
        } else if task.is_queued() {
            TaskState::Ready
        } else {
            TaskState::Waiting
        };
        Self {
            id: HandleId::new(Key::of_this_loop(), task.serial()),
            name: task.name(),
            state,
            referenced: task.is_referenced(),
            site: task.site(),
            polls: task.polls(),
        }
    }
}

impl fmt::Display for HandleState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["active", "stopped", "draining", "closing"][*self as usize])
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["running", "ready", "waiting", "cancelled"][*self as usize])
    }
}
