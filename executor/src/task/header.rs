//! What the loop knows about a task, apart from its future.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use super::TaskId;
use crate::handle::Scope;
use crate::pool::Withdraw;
use crate::raw::Site;
use crate::report::Panic;

/// Why a task exists, which decides how listings and teardown treat it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The future of a `block_on`. Its end stops the run.
    Root,
    /// Spawned by the program.
    Spawned,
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

/// One bit of a task's state.
#[derive(Clone, Copy)]
pub(super) enum Flag {
    /// It keeps the loop alive until it is done.
    Referenced = 1,
    /// A `JoinHandle` exists, so the slot and the result must stay.
    Joinable = 2,
    /// Its future is to be dropped, not polled.
    Cancelled = 4,
    /// Its future has been dropped.
    Done = 8,
    /// Every task has this one, so that [`Flags::ALL`] matches them all.
    Exists = 16,
}

/// Several flags, to test for at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Flags(u8);

impl Flags {
    pub(super) const ENDING: Self = Self(Flag::Cancelled as u8 | Flag::Done as u8);
    pub(super) const ALL: Self = Self(u8::MAX);
}

/// Every task pays for these fields, so whatever most do without goes in [`Extras`].
pub(crate) struct Header {
    pub(super) id: Cell<TaskId>,
    pub(super) serial: Cell<u64>,
    pub(super) site: Site,
    pub(super) joiner: Cell<Option<Waker>>,
    extras: OnceCell<Box<Extras>>,
    /// The generation of the ready queue that it last joined, or 0 if it has run since.
    pub(super) queued_in: Cell<u16>,
    /// How often it has been polled, wrapping.
    pub(super) polls: Cell<u32>,
    pub(super) role: Cell<Role>,
    flags: Cell<u8>,
}

#[derive(Default)]
pub(crate) struct Extras {
    pub(crate) name: OnceCell<Arc<str>>,
    pub(crate) scope: OnceCell<Rc<Scope>>,
    /// The job that a blocking task stands for.
    pub(crate) job: OnceCell<Arc<dyn Withdraw>>,
    pub(super) panic: RefCell<Option<Panic>>,
}

impl Header {
    #[inline]
    pub(super) fn new(site: Site) -> Self {
        Self {
            id: Cell::new(TaskId::NONE),
            serial: Cell::new(0),
            site,
            joiner: Cell::new(None),
            extras: OnceCell::new(),
            queued_in: Cell::new(0),
            polls: Cell::new(0),
            role: Cell::new(Role::Spawned),
            flags: Cell::new(Flag::Exists as u8 | Flag::Joinable as u8),
        }
    }

    #[inline]
    pub(super) fn has(&self, flag: Flag) -> bool {
        self.flags.get() & flag as u8 != 0
    }

    #[inline]
    pub(super) fn has_any(&self, flags: Flags) -> bool {
        self.flags.get() & flags.0 != 0
    }

    #[inline]
    pub(super) fn set(&self, flag: Flag, on: bool) {
        let others = self.flags.get() & !(flag as u8);
        self.flags.set(if on { others | flag as u8 } else { others });
    }

    #[inline]
    pub(crate) fn is_done(&self) -> bool {
        self.has(Flag::Done)
    }

    pub(crate) fn is_referenced(&self) -> bool {
        self.has(Flag::Referenced)
    }

    pub(crate) fn is_joinable(&self) -> bool {
        self.has(Flag::Joinable)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.has(Flag::Cancelled)
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.queued_in.get() != 0
    }

    #[inline]
    pub(crate) fn id(&self) -> TaskId {
        self.id.get()
    }

    pub(crate) fn serial(&self) -> u64 {
        self.serial.get()
    }

    pub(crate) fn site(&self) -> Site {
        self.site
    }

    pub(crate) fn polls(&self) -> u32 {
        self.polls.get()
    }

    #[inline]
    pub(crate) fn role(&self) -> Role {
        self.role.get()
    }

    pub(crate) fn extras(&self) -> &Extras {
        self.extras.get_or_init(Box::default)
    }

    #[inline]
    pub(super) fn has_extras(&self) -> bool {
        self.extras.get().is_some()
    }

    /// Whether it owns nothing, and so need not be dropped.
    #[inline]
    pub(super) fn is_plain(&self) -> bool {
        let joiner = self.joiner.take();
        let is_plain = joiner.is_none() && !self.has_extras();
        self.joiner.set(joiner);
        is_plain
    }

    pub(crate) fn name(&self) -> Option<Arc<str>> {
        self.extras.get()?.name.get().cloned()
    }

    #[inline]
    pub(crate) fn scope(&self) -> Option<&Rc<Scope>> {
        self.extras.get()?.scope.get()
    }

    pub(super) fn job(&self) -> Option<&Arc<dyn Withdraw>> {
        self.extras.get()?.job.get()
    }

    #[inline]
    pub(crate) fn take_panic(&self) -> Option<Panic> {
        self.extras.get()?.panic.take()
    }
}
