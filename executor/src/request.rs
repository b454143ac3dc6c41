//! Requests: operations that keep the loop alive until they finish.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::task::{Context, Poll};

use slab::Slab;

use crate::id::{Key, Site, expect_loop, next_serial};
use crate::local::remove_from;
use crate::mailbox::notify_outer_loop;
use crate::waiters::Waiter;
use crate::{guest, task};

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
        expect_loop();
        Self(open(kind, Location::caller(), None))
    }

    /// A request for a wait that no task is making. A task's own waits need none, since the task
    /// keeps the loop alive unless it is meant to be background work.
    #[inline]
    pub fn unless_in_task(kind: &'static str, site: Site) -> Option<Self> {
        (!task::is_polling() && !guest::is_running()).then(|| Self(open(kind, site, None)))
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.0.on_loop(release);
    }
}

/// A sleep, a job on the thread pool, or some other operation that has not finished.
#[derive(Clone, Debug)]
pub struct RequestInfo {
    /// Its number in the one sequence that tasks and handles are numbered from too.
    pub id: u64,
    /// What it is.
    pub kind: &'static str,
    /// Whether the loop would go on running for this alone. A task's sleep leaves that to the task.
    pub keeps_loop_alive: bool,
    /// The file and line that started it.
    pub site: Site,
    /// When it is due, or where it is running.
    pub details: String,
}

/// What a job on the pool means to the loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnPool {
    /// It keeps the loop alive for as long as somebody awaits it.
    Awaited,
    /// It keeps the loop alive regardless, and teardown waits for it.
    Required,
    /// It has a task, which speaks for it.
    OfATask,
}

struct Entry {
    kind: &'static str,
    site: Site,
    serial: u64,
    /// Set while the thread pool has yet to answer.
    job: Option<OnPool>,
    keeps_loop_alive: bool,
    released: bool,
    waiter: Option<Waiter>,
}

loop_local! {
    static TABLE: RefCell<Slab<Entry>> = RefCell::new(Slab::new());
    static HOLDING: Cell<usize> = Cell::new(0);
    static JOBS_OUT: Cell<usize> = Cell::new(0);
}

pub(crate) fn open(kind: &'static str, site: Site, job: Option<OnPool>) -> Key {
    let (serial, keeps_loop_alive) = (next_serial(), job != Some(OnPool::OfATask));
    HOLDING.set(HOLDING.get() + usize::from(keeps_loop_alive));
    if job.is_some() {
        JOBS_OUT.set(JOBS_OUT.get() + 1);
        // A guest's paused clock must not jump past it.
        notify_outer_loop();
    }
    let entry = Entry { kind, site, serial, job, keeps_loop_alive, released: false, waiter: None };
    Key::new(TABLE.with_borrow_mut(|table| table.insert(entry)))
}

/// The owner has let go. The slot stays until the pool has answered too.
pub(crate) fn release(slot: usize) {
    drop(update(slot, |entry| entry.released = true));
    if !any_keeps_loop_alive() {
        guest::end_wait();
    }
}

/// The pool has answered.
pub(crate) fn finish_job(slot: usize) {
    JOBS_OUT.set(JOBS_OUT.get() - 1);
    let waiter = update(slot, |entry| (entry.job, entry.keeps_loop_alive) = (None, false));
    waiter.into_iter().for_each(Waiter::wake);
}

/// Applies `change` and its consequences, and gives back the waiter.
fn update(slot: usize, change: impl FnOnce(&mut Entry)) -> Option<Waiter> {
    TABLE.with(|table| {
        let mut table = table.borrow_mut();
        let entry = &mut table[slot];
        let held = entry.keeps_loop_alive;
        change(entry);
        entry.keeps_loop_alive &= !entry.released || entry.job == Some(OnPool::Required);
        HOLDING.set(HOLDING.get() - usize::from(held && !entry.keeps_loop_alive));
        let waiter = entry.waiter.take();
        if entry.released && entry.job.is_none() {
            remove_from(&mut table, slot);
        }
        waiter
    })
}

/// Ready once the pool has answered.
pub(crate) fn poll_job(slot: usize, cx: &Context<'_>) -> Poll<()> {
    if TABLE.with_borrow(|table| table[slot].job.is_none()) {
        return Poll::Ready(());
    }
    let waiter = Waiter::new(cx.waker());
    drop(TABLE.with_borrow_mut(|table| table[slot].waiter.replace(waiter)));
    Poll::Pending
}

pub(crate) fn any_keeps_loop_alive() -> bool {
    HOLDING.get() > 0
}

pub(crate) fn any_job_out() -> bool {
    JOBS_OUT.get() > 0
}

pub(crate) fn any_out(job: OnPool) -> bool {
    TABLE.with_borrow(|table| table.iter().any(|(_, entry)| entry.job == Some(job)))
}

/// Those that keep the loop alive.
pub(crate) fn list() -> Vec<RequestInfo> {
    let info = |(_, entry): (usize, &Entry)| {
        entry.keeps_loop_alive.then(|| RequestInfo {
            id: entry.serial,
            kind: entry.kind,
            site: entry.site,
            keeps_loop_alive: true,
            details: entry.job.map_or("", |_| "on the thread pool").to_owned(),
        })
    };
    TABLE.with_borrow(|table| table.iter().filter_map(info).collect())
}

pub(crate) fn waiters(each: &mut dyn FnMut(&Waiter, String)) {
    TABLE.with_borrow(|table| {
        for (_, Entry { waiter, kind, serial, .. }) in table {
            waiter
                .iter()
                .for_each(|waiter| each(waiter, format!("{kind} #{serial} on the thread pool")));
        }
    });
}

pub(crate) fn clear() {
    drop(TABLE.take());
    HOLDING.set(0);
    JOBS_OUT.set(0);
}
