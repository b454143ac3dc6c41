//! Tasks: their memory, their wakers, the queue that runs them, and the way to their output.

mod arena;
#[cfg(feature = "sim")]
pub(crate) mod boot;
mod cell;
mod error;
mod header;
mod join;
mod queue;
mod scheduler;
mod waker;

pub(crate) use cell::Task;
pub use error::JoinError;
pub(crate) use header::{Parent, Role, Withdraw};
pub use join::AbortHandle;
pub(crate) use join::Join;
pub(crate) use scheduler::*;
pub(crate) use waker::{TaskId, has_lent_a_waker};
