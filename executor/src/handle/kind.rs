//! What a kind of handle tells the loop.

use std::any::Any;
use std::pin::Pin;
use std::rc::Rc;
use std::{fmt, io};

use crate::waiters::Waiters;

/// The half of a handle that the loop owns. It is dropped in the closing phase, or when the user's
/// [`Handle`](super::Handle) is, whichever is later.
pub trait Kind: Any {
    /// Starts the close. Called once, from inside `close()` or a destructor, so it should not block.
    ///
    /// The handle is already inactive, and its ticks have ended.
    fn close(self: Rc<Self>, cause: Cause) -> Drain;

    /// A deadline has passed, so discard what is left. This comes before [`close`](Self::close) if
    /// the handle is dropped by a task that the deadline cancelled.
    fn abort(&self) -> Abort {
        Abort::CancelTasks
    }

    /// How long teardown waits for this handle to drain.
    fn patience(&self) -> Patience {
        Patience::Limited
    }

    /// The tick that [`Link::pause_if_unclaimed`](super::Link::pause_if_unclaimed) paused on has been
    /// taken. An error closes the handle, and is the result of that close.
    fn resume_ticks(&self) -> io::Result<()> {
        Ok(())
    }

    /// [`Link::task_count`](super::Link::task_count) has fallen by one.
    fn task_left(&self) {}

    /// Shows listings who waits, and for what: words such as "input from", which the handle's name
    /// will follow.
    fn waiters(&self, _each: &mut dyn FnMut(&str, &Waiters)) {}

    /// One line for listings: an address, a path, the bytes queued.
    fn details(&self) -> String {
        String::new()
    }
}

/// What started a close.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A call of `close()`.
    Closed,
    /// A drop, or teardown.
    Dropped,
}

/// What a handle has to finish before it joins the closing queue.
pub enum Drain {
    /// Nothing, and this is the result.
    Now(io::Result<()>),
    /// This future, which runs as a task, and the closes that it starts.
    Later(Pin<Box<dyn Future<Output = io::Result<()>>>>),
    /// Likewise, but it starts only after the last such drain that the same poll began has finished.
    InOrder(Pin<Box<dyn Future<Output = io::Result<()>>>>),
}

impl Drain {
    /// Nothing to finish, and nothing went wrong.
    pub const DONE: Self = Self::Now(Ok(()));

    /// [`Drain::Later`], boxed for you.
    pub fn later(future: impl Future<Output = io::Result<()>> + 'static) -> Self {
        Self::Later(Box::pin(future))
    }
}

impl fmt::Debug for Drain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Now(result) => f.debug_tuple("Now").field(result).finish(),
            Self::Later(_) => f.write_str("Later"),
            Self::InOrder(_) => f.write_str("InOrder"),
        }
    }
}

/// What a deadline does to an aborted handle's tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abort {
    /// Cancels them.
    CancelTasks,
    /// Lets them end, which they are now about to do, as the wait for a killed child is.
    AwaitTasks,
}

/// How long teardown waits for a draining handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Not at all: nothing is lost by cancelling its tasks.
    None,
    /// Up to the loop's cleanup limit. Then its tasks are cancelled, and that is reported.
    Limited,
    /// To the end, because it holds bytes that it accepted.
    Unlimited,
}
