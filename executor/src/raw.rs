//! The parts that every kind of handle is built from, ours and yours.
//!
//! A handle has two halves. The loop owns the half with the state, your [`Kind`]. The user holds a
//! [`Handle`], which is only an id, and so is `Send + Sync` whatever the kind holds.
//!
//! | Part | Job |
//! |---|---|
//! | [`Handle`] | Registers a kind with the loop, and starts its close when dropped |
//! | [`Kind`] | Says what closing means |
//! | [`Link`] | The kind's way to the loop: activity, ticks, pending entries, tasks |
//! | [`handle_methods!`] | The methods that every handle has |
//! | [`Request`] | Keeps the loop alive while an operation is unfinished |
//! | [`Job`] | A request that runs on the thread pool |
//! | [`Waiters`], [`spend`] | What a leaf future needs in order to wait, and to be fair |
//! | [`flush_later`] | Holds output back until the pass ends |
//! | [`Reporter`] | Gives the error hook what has nobody to be returned to |

pub use crate::error::{Reporter, copy_error};
pub use crate::flush::{Flush, current_pass, flush_later, flush_now};
pub use crate::handle::{
    Abort, Cause, Deferred, Drain, Handle, Kind, Link, Patience, drop_as_failed, internal,
    is_failing,
};
#[doc(inline)]
pub use crate::handle_methods;
pub use crate::id::{Site, Unreachable, expect_loop};
pub use crate::pool::{Job, JobClass, Work};
pub use crate::request::Request;
pub use crate::spawn::spawn_internal;
pub use crate::stopping::StopTrigger;
pub use crate::waiters::{Waiter, Waiters};
pub use crate::yielding::{Cost, spend, spend_on_bytes};
