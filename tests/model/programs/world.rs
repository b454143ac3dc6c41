//! What a random program can do.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::future::poll_fn;
use std::panic::resume_unwind;
use std::rc::{Rc, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{io, mem, thread};

use fastrand::Rng;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, select};
use phaseloop::time::{Timer, sleep};
use phaseloop::{
    Closed, Closing, JoinHandle, OnClose, Phase, Remote, TaskGroup, on_close, spawn, yield_now,
};

use super::elsewhere::Elsewhere;
use super::ledger::{Ledger, Token};

/// The text of an error that is part of the program.
pub(super) const PLANNED: &str = "planned";

thread_local! {
    /// For outputs, which must be `Send`.
    static WORLD: RefCell<Weak<World>> = RefCell::default();
}

pub(super) struct World {
    rng: RefCell<Rng>,
    ledger: Ledger,
    /// How many more things may be created, which makes every program finite.
    fuel: Cell<u32>,
    elsewhere: Elsewhere,
    /// Whether the loop goes on without waiting for the other thread. Such a seed may not replay.
    races: Cell<bool>,
    /// What belongs to no task, for any of them to take. `None` once the program is ending.
    shelf: RefCell<Option<Vec<Thing>>>,
    /// Every waker that ever parked, so most are stale.
    wakers: RefCell<Vec<Waker>>,
    /// The values whose `on_close` body has yet to start.
    bodies_owed: RefCell<BTreeSet<usize>>,
    unresolved_closes: Cell<usize>,
    forgotten_handles: Cell<usize>,
    kept_past_the_loop: RefCell<Vec<Thing>>,
}

pub(super) enum Thing {
    /// With the number of its future's token.
    Task(JoinHandle<Trap>, usize),
    Value(OnClose<Token>),
    Group(TaskGroup),
    Timer(Timer),
}

/// A token whose destructor may do anything that a task can do without waiting, and then panic.
pub(super) struct Trap {
    _token: Token,
    is_armed: bool,
}

impl Drop for Trap {
    fn drop(&mut self) {
        if let Some(world) = WORLD.with_borrow(Weak::upgrade).filter(|_| self.is_armed) {
            world.act();
            if world.one_in(3) && !thread::panicking() {
                world.panic();
            }
        }
    }
}

/// Whether a task may wait for a wake that never comes. One that a close waits for may not.
#[derive(Clone, Copy, PartialEq)]
enum Waits {
    Briefly,
    Indefinitely,
}

impl World {
    pub(super) fn enter(mut rng: Rng, ledger: Ledger) -> Rc<Self> {
        let world = Rc::new(Self {
            fuel: Cell::new(rng.u32(10..300)),
            races: Cell::new(rng.u8(..4) == 0),
            rng: RefCell::new(rng),
            ledger,
            elsewhere: Elsewhere::start(),
            shelf: RefCell::new(Some(Vec::new())),
            wakers: RefCell::default(),
            bodies_owed: RefCell::default(),
            unresolved_closes: Cell::new(0),
            forgotten_handles: Cell::new(0),
            kept_past_the_loop: RefCell::default(),
        });
        WORLD.set(Rc::downgrade(&world));
        world
    }

    // ---- Acting ----

    /// Does one thing that needs no waiting.
    pub(super) fn act(self: &Rc<Self>) {
        match self.below(8) {
            0..4 => self.make().into_iter().for_each(|thing| self.shelve(thing)),
            4..7 => self.unshelve().into_iter().for_each(|thing| self.dispose_of(thing)),
            _ => self.wake_someone(),
        }
    }

    fn make(self: &Rc<Self>) -> Option<Thing> {
        self.fuel.set(self.fuel.get().checked_sub(1)?);
        Some(match self.below(10) {
            0..5 => {
                let (future, number) = self.script(Waits::Indefinitely);
                let task = spawn(future);
                task.set_ref(!self.one_in(5));
                if self.one_in(3) {
                    self.observe(task.closed(), || true);
                }
                Thing::Task(task, number)
            }
            5..8 => Thing::Value(self.value()),
            8 => {
                let group = TaskGroup::new();
                (0..self.below(3)).for_each(|_| drop(group.spawn(self.script(Waits::Briefly).0)));
                Thing::Group(group)
            }
            _ => {
                let timer = Timer::new();
                timer.start(self.a_while());
                Thing::Timer(timer)
            }
        })
    }

