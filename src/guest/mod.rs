//! tokio as a guest: a runtime of its own for each loop, on the loop's thread.
//!
//! tokio has no descriptor to wait on, so it does the waiting for both. Everything here is a
//! `block_on`, of a future that is ready at once (a pass), after one round of tokio's tasks, or when
//! the loop has something to do (a wait).

mod budget;
mod clock;
mod runtime;

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use budget::Budget;
use clock::{Clocks, Step};
use phaseloop_executor::driver::{AroundJob, Guest, wake_on_work};
use phaseloop_io::IoDriver;
use runtime::{Runtime, Until};
use tokio::runtime::Handle;

use crate::threads::ThreadSettings;

/// How long a busy loop goes without a round of tokio's, when tokio has no task and so is seldom in use.
const BETWEEN_ROUNDS: Duration = Duration::from_micros(100);

pub(crate) struct Tokio {
    /// `None` if teardown could not replace it.
    runtime: RefCell<Option<Rc<Runtime>>>,
    poller: RawFd,
    threads: ThreadSettings,
    is_local: bool,
    is_first: Cell<bool>,
    last_round: Cell<Instant>,
    budget: Budget,
    clocks: Clocks,
}

impl Tokio {
    /// `None` inside another runtime, which tasks will then use. `io` must outlive it.
    pub(crate) fn host(
        io: &IoDriver,
        threads: &ThreadSettings,
        is_local: bool,
    ) -> io::Result<Option<Rc<Self>>> {
        if !runtime::is_thread_free() {
            return Ok(None);
        }
        let poller = io.as_fd().as_raw_fd();
        Ok(Some(Rc::new(Self {
            runtime: RefCell::new(Some(Runtime::new(poller, threads, is_local)?.into())),
            poller,
            threads: threads.clone(),
            is_local,
            is_first: Cell::new(true),
            last_round: Cell::new(Instant::now()),
            budget: Budget::default(),
            clocks: Clocks::default(),
        })))
    }

    fn runtime(&self) -> Rc<Runtime> {
        self.runtime.borrow().clone().expect("it is used only while it is available")
    }

    /// Does `work` with the two clocks in step, before and after.
    fn with_runtime<R>(&self, work: impl FnOnce(&Runtime) -> R) -> R {
        self.clocks.keep_in_step();
        let result = work(&self.runtime());
        self.clocks.keep_in_step();
        result
    }

    /// Pauses tokio's clock, if the loop's is.
    pub(crate) fn follow_clock(&self) {
        self.clocks.keep_in_step();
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
        if is_needed
            || now - self.last_round.get() > BETWEEN_ROUNDS
            || phaseloop_timers::is_paused()
        {
            self.last_round.set(now);
            self.clocks.note_activity();
            self.with_runtime(|runtime| runtime.run(Until::OneRound, |_| {}));
        }
    }

    fn wait(&self, any_job_out: bool, is_timed: bool) -> Option<Instant> {
        let listen = |waker: &_| wake_on_work(Some(waker));
        self.with_runtime(|runtime| match self.clocks.next_step(any_job_out) {
            Step::Run if is_timed => runtime.run(Until::Unparked(None), listen),
            Step::Run => runtime.run(Until::Woken, listen),
            Step::Wait(limit) => runtime.run(Until::Unparked(limit), listen),
            Step::Settle => {
                runtime.run(Until::Idle, listen);
                runtime.was_idle().then(|| self.clocks.note_idleness());
                None
            }
            Step::Moved => runtime.run(Until::OneRound, listen),
        })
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
    fn drop_tasks(&self, limit: Duration) -> bool {
        if !self.is_first.take() && self.tasks() == 0 {
            return false;
        }
        self.clocks.forget();
        let Some(old) = self.runtime.take().and_then(Rc::into_inner) else { return false };
        old.shut_down(limit);
        self.runtime
            .replace(Runtime::new(self.poller, &self.threads, self.is_local).ok().map(Rc::new));
        true
    }
}
