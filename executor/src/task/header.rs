//! What the loop knows about a task, apart from its future.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use super::TaskId;
use crate::error::Panic;
use crate::id::{HandleId, Key, Site, next_serial};

/// Why a task exists, which decides how listings and teardown treat it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// Spawned by the program.
    #[default]
    Spawned,
    /// The future of a `block_on`.
    Root,
    /// Stands for a `spawn_blocking` job.
    Blocking,
    /// Finishes a close. It is polled at least once, even if it is cancelled first.
    Drain,
    /// Serves a handle or the loop. It is unlisted, unreferenced, and the last to be cancelled.
    Internal,
}

impl Role {
    pub(crate) fn is_users(self) -> bool {
        matches!(self, Self::Root | Self::Spawned)
    }
}

/// Whatever waits for a task other than by joining it.
pub(crate) trait Parent: Any {
    fn task_ended(&self);
    /// Takes a panic that nobody has joined, or gives it back.
    fn take_failure(&self, panic: io::Error) -> Result<(), io::Error>;
}

/// The job that a blocking task stands for.
pub(crate) trait Withdraw: Send + Sync {
    /// Makes sure that the job never starts. False if it has.
    fn withdraw(&self) -> bool;
}

/// It is in the loop's table, where ids lead to it.
pub(super) const IN_TABLE: u8 = 1;
/// It keeps the loop alive until it is done.
pub(super) const REFERENCED: u8 = 2;
/// A `JoinHandle` exists, so the slot and the result must stay.
pub(super) const JOINABLE: u8 = 4;
/// Its future is to be dropped, not polled.
pub(super) const CANCELLED: u8 = 8;
/// Its future has been dropped.
pub(super) const DONE: u8 = 16;
/// A bit for each of the scheduler's two queues: it is there, and has not run since it joined.
pub(super) const QUEUES: [u8; 2] = [32, 64];
pub(super) const QUEUED: u8 = QUEUES[0] | QUEUES[1];

pub(super) const NO_JOINER: u32 = u32::MAX;

/// Every task pays for these fields, so whatever most do without goes in [`Extras`].
pub(crate) struct Header<P> {
    pub(crate) serial: u64,
    pub(crate) site: Site,
    pub(super) extras: OnceCell<Box<Extras>>,
    pub(super) slot: u32,
    /// The slot of the task that awaits this one, if that is all that its waker stands for.
    pub(super) joiner: Cell<u32>,
    /// How often it has been polled, wrapping.
    pub(super) polls: Cell<u32>,
    flags: Cell<u8>,
    pub(super) private: P,
}

#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) name: OnceCell<Arc<str>>,
    pub(crate) parent: OnceCell<Rc<dyn Parent>>,
    pub(crate) job: OnceCell<Arc<dyn Withdraw>>,
    pub(super) role: Cell<Role>,
    /// Any other waker that awaits this task.
    pub(super) joiner: Cell<Option<Waker>>,
    /// The task that was being polled when that waker was stored.
    pub(super) joining_task: Cell<Option<TaskId>>,
    #[cfg(feature = "sim")]
    pub(super) boot: Cell<crate::simulation::Boot>,
    pub(super) panic: RefCell<Option<Panic>>,
}

impl<P> Header<P> {
    #[inline]
    pub(super) fn new(slot: u32, site: Site, private: P) -> Self {
        let (joiner, polls, flags) = (NO_JOINER.into(), 0.into(), JOINABLE.into());
        Self {
            serial: next_serial(),
            site,
            extras: OnceCell::new(),
            slot,
            joiner,
            polls,
            flags,
            private,
        }
    }

    /// Whether it has any of `flags`.
    #[inline]
    pub(super) fn has(&self, flags: u8) -> bool {
        self.flags.get() & flags != 0
    }

    /// Sets or clears `flags`, and says whether it had any.
    #[inline]
    pub(super) fn replace_flag(&self, flags: u8, on: bool) -> bool {
        let before = self.flags.get();
        self.flags.set(if on { before | flags } else { before & !flags });
        before & flags != 0
    }

    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.has(DONE)
    }

    pub(crate) fn is_referenced(&self) -> bool {
        self.has(REFERENCED)
    }

    pub(crate) fn is_joinable(&self) -> bool {
        self.has(JOINABLE)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.has(CANCELLED)
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.has(QUEUED)
    }

    #[inline]
    pub(crate) fn id(&self) -> TaskId {
        TaskId::new(self.slot, self.serial)
    }

    pub(crate) fn handle_id(&self) -> HandleId {
        HandleId { serial: self.serial, key: Key::new(self.slot as usize) }
    }

    pub(crate) fn polls(&self) -> u32 {
        self.polls.get()
    }

    pub(crate) fn role(&self) -> Role {
        self.extras.get().map_or(Role::Spawned, |extras| extras.role.get())
    }

    pub(crate) fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    #[inline]
    pub(super) fn has_extras(&self) -> bool {
        self.extras.get().is_some()
    }

    pub(crate) fn name(&self) -> Option<Arc<str>> {
        self.extras.get()?.name.get().cloned()
    }

    pub(crate) fn parent(&self) -> Option<&Rc<dyn Parent>> {
        self.extras.get()?.parent.get()
    }

    pub(crate) fn take_panic(&self) -> Option<Panic> {
        self.extras.get()?.panic.take()
    }
}