    fn value(self: &Rc<Self>) -> OnClose<Token> {
        let (world, token) = (self.clone(), self.ledger.roaming("a value"));
        let (number, nested) = (token.number, Rc::new(RefCell::new(None::<Closed>)));
        self.bodies_owed.borrow_mut().insert(number);
        let started_by_the_body = nested.clone();
        let value = on_close(token, async move |_token| {
            world.ledger.require(world.bodies_owed.borrow_mut().remove(&number), "a body is owed");
            if let Some(Thing::Value(inner)) = world.make() {
                started_by_the_body.replace(Some(inner.closed()));
            }
            // rustc leaks a block's result if a local's destructor then panics, so this goes first.
            let (mut steps, _) = world.script(Waits::Briefly);
            (&mut steps).await;
            drop(steps);
            if world.one_in(5) { Err(io::Error::other(PLANNED)) } else { Ok(()) }
        });
        let world = self.clone();
        self.observe(value.closed(), move || {
            // Teardown closes a value that is held outside the loop, which then keeps its token.
            let is_kept = |thing: &Thing| matches!(thing, Thing::Value(it) if it.number == number);
            world.kept_past_the_loop.borrow().iter().any(is_kept)
                || !world.ledger.is_live(number) && nested.take().is_none_or(|it| it.is_closed())
        });
        value
    }

    fn dispose_of(self: &Rc<Self>, thing: Thing) {
        match (self.below(9), thing) {
            (0, thing) => self.on_another_thread(|| drop(thing)),
            (1, thing) => self.on_another_thread(|| drop(thing.close())),
            (2, thing) => drop(self.close(thing)),
            (3, Thing::Task(task, number)) => {
                task.abort();
                self.shelve(Thing::Task(task, number));
            }
            (4, Thing::Task(task, _)) => self.on_another_thread(move || task.abort()),
            (5, Thing::Task(task, _)) => mem::forget(task),
            (3, Thing::Value(value)) => {
                self.bodies_owed.borrow_mut().remove(&value.into_inner().number);
            }
            (3, handle @ (Thing::Group(_) | Thing::Timer(_))) => {
                self.forgotten_handles.update(|count| count + 1);
                mem::forget(handle);
            }
            (6, thing) => {
                let (remote, token) = (Remote::current(), self.ledger.roaming("a remote future"));
                self.on_another_thread(move || drop(remote.spawn(async { drop(token) })));
                drop(thing);
            }
            (_, thing) => drop(thing),
        }
    }

    fn close(&self, thing: Thing) -> Closing {
        let closing = thing.close();
        if self.one_in(4) { closing.within(self.a_while()) } else { closing }
    }

    fn wake_someone(&self) {
        let count = self.wakers.borrow().len();
        if count > 0 {
            let waker = self.wakers.borrow()[self.below(count)].clone();
            if self.one_in(2) { waker.wake() } else { self.on_another_thread(|| waker.wake()) }
        }
    }

    /// Without the panic hook, so that nothing is printed.
    fn panic(&self) -> ! {
        resume_unwind(Box::new(self.ledger.local("a panic's payload")))
    }

    fn on_another_thread(&self, call: impl FnOnce() + Send + 'static) {
        self.elsewhere.run(call);
        if !self.races.get() {
            self.elsewhere.catch_up();
        }
    }

    // ---- Waiting ----

    /// A future of random steps, and the number of the token that it holds.
    fn script(self: &Rc<Self>, waits: Waits) -> (LocalBoxFuture<'static, Trap>, usize) {
        let (world, token) = (self.clone(), self.ledger.local("a future"));
        let number = token.number;
        let trap = self.trap(token);
        let steps = async move {
            let mut held = Vec::new();
            for _ in 0..world.below(8) {
                match world.below(16) {
                    0..3 => held.extend(world.make()),
                    3..5 => held.extend(world.unshelve()),
                    5..8 => world.act(),
                    8..12 => world.pause(waits).await,
                    12..15 => world.see_off(held.pop(), waits).await,
                    _ => world.panic(),
                }
            }
            world.trap(world.ledger.local("an output"))
        };
        // Unlike a local of the block, this is dropped after the last poll, not during it.
        let mut steps = steps.boxed_local();
        let future = poll_fn(move |cx| {
            let _held = &trap;
            steps.poll_unpin(cx)
        });
        (future.boxed_local(), number)
    }

    async fn pause(&self, waits: Waits) {
        match self.below(4) {
            0 => yield_now().await,
            1 => sleep(self.a_while()).await,
            2 if waits == Waits::Indefinitely && self.shelf.borrow().is_some() => self.park().await,
            _ => Phase::ALL[self.below(Phase::ALL.len())].next().await,
        }
    }

