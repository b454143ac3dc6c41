//! Everything that a loop owns, and the thread-local that finds it.
//!
//! # Invariants
//!
//! - The state sits in a thread-local that has no destructor, so it stays at one address, valid,
//!   for as long as its thread runs any code, other thread-locals' destructors included.
//! - It is not `Sync`, so a reference to it cannot leave its thread.
//! - It is only ever reached through `&`. A new loop resets it field by field.
//!
//! Together these let [`state`] hand out `&'static`.
//!
//! One more rule holds throughout the crate: no `RefCell` in here is borrowed across a wake, a poll
//! or a destructor that a user wrote, since any of those can call back in.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;

use crate::driver::{Io, Timers};
use crate::handle::Handles;
use crate::inspect::{Counters, Observer};
use crate::key::LoopId;
use crate::phase::{Phase, WakeSets};
use crate::pool::Pool;
use crate::remote::Mailbox;
use crate::report::ErrorHook;
use crate::request::Requests;
use crate::spin::Spinner;
use crate::task::Scheduler;

pub(crate) struct LoopState {
    pub(crate) id: Cell<LoopId>,
    pub(crate) phase: Cell<Option<Phase>>,
    pub(crate) turn: Cell<u64>,
    pub(crate) running: Cell<bool>,
    pub(crate) stop_requested: Cell<bool>,
    pub(crate) embedded: Cell<bool>,
    pub(crate) tearing_down: Cell<bool>,
    /// Whether another thread has just been given work, or has just been heard from.
    pub(crate) expects_mail: Cell<bool>,
    pub(crate) spinner: Spinner,
    serial: Cell<u64>,

    pub(crate) tasks: Scheduler,
    pub(crate) handles: Handles,
    pub(crate) requests: Requests,
    pub(crate) sets: WakeSets,
    pub(crate) counters: Counters,
    pub(crate) observer: Observer,

    pub(crate) drivers: Cell<Option<Drivers>>,
    pub(crate) mailbox: RefCell<Option<Arc<Mailbox>>>,
    pub(crate) pool: RefCell<Option<Pool>>,
    pub(crate) error_hook: RefCell<Option<ErrorHook>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Drivers {
    pub(crate) timers: &'static dyn Timers,
    pub(crate) io: &'static dyn Io,
}

thread_local! {
    static STATE: ManuallyDrop<LoopState> = const { ManuallyDrop::new(LoopState::new()) };
}

/// This thread's state, which is empty if the thread has no loop.
#[inline]
#[allow(unsafe_code)]
pub(crate) fn state() -> &'static LoopState {
    // SAFETY: by the invariants above, the state outlives every use of the reference.
    STATE.with(|state| unsafe { &*std::ptr::from_ref::<LoopState>(state) })
}

/// This thread's loop, for a caller that cannot do without one.
#[inline]
#[track_caller]
pub(crate) fn current_loop() -> &'static LoopState {
    let state = state();
    assert!(state.exists(), "{NO_LOOP}");
    state
}

const NO_LOOP: &str = "there is no phaseloop loop on this thread: \
    call this inside `phaseloop::block_on`, or create a `Loop` first";

#[inline]
pub(crate) fn add(counter: &Cell<u64>, amount: u64) -> u64 {
    counter.set(counter.get() + amount);
    counter.get()
}

/// Keeps a count of things that are `on` in step with one that `was` or was not.
#[inline]
pub(crate) fn recount(count: &Cell<usize>, was: bool, on: bool) {
    count.set(count.get() + usize::from(on) - usize::from(was));
}

impl LoopState {
    const fn new() -> Self {
        Self {
            id: Cell::new(LoopId::NONE),
            phase: Cell::new(None),
            turn: Cell::new(0),
            running: Cell::new(false),
            stop_requested: Cell::new(false),
            embedded: Cell::new(false),
            tearing_down: Cell::new(false),
            expects_mail: Cell::new(false),
            spinner: Spinner::new(),
            serial: Cell::new(0),
            tasks: Scheduler::new(),
            handles: Handles::new(),
            requests: Requests::new(),
            sets: WakeSets::new(),
            counters: Counters::new(),
            observer: Observer::new(),
            drivers: Cell::new(None),
            mailbox: RefCell::new(None),
            pool: RefCell::new(None),
            error_hook: RefCell::new(None),
        }
    }

    /// Frees all that the loop had, and leaves the thread ready for another.
    pub(crate) fn clear(&self) {
        self.embedded.set(false);
        self.sets.clear();
        self.handles.clear();
        self.tasks.clear();
        self.requests.clear();
        self.counters.clear();
        self.observer.clear();
        drop((self.pool.take(), self.mailbox.take(), self.error_hook.take()));
        self.drivers.set(None);
        self.expects_mail.set(false);
        self.turn.set(0);
        self.serial.set(0);
        self.stop_requested.set(false);
        crate::flush::clear();
        self.tearing_down.set(false);
    }

    #[inline]
    pub(crate) fn exists(&self) -> bool {
        self.id.get() != LoopId::NONE
    }

    #[inline]
    pub(crate) fn next_serial(&self) -> u64 {
        add(&self.serial, 1)
    }

    #[inline]
    pub(crate) fn timers(&self) -> &'static dyn Timers {
        self.drivers.get().expect(NO_LOOP).timers
    }

    #[inline]
    pub(crate) fn io(&self) -> &'static dyn Io {
        self.drivers.get().expect(NO_LOOP).io
    }

    /// Lends the mailbox. The borrow is shared, and only `clear` wants it exclusively.
    #[inline]
    pub(crate) fn with_mailbox<R>(&self, use_it: impl FnOnce(&Mailbox) -> R) -> R {
        use_it(self.mailbox.borrow().as_ref().expect(NO_LOOP))
    }
}
