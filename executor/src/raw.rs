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
//! | [`Request`] | Keeps the loop alive while an operation is unfinished |
//! | [`Job`] | A request that runs on the thread pool |
//! | [`Waiters`], [`spend`] | What a leaf future needs in order to wait, and to be fair |
//! | [`handle_methods!`] | The methods that every handle has |

pub use crate::driver::{copy_error, expect_loop};
pub use crate::flush::{Flush, current_pass, flush_later, flush_now};
pub use crate::handle::{Abort, Cause, Drain, Handle, Kind, Link, Patience, internal, is_failing};
#[doc(inline)]
pub use crate::handle_methods;
pub use crate::key::Unreachable;
pub use crate::phase::pending::Deferred;
pub use crate::pool::{Job, JobClass, Work};
pub use crate::report::Reporter;
pub use crate::request::Request;
pub use crate::task::budget::{Cost, spend};
pub use crate::task::{StopTrigger, spawn_internal};
pub use crate::waiters::{Waiter, Waiters};

/// The place in a program's source that created a task, a handle or a request.
pub type Site = &'static std::panic::Location<'static>;