    async fn park(&self) {
        let mut has_parked = false;
        poll_fn(|cx| {
            self.wakers.borrow_mut().push(cx.waker().clone());
            if mem::replace(&mut has_parked, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Joins it, or awaits its close.
    async fn see_off(&self, thing: Option<Thing>, waits: Waits) {
        match thing {
            Some(Thing::Task(task, number)) if self.one_in(2) => {
                let joined = task.map(|_| {
                    self.ledger.require(!self.ledger.is_live(number), "a joined future has gone");
                });
                // Tasks can end up joining each other, so this gives up sooner or later.
                select(joined, self.pause(waits).boxed_local()).await;
            }
            Some(thing) => {
                let future = if let Thing::Task(_, number) = thing { Some(number) } else { None };
                let closing = self.close(thing);
                if self.one_in(2) {
                    self.pause(waits).await;
                }
                drop(closing.await);
                self.note_a_close(future.is_none_or(|number| !self.ledger.is_live(number)));
            }
            None => {}
        }
    }

    fn observe(self: &Rc<Self>, closed: Closed, all_is_over: impl FnOnce() -> bool + 'static) {
        let world = self.clone();
        self.unresolved_closes.update(|count| count + 1);
        spawn(async move {
            // It joins the wakers, so that it is also polled in the wrong phases.
            let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
            world.wakers.borrow_mut().push(waker);
            drop(closed.clone().await);
            world.note_a_close(closed.is_closed() && all_is_over());
            world.unresolved_closes.update(|count| count - 1);
        });
    }

    fn note_a_close(&self, all_is_over: bool) {
        let phase = Phase::current();
        self.ledger.require(phase == Some(Phase::Closing), "a close resolves in the closing phase");
        self.ledger.require(all_is_over, "a close resolves after all that it covers");
    }

    // ---- The shelf ----

    fn shelve(&self, thing: Thing) {
        if let Some(shelf) = &mut *self.shelf.borrow_mut() {
            shelf.push(thing);
        }
    }

    fn unshelve(&self) -> Option<Thing> {
        let mut shelf = self.shelf.borrow_mut();
        let shelf = shelf.as_mut().filter(|shelf| !shelf.is_empty())?;
        Some(shelf.swap_remove(self.below(shelf.len())))
    }

    // ---- Ending ----

    pub(super) fn stop_racing(&self) {
        self.races.set(false);
        self.elsewhere.catch_up();
    }

    pub(super) fn empty_the_shelf(&self) -> Vec<Thing> {
        self.shelf.take().unwrap_or_default()
    }

    /// Keeps it until the loop has gone, so that its bodies cannot run.
    pub(super) fn excuse_what_is_shelved(&self) {
        let shelved = self.empty_the_shelf();
        for thing in &shelved {
            if let Thing::Value(value) = thing {
                self.bodies_owed.borrow_mut().remove(&value.number);
            }
        }
        self.kept_past_the_loop.replace(shelved);
    }

    pub(super) fn wake_everyone(&self) {
        self.wakers.borrow().iter().for_each(Waker::wake_by_ref);
    }

    pub(super) fn unresolved_closes(&self) -> usize {
        self.unresolved_closes.get()
    }

    pub(super) fn forgotten_handles(&self) -> usize {
        self.forgotten_handles.get()
    }

    /// After the loop has gone.
    pub(super) fn leave(self: Rc<Self>) {
        self.wake_everyone();
        let kept = self.kept_past_the_loop.take();
        if self.one_in(2) {
            drop(kept)
        } else {
            self.on_another_thread(|| drop(kept))
        }
        self.ledger.require(self.bodies_owed.borrow().is_empty(), "every body runs");
        self.ledger.require(Rc::strong_count(&self) == 1, "no closure or future is leaked");
    }

    // ---- Chance ----

    fn trap(&self, token: Token) -> Trap {
        Trap { _token: token, is_armed: self.one_in(3) }
    }

    fn below(&self, bound: usize) -> usize {
        self.rng.borrow_mut().usize(..bound)
    }

    fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn a_while(&self) -> Duration {
        Duration::from_millis(self.below(5) as u64)
    }
}

impl Thing {
    fn close(self) -> Closing {
        match self {
            Self::Task(task, _) => task.close(),
            Self::Value(value) => value.close(),
            Self::Group(group) => group.close(),
            Self::Timer(timer) => timer.close(),
        }
    }
}
