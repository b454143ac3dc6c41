//! The heart of phaseloop: the turn, its wake-sets, tasks, handles and the thread pool.
//!
//! Programs depend on the `phaseloop` crate, which re-exports what is here. This crate knows
//! nothing of deadlines or descriptors; they plug in through the two traits of [`driver`].
//!
//! Start reading at `turn.rs`, then `task/scheduler.rs` and `handle/close.rs`.

#[cfg(not(all(unix, target_pointer_width = "64")))]
compile_error!("phaseloop runs on 64-bit Unix only");

pub mod driver;
pub mod inspect;
pub mod phase;
pub mod raw;

mod embed;
mod executor;
mod flush;
mod handle;
mod key;
mod pool;
mod remote;
mod report;
mod request;
mod spin;
mod state;
mod sync;
mod task;
mod teardown;
mod turn;
mod waiters;

pub use executor::{Config, Executor, is_alive, stop, turn};
pub use handle::{Close, Closed, Closing, DeadlineExceeded, HandleId, Tick};
pub use phase::drained::{Drained, drained};
pub use phase::yielding::{YieldNow, yield_now};
pub use pool::spawn_blocking;
pub use remote::{Remote, RemoteJoinHandle};
pub use report::{LoopError, LoopErrorKind};
pub use task::{
    AbortHandle, JoinError, JoinHandle, Spawner, Stopping, TaskGroup, spawn, spawn_named,
};
pub use turn::RunMode;
