//! Why a task gave no output.

use std::any::Any;
use std::sync::Mutex;
use std::{fmt, io};

use super::Task;
use crate::error::{Panic, panic_message};
use crate::id::{HandleId, Key, Unreachable};
use crate::sync::unpoisoned;

/// Why a task gave no output: it was cancelled, it panicked, or its loop is out of reach.
pub struct JoinError(Reason, Option<Box<HandleId>>);

enum Reason {
    Cancelled,
    /// The lock is only there to make the payload `Sync`.
    Panicked(Box<Mutex<Panic>>),
    Unreachable(Unreachable),
}

impl JoinError {
    #[cold]
    pub(super) fn ended(task: &Task) -> Self {
        Self(Self::new(task.take_panic()).0, Some(task.handle_id().into()))
    }

    pub(crate) fn new(panic: Option<Panic>) -> Self {
        Self(
            panic.map_or(Reason::Cancelled, |panic| Reason::Panicked(Box::new(Mutex::new(panic)))),
            None,
        )
    }

    pub(crate) fn unreachable(cause: Unreachable) -> Self {
        Self(Reason::Unreachable(cause), None)
    }

    /// The task's id. Away from the task's loop that is not known, and this is one that no task has.
    pub fn id(&self) -> HandleId {
        self.1.as_deref().copied().unwrap_or(HandleId { serial: 0, key: Key(0) })
    }

    /// Whether the task was cancelled, by `abort`, by a close or by the end of its loop.
    pub fn is_cancelled(&self) -> bool {
        matches!(self.0, Reason::Cancelled | Reason::Unreachable(Unreachable::LoopGone))
    }

    /// Whether the task panicked.
    pub fn is_panic(&self) -> bool {
        matches!(self.0, Reason::Panicked(_))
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
            Reason::Panicked(payload) => Ok(unpoisoned(payload.into_inner())),
            other => Err(Self(other, self.1)),
        }
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let task = self.1.as_ref().map_or("the task".into(), |id| format!("task {id}"));
        match &self.0 {
            Reason::Cancelled => write!(f, "{task} was cancelled"),
            Reason::Panicked(payload) => match message_of(payload) {
                Some(message) => write!(f, "{task} panicked with message {message:?}"),
                None => write!(f, "{task} panicked"),
            },
            Reason::Unreachable(cause) => cause.fmt(f),
        }
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = self.id().serial;
        match &self.0 {
            Reason::Cancelled => write!(f, "JoinError::Cancelled(Id({id}))"),
            Reason::Panicked(payload) => {
                let message = message_of(payload).map(|message| format!("{message:?}, "));
                write!(f, "JoinError::Panic(Id({id}), {}...)", message.unwrap_or_default())
            }
            Reason::Unreachable(cause) => write!(f, "JoinError::{cause:?}"),
        }
    }
}

fn message_of(payload: &Mutex<Panic>) -> Option<String> {
    let payload = unpoisoned(payload.lock());
    panic_message(&payload).map(str::to_owned)
}

impl std::error::Error for JoinError {}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> Self {
        Self::other(error)
    }
}
