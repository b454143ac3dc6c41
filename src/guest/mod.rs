//! tokio as a guest: a runtime of its own for each loop, on the loop's thread.
//!
//! tokio has no descriptor to wait on, so it does the waiting for both. Everything here is a
//! `block_on`, of a future that is ready at once (a pass), after one round of tokio's tasks, or when
//! the loop has something to do (a wait).

mod budget;
mod clock;
mod runtime;
mod threads;

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use budget::Budget;
use clock::Clocks;
use phaseloop_executor::driver::{AroundJob, AroundSleep, Guest};
use phaseloop_io::IoDriver;
use phaseloop_timers::is_paused;
use runtime::Runtime;
pub(crate) use runtime::Settings;
use tokio::runtime::Handle;

/// How long a busy loop goes without a round of tokio's, when tokio has no task and so is seldom in use.
const BETWEEN_ROUNDS: Duration = Duration::from_micros(100);

pub(crate) struct Tokio {
    /// `None` if teardown could not replace it.
    runtime: RefCell<Option<Rc<Runtime>>>,
    poller: RawFd,
    settings: Settings,
    is_first: Cell<bool>,
    last_round: Cell<Instant>,
    budget: Budget,
    clocks: Clocks,
}

impl Tokio {
    /// `None` inside another runtime, which tasks will then use. `io` must outlive it.
    pub(crate) fn host(
        io: &IoDriver,
        settings: Settings,
        start_paused: bool,
    ) -> io::Result<Option<Rc<Self>>> {
        if !runtime::is_thread_free() {
            return Ok(None);
        }
        let poller = io.as_fd().as_raw_fd();
        let runtime = Runtime::new(poller, &settings, start_paused)?;
        let budget = Budget::default();
        runtime.enter(|| budget.refill());
        Ok(Some(Rc::new(Self {
            runtime: RefCell::new(Some(runtime.into())),
            poller,
            settings,
            is_first: Cell::new(true),
            last_round: Cell::new(Instant::now()),
            budget,
            clocks: Clocks::default(),
        })))
    }

    fn runtime(&self) -> Rc<Runtime> {
        self.runtime.borrow().clone().expect("it is used only while it is available")
    }

    /// Does `work`, which may move tokio's clock.
    fn with_runtime<R>(&self, work: impl FnOnce(&Runtime) -> R) -> R {
        let result = work(&self.runtime());
        self.clocks.keep_in_step();
        result
    }
}

impl Guest for Tokio {
    fn is_available(&self) -> bool {
        self.runtime.borrow().as_ref().is_some_and(|runtime| runtime.is_current())
    }

    fn around_a_job(&self) -> AroundJob {
        let handle = self.runtime.borrow().as_ref().map(|runtime| runtime.handle());
        Box::new(move |job| {
            let _context = handle.as_ref().map(Handle::enter);
            threads::note_job_context();
            job();
        })
    }

    fn enter(&self, pass: &mut dyn FnMut()) {
        self.clocks.note_activity();
        self.with_runtime(|runtime| runtime.enter(|| self.budget.during(pass)));
    }

    fn renew_budget(&self) -> usize {
        self.budget.renew()
    }

    fn spend(&self, cx: &Context<'_>) -> Poll<()> {
        ready!(tokio::task::coop::poll_proceed(&mut Context::from_waker(cx.waker())))
            .made_progress();
        Poll::Ready(())
    }

    fn run_once(&self, is_needed: bool) {
        let now = Instant::now();
        if is_needed || now - self.last_round.get() > BETWEEN_ROUNDS || is_paused() {
            self.last_round.set(now);
            self.clocks.note_activity();
            self.with_runtime(Runtime::run_one_round);
        }
    }

    fn wait(&self, around_sleep: AroundSleep, any_job_out: bool) {
        let until = self.clocks.next_step(any_job_out);
        if self.with_runtime(|runtime| runtime.run(until, around_sleep)) {
            self.clocks.note_idleness();
        }
    }

    fn follow_clock(&self) {
        self.clocks.keep_in_step();
    }

    fn paused_time(&self) -> Option<Instant> {
        self.clocks.following().map(Into::into)
    }

    fn saw_poller_readable(&self) -> bool {
        self.runtime().is_poller_readable()
    }

    fn current_task(&self) -> Option<u64> {
        // tokio does not give the number inside an id.
        tokio::task::try_id().map(|id| BuildHasherDefault::<DefaultHasher>::new().hash_one(id))
    }

    fn tasks(&self) -> usize {
        self.runtime.borrow().as_ref().map_or(0, |runtime| runtime.tasks())
    }

    /// The closes that this starts may want timers and sockets, so a new runtime takes over.
    fn drop_tasks(&self, limit: Option<Duration>) -> bool {
        if !self.is_first.take() && !self.runtime().has_tasks_or_threads() {
            return false;
        }
        self.clocks.forget();
        let Some(old) = self.runtime.take().and_then(Rc::into_inner) else { return false };
        old.shut_down(limit);
        if let Ok(new) = Runtime::new(self.poller, &self.settings, is_paused()) {
            self.runtime.replace(Some(new.into()));
            self.clocks.keep_in_step();
        }
        true
    }
}
