//! The loop's table of handles.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use slab::Slab;

use super::{Kind, Link};
use crate::error::contain;
use crate::id::{HandleId, Key, Site, next_serial};
use crate::local::remove_from;

/// A slot has no kind only while the kind is being built.
type Slot = (Link, Option<Rc<dyn Kind>>);

loop_local! {
    static TABLE: RefCell<Slab<Slot>> = RefCell::new(Slab::new());
    /// How many handles are active and referenced, or draining.
    pub(super) static KEEPING_ALIVE: Cell<usize> = Cell::new(0);
    /// How many more would be, if the tasks that waited on them have not given up.
    pub(super) static WAITED_ON: Cell<usize> = Cell::new(0);
    /// Of those that are listed.
    pub(crate) static OPENED: Cell<u64> = Cell::new(0);
    pub(crate) static CLOSED: Cell<u64> = Cell::new(0);
    static OPENING_INTERNAL: Cell<bool> = Cell::new(false);
}

/// Makes the handles that `open` opens parts of another: unlisted, and unreferenced.
pub fn internal<R>(open: impl FnOnce() -> R) -> R {
    OPENING_INTERNAL.during(true, open)
}

#[track_caller]
pub(super) fn open<K: Kind>(name: &'static str, site: Site, build: impl FnOnce(Link) -> K) -> Link {
    let (slot, is_listed) =
        (TABLE.with_borrow(|table| table.vacant_key()), !OPENING_INTERNAL.get());
    let link =
        Link::new(HandleId { key: Key::new(slot), serial: next_serial() }, name, site, is_listed);
    TABLE.with_borrow_mut(|table| table.insert((link.clone(), None)));
    OPENED.set(OPENED.get() + u64::from(is_listed));
    let kind = Rc::new(build(link.clone()));
    TABLE.with_borrow_mut(|table| table[slot].1 = Some(kind));
    link
}

pub(super) fn remove(slot: usize) {
    let removed = TABLE.with_borrow_mut(|table| remove_from(table, slot));
    contain(|| drop(removed));
}

#[inline]
fn look_up<R>(id: HandleId, take: impl FnOnce(&Slot) -> R) -> Option<R> {
    let slot = id.key.is_local().then(|| id.key.slot_anywhere())?;
    TABLE.with_borrow(|table| table.get(slot).filter(|(link, _)| link.id() == id).map(take))
}

/// The handle, if it is still in this thread's loop.
#[inline]
pub(crate) fn find(id: HandleId) -> Option<Link> {
    look_up(id, |(link, _)| link.clone())
}

#[inline]
pub(super) fn kind(id: HandleId) -> Option<Rc<dyn Kind>> {
    look_up(id, |(_, kind)| kind.clone())?
}

pub(crate) fn any_keeps_loop_alive() -> bool {
    let any_still_waited_on =
        || TABLE.with_borrow(|table| table.iter().any(|(_, (link, _))| link.keeps_loop_alive()));
    KEEPING_ALIVE.get() > 0 || WAITED_ON.get() > 0 && any_still_waited_on()
}

/// Every handle, oldest first.
pub(crate) fn all() -> Vec<Link> {
    let mut links: Vec<_> =
        TABLE.with_borrow(|table| table.iter().map(|(_, it)| it.0.clone()).collect());
    links.sort_by_key(Link::id);
    links
}

pub(super) fn clear() {
    TABLE.take().into_iter().for_each(|slot| contain(|| drop(slot)));
    KEEPING_ALIVE.set(0);
    WAITED_ON.set(0);
    OPENED.set(0);
    CLOSED.set(0);
}
