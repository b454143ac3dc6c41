//! The loop's table of handles.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use slab::Slab;

use super::{Kind, Link};
use crate::key::Key;
use crate::raw::Site;
use crate::report::contain;
use crate::state::{add, state};

pub(crate) struct Handles {
    table: RefCell<Slab<Slot>>,
    /// How many are active and referenced, or draining.
    pub(super) holding: Cell<usize>,
    /// How many more would be, if the tasks that waited on them have not given up.
    pub(super) waited_on: Cell<usize>,
    opening_internal: Cell<bool>,
}

/// A slot has no kind only while the kind is being built.
type Slot = (Link, Option<Rc<dyn Kind>>);

/// Makes the handles that `open` opens parts of another: unlisted, and unreferenced.
pub fn internal<R>(open: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            state().handles.opening_internal.set(self.0);
        }
    }
    let _restore = Restore(state().handles.opening_internal.replace(true));
    open()
}

impl Handles {
    pub(crate) const fn new() -> Self {
        Self {
            table: RefCell::new(Slab::new()),
            holding: Cell::new(0),
            waited_on: Cell::new(0),
            opening_internal: Cell::new(false),
        }
    }

    pub(crate) fn clear(&self) {
        for (_, entry) in self.table.take() {
            contain(|| drop(entry));
        }
        self.holding.set(0);
        self.waited_on.set(0);
    }

    pub(super) fn open<K: Kind>(
        &self,
        name: &'static str,
        site: Site,
        build: impl FnOnce(Link) -> K,
    ) -> Link {
        let key = Key::new(self.table.borrow().vacant_key());
        let link = Link::new(key, name, site, self.opening_internal.get());
        self.table.borrow_mut().insert((link.clone(), None));
        if link.is_listed() {
            add(&state().counters.handles_opened, 1);
        }
        let kind = Rc::new(build(link.clone()));
        self.table.borrow_mut()[key.slot_anywhere()].1 = Some(kind);
        link
    }

    pub(super) fn remove(&self, slot: usize) {
        let removed = self.table.borrow_mut().remove(slot);
        contain(|| drop(removed));
    }

    #[inline]
    pub(super) fn link(&self, slot: usize) -> Link {
        self.table.borrow()[slot].0.clone()
    }

    /// The handle with this serial number, for a future that may have outlived it.
    pub(crate) fn find(&self, slot: usize, serial: u64) -> Option<Link> {
        let table = self.table.borrow();
        table.get(slot).filter(|(link, _)| link.serial() == serial).map(|(link, _)| link.clone())
    }

    #[inline]
    pub(super) fn kind(&self, slot: usize) -> Option<Rc<dyn Kind>> {
        self.table.borrow()[slot].1.clone()
    }

    #[inline]
    pub(super) fn kind_as<K: Kind>(&self, slot: usize) -> Rc<K> {
        let kind: Rc<dyn Any> = self.kind(slot).expect("a handle exists only once its kind does");
        kind.downcast().expect("a handle keeps its slot")
    }

    pub(crate) fn hold_the_loop(&self) -> bool {
        let any_still_waited_on =
            || self.table.borrow().iter().any(|(_, (link, _))| link.holds_the_loop());
        self.holding.get() > 0 || self.waited_on.get() > 0 && any_still_waited_on()
    }

    /// Every handle, oldest first.
    pub(crate) fn links(&self) -> Vec<Link> {
        let mut links: Vec<_> =
            self.table.borrow().iter().map(|(_, (link, _))| link.clone()).collect();
        links.sort_by_key(Link::serial);
        links
    }
}
