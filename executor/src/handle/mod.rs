//! Handles: the loop's table of them, and how they close.
//!
//! ```text
//!        1             2                     3
//! open -----> draining -----> on the queue -----> closed
//! ```
//!
//! 1. `Link::begin_close`, from `close()` or a drop. The kind starts whatever it has to finish.
//! 2. `Link::advance`, once no task is left that the handle waits for.
//! 3. `Link::finish_close`, in the closing phase.

pub(crate) mod close;
#[cfg(feature = "sim")]
mod crash;
mod deadline;
mod futures;
mod join;
mod kind;
mod link;
mod methods;
mod outcome;
mod owner;
pub(crate) mod pending;
mod scope;
pub(crate) mod table;
mod tick;

pub use deadline::DeadlineExceeded;
pub use futures::{Close, Closed, Closing};
pub use join::JoinHandle;
pub use kind::{Abort, Cause, Drain, Kind, Patience};
pub(crate) use link::Life;
pub use link::Link;
pub use owner::Handle;
pub use pending::Deferred;
pub use scope::{drop_as_failed, is_failing};
pub use table::internal;
pub use tick::Tick;

pub(crate) fn clear() {
    pending::clear();
    close::clear();
    table::clear();
}
