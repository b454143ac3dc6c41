//! The heart of phaseloop: the turn, its wake-sets, tasks, handles and the thread pool.
//!
//! Programs depend on the `phaseloop` crate, which re-exports what is here. This crate knows nothing
//! of deadlines or descriptors; they plug in through the two traits of [`driver`].
//!
//! Each module owns its state, in a thread-local, and uses only the rows above its own:
//!
//! | Modules | Hold |
//! |---|---|
//! | `local`, `mailbox`, `id`, `error`, `flush`, `phase` | The way in from other threads, ids, the error hook, held output, and where the loop is in its turn |
//! | `guest`, `simulation`, `spin` | What a hosted runtime, a seed and a wait for another thread need |
//! | `task`, `waiters`, `yielding`, `task_local`, `stopping` | Tasks, their wakers, the ready queue and the budget |
//! | `request`, `driver`, `pool` | Work that is under way elsewhere |
//! | `handle` | Handles, and how they close |
//! | `phases`, `spawn` | The wake-sets, and the ways to start a task |
//! | `turn` | The turn. Start reading here. |
//! | `group`, `join_set`, `remote`, `inspect`, `teardown`, `executor` | What only uses the rest |
//!
//! No `RefCell` in any of them is borrowed across a wake, a poll or a destructor that a user wrote,
//! since each of those can call back in.

#[cfg(not(all(unix, target_pointer_width = "64")))]
compile_error!("phaseloop runs on 64-bit Unix only");

#[macro_use]
mod local;

pub mod driver;
pub mod inspect;
pub mod raw;
#[cfg(feature = "sim")]
pub mod simulation;

mod error;
mod executor;
mod flush;
mod group;
mod guest;
mod handle;
mod id;
mod join_set;
mod mailbox;
mod phase;
mod phases;
mod pool;
mod remote;
mod request;
mod scoped;
mod spawn;
mod spin;
mod stopping;
mod sync;
mod task;
mod task_local;
mod teardown;
mod turn;
mod waiters;
mod yielding;

pub use error::{LoopError, LoopErrorKind};
pub use executor::{Config, Executor};
pub use group::TaskGroup;
pub use handle::{Close, Closed, Closing, DeadlineExceeded, JoinHandle, Tick};
pub use id::HandleId;
pub use join_set::JoinSet;
#[doc(hidden)]
pub use local::Local;
pub use phase::{Phase, turn};
pub use phases::{Check, Drained, Idle, Next, Notify, NotifySender, Prepare, drained};
pub use pool::Threads;
pub use remote::{Remote, RemoteJoinHandle, Spawner, TryCurrentError};
pub use spawn::{id, spawn, spawn_at, spawn_blocking, spawn_named, try_id};
pub use stopping::Stopping;
pub use task::{AbortHandle, JoinError};
pub use task_local::{AccessError, LocalKey, TaskLocalFuture};
pub use turn::{RunMode, is_alive, stop};
pub use yielding::{YieldNow, consume_budget, has_budget_remaining, unconstrained, yield_now};
