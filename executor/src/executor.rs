//! A loop's life from outside: set it up, run it, drop it.

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use crate::driver::{self, Guest, Io, Timers};
use crate::error::{self, LoopError};
use crate::id::Site;
use crate::pool::Threads;
use crate::task::{self, Role, Task};
use crate::turn::{self, RunMode, Running};
use crate::{
    flush, guest, handle, id, inspect, mailbox, phase, phases, pool, request, teardown, yielding,
};

/// What an [`Executor`] is made from.
pub struct Config {
    /// The source of the timers phase.
    pub timers: &'static dyn Timers,
    /// The source of the poll phase.
    pub io: &'static dyn Io,
    /// Ends an [`Io::wait`], from any thread.
    pub notifier: Waker,
    /// Takes the errors that nobody else has seen.
    pub error_hook: Rc<dyn Fn(&LoopError)>,
    /// How long teardown lets `on_close` bodies run.
    pub cleanup_limit: Duration,
    /// The most threads that `spawn_blocking` may use.
    pub blocking_threads: usize,
    /// The most threads that file work may use.
    pub file_threads: usize,
    /// The most threads that name lookups may use.
    pub lookup_threads: usize,
    /// How those threads start.
    pub threads: Threads,
    /// How long the poll phase looks for events before it sleeps.
    pub busy_poll: Duration,
    /// What to call before a wait, and after it.
    pub park_hooks: [Option<Rc<dyn Fn()>>; 2],
    /// The runtime to host.
    pub guest: Option<Rc<dyn Guest>>,
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").finish_non_exhaustive()
    }
}

/// The owner of this thread's loop. Dropping it tears the loop down.
#[derive(Debug)]
pub struct Executor {
    cleanup_limit: Duration,
    /// How long teardown waits for blocking jobs.
    pub job_limit: Duration,
    this_thread_only: PhantomData<*const ()>,
}

impl Executor {
    /// Fails if this thread has a loop already.
    pub fn check_thread_is_free() -> io::Result<()> {
        let problem = if Self::is_running() {
            "this thread is already running a phaseloop loop: a run cannot be nested inside a \
             task, so await the future instead"
        } else if driver::is_installed() {
            "this thread already has a phaseloop loop: use that one, or drop it first"
        } else {
            return Ok(());
        };
        Err(io::Error::new(io::ErrorKind::AlreadyExists, problem))
    }

    /// Whether this thread is inside a run.
    pub fn is_running() -> bool {
        turn::is_running()
    }

    /// Gives this thread a loop.
    pub fn new(config: Config) -> io::Result<Self> {
        Self::check_thread_is_free()?;
        mailbox::open(config.notifier)?;
        pool::install(
            config.blocking_threads,
            config.file_threads,
            config.lookup_threads,
            &config.threads,
        );
        guest::install(config.guest);
        turn::wait::BUSY_POLL.set(config.busy_poll);
        turn::park::set_hooks(config.park_hooks);
        error::set_hook(Some(config.error_hook));
        driver::install(Some((config.timers, config.io)));
        Ok(Self {
            cleanup_limit: config.cleanup_limit,
            job_limit: Duration::MAX,
            this_thread_only: PhantomData,
        })
    }

    /// Runs the loop, and says whether it is still alive.
    pub fn run(&self, mode: RunMode) -> bool {
        running(|| turn::run(mode))
    }

    /// Runs the loop until `future` is ready, or has panicked.
    pub fn block_on_at<F: Future>(&self, site: Site, future: F) -> std::thread::Result<F::Output> {
        block_on(site, future)
    }

    /// From now on, wakes the notifier when the loop gains work between runs.
    pub fn embed(&self) {
        turn::embed();
    }

    /// Calls `hook` with true before each wait that only another thread can end, and with false after.
    pub fn on_standstill(&self, hook: Rc<dyn Fn(bool)>) {
        turn::sleep::STANDSTILL_HOOK.replace(Some(hook));
    }

    /// Whether another thread may have a way to wake the loop: a waker, a `Remote` or a `NotifySender`.
    pub fn is_reachable() -> bool {
        task::has_lent_a_waker()
            || id::IS_SHARED.get()
            || guest::get().is_some_and(|it| it.tasks() > 0)
    }

    /// Says that the `Remote`s made so far have gone only to the loop's own threads.
    pub fn disregard_remotes(&self) {
        id::IS_SHARED.set(false);
    }

    /// How long an outer loop may wait before the next run. `None` is for ever.
    pub fn next_timeout(&self) -> Option<Duration> {
        turn::next_timeout()
    }
}

pub(crate) fn block_on<F: Future>(site: Site, future: F) -> std::thread::Result<F::Output> {
    // A nested call must fail before it adds a task.
    drop(Running::begin());
    let mut output = None;
    let root = async {
        let _stop = StopOnDrop;
        output = Some(yielding::as_main(future).await);
    };
    let panic = Task::scoped(root, site, |task| {
        let root = Root(task.clone());
        task.start(Role::Root);
        while !root.0.is_done() {
            running(|| turn::run(RunMode::Default));
        }
        root.0.take_panic()
    });
    panic.map_or_else(|| Ok(output.expect("only its own end finishes the root task")), Err)
}

fn running<R>(work: impl FnOnce() -> R) -> R {
    let _running = (Running::begin(), inspect::TimedRun::begin());
    work()
}

struct StopOnDrop;

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        turn::stop();
    }
}

/// Takes `block_on`'s task out of the loop, even if the run unwinds.
struct Root(Task);

impl Drop for Root {
    fn drop(&mut self) {
        self.0.cancel();
        self.0.detach();
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // `process::exit` drops thread-locals in the middle of a poll, which never resumes.
        if Self::is_running() {
            return;
        }
        let tear_down = || running(|| teardown::tear_down(self.cleanup_limit, self.job_limit));
        let torn_down = panic::catch_unwind(AssertUnwindSafe(tear_down));
        // First, so that whatever is dropped from here on finds its loop gone.
        mailbox::close();
        let parts = [
            || guest::install(None),
            inspect::clear,
            turn::clear,
            flush::clear,
            phases::clear,
            yielding::clear,
            handle::clear,
            task::clear,
            pool::clear,
            request::clear,
            phase::clear,
            id::clear,
            #[cfg(feature = "sim")]
            crate::simulation::clear,
        ];
        parts.iter().for_each(|clear| clear());
        error::set_hook(None);
        driver::install(None);
        if let Err(payload) = torn_down
            && !std::thread::panicking()
        {
            panic::resume_unwind(payload);
        }
    }
}
