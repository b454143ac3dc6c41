//! Tasks: their memory, their wakers, the queue that runs them, and the handles that join them.

mod abort;
mod blocks;
pub(crate) mod budget;
mod cell;
mod ending;
mod error;
mod group;
mod header;
mod join;
mod mark;
mod scheduler;
mod spawn;
mod stopping;
mod table;
mod waker;

pub use abort::AbortHandle;
pub(crate) use cell::Task;
pub use error::JoinError;
pub use group::TaskGroup;
pub(crate) use header::Role;
pub use join::JoinHandle;
pub use mark::PollMark;
pub(crate) use scheduler::Scheduler;
pub(crate) use spawn::after;
pub use spawn::{Spawner, spawn, spawn_internal, spawn_named};
pub use stopping::{StopTrigger, Stopping};
pub(crate) use waker::TaskId;
