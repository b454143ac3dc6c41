//! Lists of the handles, tasks and requests that a loop has.

use std::fmt;
use std::sync::Arc;

use crate::driver::timers;
use crate::handle::{Life, Link, table};
use crate::id::{HandleId, Site, expect_loop};
use crate::request::{self, RequestInfo};
use crate::task::{self, Role, Task};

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
    /// What it is waiting for, as far as that is something of the loop's. Only [`tasks`] fills it in.
    pub waits_for: Vec<String>,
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
    expect_loop();
    table::all().iter().filter_map(HandleInfo::of).collect()
}

/// The program's unfinished tasks, oldest first. The future of a `block_on` is one.
#[track_caller]
pub fn tasks() -> Vec<TaskInfo> {
    expect_loop();
    let tasks = task::all();
    let listed = tasks.iter().filter(|task| task.role().is_users() && !task.is_done());
    #[cfg(feature = "sim")]
    let listed = listed.filter(|task| !task.has_crashed());
    let mut waits = super::waits::all();
    let info = |task: &Task| TaskInfo {
        waits_for: waits.remove(&task.id()).unwrap_or_default(),
        ..TaskInfo::of(task)
    };
    listed.map(info).collect()
}

/// The sleeps that are waiting and the jobs that are on the thread pool, oldest first.
#[track_caller]
pub fn requests() -> Vec<RequestInfo> {
    expect_loop();
    let jobs =
        task::all().into_iter().filter(|task| task.role() == Role::Blocking && !task.is_done());
    let jobs = jobs.map(|job| RequestInfo {
        id: job.serial,
        kind: "spawn_blocking",
        keeps_loop_alive: job.is_referenced(),
        site: job.site,
        details: "on the thread pool".to_owned(),
    });
    let mut requests: Vec<_> = jobs.chain(request::list()).chain(timers().requests()).collect();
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

impl HandleInfo {
    pub(super) fn of(link: &Link) -> Option<Self> {
        let state = match link.life() {
            _ if !link.is_listed() => return None,
            #[cfg(feature = "sim")]
            _ if link.boot().has_crashed() => return None,
            Life::Open if link.is_active() => HandleState::Active,
            Life::Open => HandleState::Stopped,
            Life::Draining => HandleState::Draining,
            Life::Queued => HandleState::Closing,
            Life::Closed => return None,
        };
        Some(Self {
            id: link.id(),
            kind: link.name(),
            state,
            referenced: link.is_referenced(),
            keeps_loop_alive: link.keeps_loop_alive() || state == HandleState::Closing,
            site: link.site(),
            details: link.kind()?.details(),
        })
    }
}

impl TaskInfo {
    pub(super) fn of(task: &Task) -> Self {
        let state = if task::current_id() == task.id() {
            TaskState::Running
        } else if task.is_cancelled() {
            TaskState::Cancelled
        } else if task.is_queued() {
            TaskState::Ready
        } else {
            TaskState::Waiting
        };
        Self {
            id: task.handle_id(),
            name: task.name(),
            state,
            referenced: task.is_referenced(),
            site: task.site,
            polls: task.polls(),
            waits_for: Vec::new(),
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
