//! Why a task gave no output.

use std::any::Any;
use std::sync::Mutex;
use std::{fmt, io};

use crate::key::Unreachable;
use crate::report::{Panic, panic_message};
use crate::sync::unpoisoned;

/// Why a task gave no output: it was cancelled, it panicked, or its loop is out of reach.
pub struct JoinError(Cause);

enum Cause {
    Cancelled,
    /// The lock is only there to make the payload `Sync`.
    Panicked(Box<Mutex<Panic>>),
    Unreachable(Unreachable),
}

impl JoinError {
    #[cold]
    pub(crate) fn ended(panic: Option<Panic>) -> Self {
        Self(panic.map_or(Cause::Cancelled, |panic| Cause::Panicked(Box::new(Mutex::new(panic)))))
    }

    pub(crate) fn unreachable(cause: Unreachable) -> Self {
        Self(Cause::Unreachable(cause))
    }

    /// Whether the task was cancelled, by `abort`, by a close or by the end of its loop.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.0, Cause::Cancelled | Cause::Unreachable(Unreachable::LoopGone))
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, Cause::Panicked(_))
    }

    /// What the task panicked with, for [`std::panic::resume_unwind`].
    ///
    /// # Panics
    ///
    /// If the task did not panic.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send> {
        self.try_into_panic().expect("the task did not panic")
    }

    /// What the task panicked with, or else this error back.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send>, Self> {
        match self.0 {
            Cause::Panicked(payload) => Ok(unpoisoned(payload.into_inner())),
            other => Err(Self(other)),
        }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Cause::Cancelled => f.write_str("the task was cancelled"),
            Cause::Panicked(payload) => {
                let payload = unpoisoned(payload.lock());
                write!(f, "the task panicked: {}", panic_message(&payload))
            }
            Cause::Unreachable(cause) => cause.fmt(f),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "JoinError({self})")
    }
}

impl std::error::Error for JoinError {}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        Self::other(error)
    }
}
