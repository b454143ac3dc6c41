//! Requests: operations that keep the loop alive until they finish.

use std::cell::{Cell, RefCell};
use std::panic::Location;

use slab::Slab;

use crate::inspect::RequestInfo;
use crate::key::Key;
use crate::pool::JobClass;
use crate::raw::Site;
use crate::state::{current_loop, recount, state};
use crate::waiters::Waiter;

/// Keeps the loop alive, and shows in `inspect::requests()`, until it is dropped.
#[derive(Debug)]
pub struct Request(Key);

impl Request {
    /// Starts a request. `kind` is its name in listings.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn new(kind: &'static str) -> Self {
        Self(current_loop().requests.open(kind, Location::caller(), None))
    }

    /// A request for a wait that no task is making. A task's own waits need none, since the task
    /// keeps the loop alive unless it is meant to be background work.
    #[inline]
    pub fn unless_in_task(kind: &'static str, site: Site) -> Option<Self> {
        let state = state();
        (!state.tasks.is_polling()).then(|| Self(state.requests.open(kind, site, None)))
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.0.on_loop(|slot| state().requests.release(slot));
    }
}

pub(crate) struct Requests {
    table: RefCell<Slab<Entry>>,
    holding: Cell<usize>,
    jobs_out: Cell<usize>,
}

struct Entry {
    kind: &'static str,
    site: Site,
    serial: u64,
    /// Set while the thread pool has yet to answer.
    job: Option<JobClass>,
    holds_the_loop: bool,
    released: bool,
    waiter: Option<Waiter>,
}

impl Requests {
    pub(crate) const fn new() -> Self {
        Self { table: RefCell::new(Slab::new()), holding: Cell::new(0), jobs_out: Cell::new(0) }
    }

    pub(crate) fn clear(&self) {
        drop(self.table.take());
        self.holding.set(0);
        self.jobs_out.set(0);
    }

    pub(crate) fn open(&self, kind: &'static str, site: Site, job: Option<JobClass>) -> Key {
        // A blocking job has a task, which says whether it is referenced.
        let holds_the_loop = job != Some(JobClass::Blocking);
        recount(&self.holding, false, holds_the_loop);
        recount(&self.jobs_out, false, job.is_some());
        Key::new(self.table.borrow_mut().insert(Entry {
            kind,
            site,
            serial: state().next_serial(),
            job,
            holds_the_loop,
            released: false,
            waiter: None,
        }))
    }

    /// The owner has let go. The slot stays until the pool has answered too.
    pub(crate) fn release(&self, slot: usize) {
        drop(self.update(slot, |entry| entry.released = true));
    }

    /// The pool has answered.
    pub(crate) fn finish_job(&self, slot: usize) {
        recount(&self.jobs_out, true, false);
        let waiter = self.update(slot, |entry| {
            entry.job = None;
            entry.holds_the_loop = false;
        });
        if let Some(waiter) = waiter {
            waiter.wake();
        }
    }

    /// Applies `change` and its consequences, and gives back the waiter.
    fn update(&self, slot: usize, change: impl FnOnce(&mut Entry)) -> Option<Waiter> {
        let mut table = self.table.borrow_mut();
        let entry = &mut table[slot];
        let held = entry.holds_the_loop;
        change(entry);
        entry.holds_the_loop &= !entry.released || entry.job == Some(JobClass::Change);
        recount(&self.holding, held, entry.holds_the_loop);
        let waiter = entry.waiter.take();
        if entry.released && entry.job.is_none() {
            table.remove(slot);
        }
        waiter
    }

    pub(crate) fn is_job_out(&self, slot: usize) -> bool {
        self.table.borrow()[slot].job.is_some()
    }

    pub(crate) fn wait_for_job(&self, slot: usize, waiter: Waiter) {
        let displaced = self.table.borrow_mut()[slot].waiter.replace(waiter);
        drop(displaced);
    }

    pub(crate) fn hold_the_loop(&self) -> bool {
        self.holding.get() > 0
    }

    pub(crate) fn any_job_out(&self) -> bool {
        self.jobs_out.get() > 0
    }

    pub(crate) fn any_change_out(&self) -> bool {
        let table = self.table.borrow();
        table.iter().any(|(_, entry)| entry.job == Some(JobClass::Change))
    }

    pub(crate) fn list(&self) -> Vec<RequestInfo> {
        let table = self.table.borrow();
        let unfinished =
            |entry: &&Entry| entry.holds_the_loop || entry.job.is_some() && !entry.released;
        (table.iter().map(|(_, entry)| entry).filter(unfinished))
            .map(|entry| RequestInfo {
                id: entry.serial,
                kind: entry.kind,
                site: entry.site,
                keeps_loop_alive: entry.holds_the_loop,
                details: entry.job.map_or("", |_| "on the thread pool").to_owned(),
            })
            .collect()
    }
}
