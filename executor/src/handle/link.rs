//! What the loop keeps for every handle, whatever its kind.

use std::cell::{Cell, OnceCell};
use std::fmt;
use std::rc::Rc;

use super::close::CloseState;
use super::pending::Undelivered;
use super::scope::Members;
use super::tick::Ticks;
use super::{Kind, table};
use crate::guest;
use crate::id::{HandleId, Site};
use crate::task::PollMark;
use crate::waiters::Waiters;

/// A kind's way to its loop. It is cheap to clone, and stays on the loop's thread.
#[derive(Clone)]
pub struct Link(Rc<Entry>);

struct Entry {
    id: HandleId,
    name: &'static str,
    site: Site,
    listed: bool,
    #[cfg(feature = "sim")]
    boot: crate::simulation::Boot,
    life: Cell<Life>,
    owners: Cell<u32>,
    active: Cell<bool>,
    /// Set if it is active only for as long as this poll's wait stands.
    waited_in: Cell<Option<PollMark>>,
    referenced: Cell<bool>,
    follows_tasks: Cell<bool>,
    ticks: Ticks,
    extras: OnceCell<Box<Extras>>,
}

/// What most handles need only as they close.
#[derive(Default)]
pub(super) struct Extras {
    pub(super) close: CloseState,
    pub(super) members: Members,
    pub(super) undelivered: Undelivered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Life {
    Open,
    Draining,
    Queued,
    Closed,
}

/// How a handle keeps the loop alive.
#[derive(Clone, Copy, PartialEq, Eq)]
enum KeepAlive {
    None,
    WhileWaited,
    Firm,
}

impl Link {
    pub(super) fn new(id: HandleId, name: &'static str, site: Site, listed: bool) -> Self {
        Self(Rc::new(Entry {
            id,
            name,
            site,
            listed,
            #[cfg(feature = "sim")]
            boot: crate::simulation::Boot::current(),
            life: Cell::new(Life::Open),
            owners: Cell::new(0),
            active: Cell::new(false),
            waited_in: Cell::new(None),
            referenced: Cell::new(listed),
            follows_tasks: Cell::new(false),
            ticks: Ticks::default(),
            extras: OnceCell::new(),
        }))
    }

    /// Says whether the handle is waiting for something to happen. An active, referenced handle
    /// keeps the loop alive. One that is closing stays inactive.
    #[inline]
    pub fn set_active(&self, active: bool) {
        self.set_activity(active, None);
    }

    /// Makes the handle active for a `poll_*` method that has to wait. That lapses by itself if the
    /// task gives up, or ends.
    #[inline]
    pub fn set_active_while_waiting(&self) {
        self.set_activity(true, PollMark::now());
    }

    #[inline]
    fn set_activity(&self, active: bool, waited_in: Option<PollMark>) {
        if self.is_open() {
            self.change(|entry| {
                entry.active.set(active);
                entry.waited_in.set(waited_in);
            });
        }
    }

    /// Whether the handle is active.
    pub fn is_active(&self) -> bool {
        if self.0.follows_tasks.get() {
            return self.is_open() && self.task_count() > 0;
        }
        self.0.active.get() && self.0.waited_in.get().is_none_or(PollMark::is_latest)
    }

    /// Sets whether the handle keeps the loop alive while it is active.
    pub fn set_ref(&self, referenced: bool) {
        self.change(|entry| entry.referenced.set(referenced));
        if self.0.follows_tasks.get() {
            self.tasks().iter().for_each(|task| task.set_referenced(referenced));
        }
    }

    /// Whether the close has yet to start.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.life() == Life::Open
    }

    /// Where the handle was created.
    pub fn site(&self) -> Site {
        self.0.site
    }

    /// Makes the handle no more than its tasks: it is active while it has any, and they share its
    /// reference flag.
    pub(crate) fn follow_tasks(&self) {
        self.0.follows_tasks.set(true);
    }

    pub(super) fn wants_referenced_tasks(&self) -> bool {
        !self.0.follows_tasks.get() || self.0.referenced.get()
    }

    pub(super) fn set_life(&self, life: Life) {
        self.change(|entry| {
            entry.life.set(life);
            entry.active.set(false);
            entry.waited_in.set(None);
        });
    }

    #[inline]
    fn change(&self, change: impl FnOnce(&Entry)) {
        let before = self.keep_alive();
        change(&self.0);
        let after = self.keep_alive();
        if before != after && self.0.id.key.is_local() {
            for (count, how) in [
                (&table::KEEPING_ALIVE, KeepAlive::Firm),
                (&table::WAITED_ON, KeepAlive::WhileWaited),
            ] {
                count.set(count.get() + usize::from(after == how) - usize::from(before == how));
            }
            if after == KeepAlive::None {
                guest::end_wait();
            }
        }
    }

    /// A queued handle does not count here: `close::any_queued` stands for all of them.
    #[inline]
    fn keep_alive(&self) -> KeepAlive {
        match self.0.active.get() && self.0.referenced.get() {
            true if self.0.waited_in.get().is_some() => KeepAlive::WhileWaited,
            false if self.life() != Life::Draining => KeepAlive::None,
            _ => KeepAlive::Firm,
        }
    }

    pub(crate) fn keeps_loop_alive(&self) -> bool {
        self.keep_alive() == KeepAlive::Firm
            || self.keep_alive() == KeepAlive::WhileWaited && self.is_active()
    }

    pub(super) fn gain_owner(&self) {
        self.0.owners.update(|owners| owners + 1);
    }

    pub(super) fn lose_owner(&self) {
        self.0.owners.update(|owners| owners - 1);
        if !self.has_owner() {
            self.close();
            self.leave_table_if_over();
        }
    }

    pub(super) fn has_owner(&self) -> bool {
        self.0.owners.get() > 0
    }

    pub(crate) fn kind(&self) -> Option<Rc<dyn Kind>> {
        table::kind(self.0.id)
    }

    #[inline]
    pub(crate) fn life(&self) -> Life {
        self.0.life.get()
    }

    #[inline]
    pub(crate) fn id(&self) -> HandleId {
        self.0.id
    }

    pub(crate) fn is_referenced(&self) -> bool {
        self.0.referenced.get()
    }

    pub(crate) fn name(&self) -> &'static str {
        self.0.name
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.0.listed
    }

    #[cfg(feature = "sim")]
    pub(crate) fn boot(&self) -> crate::simulation::Boot {
        self.0.boot
    }

    /// As [`Kind::waiters`], for what every handle has.
    pub(crate) fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        each("a tick of", &self.0.ticks.waiters);
        self.extras_if_any().inspect(|extras| each("the close of", &extras.close.waiters));
    }

    pub(super) fn ticks(&self) -> &Ticks {
        &self.0.ticks
    }

    pub(super) fn extras(&self) -> &Extras {
        self.0.extras.get_or_init(Box::default)
    }

    pub(super) fn extras_if_any(&self) -> Option<&Extras> {
        self.0.extras.get().map(Box::as_ref)
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Link({} {}, {:?})", self.name(), self.id(), self.life())
    }
}
