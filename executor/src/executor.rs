//! A loop's life from outside: set it up, run it, drop it.

use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe, Location};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use crate::driver::{Io, Timers};
use crate::key::LoopId;
use crate::pool::Pool;
use crate::remote::{Mailbox, registry};
use crate::report::LoopError;
use crate::state::{Drivers, current_loop, state};
use crate::task::{Role, Task};
use crate::turn::RunMode;

/// What an [`Executor`] is made from.
pub struct Config {
    /// The source of the timers phase.
    pub timers: &'static dyn Timers,
    /// The source of the poll phase.
    pub io: &'static dyn Io,
    /// Ends an [`Io::wait`], from any thread.
    pub bell: Waker,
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
    this_thread_only: PhantomData<*const ()>,
}

impl Executor {
    /// Fails if this thread has a loop already.
    pub fn check_thread_is_free() -> io::Result<()> {
        let problem = if Self::is_running() {
            "this thread is already running a phaseloop loop: a run cannot be nested inside a \
             task, so await the future instead"
        } else if state().exists() || state().tearing_down.get() {
            "this thread already has a phaseloop loop: use that one, or drop it first"
        } else {
            return Ok(());
        };
        Err(io::Error::new(io::ErrorKind::AlreadyExists, problem))
    }

    /// Whether this thread is inside a run.
    pub fn is_running() -> bool {
        state().running.get()
    }

    /// Gives this thread a loop.
    pub fn new(config: Config) -> io::Result<Self> {
        Self::check_thread_is_free()?;
        let state = state();
        state.pool.replace(Some(Pool::new(&config)));
        let mailbox = Arc::new(Mailbox::new(config.bell));
        state.id.set(registry().register(mailbox.clone())?);
        state.mailbox.replace(Some(mailbox));
        state.error_hook.replace(Some(config.error_hook));
        state.drivers.set(Some(Drivers { timers: config.timers, io: config.io }));
        Ok(Self { cleanup_limit: config.cleanup_limit, this_thread_only: PhantomData })
    }

    /// Runs the loop, and says whether it is still alive.
    pub fn run(&self, mode: RunMode) -> bool {
        state().run(mode)
    }

    /// Runs the loop until `future` is ready, or has panicked.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> std::thread::Result<F::Output> {
        let state = state();
        // A nested call must fail before it adds a task.
        drop(state.enter());
        let mut output = None;
        let root = async { output = Some(future.await) };
        let panic = Task::scoped(root, Location::caller(), |task| {
            let root = Root(state.tasks.at(state.tasks.admit(task, Role::Root)));
            while !root.0.is_done() {
                state.run(RunMode::Default);
            }
            root.0.take_panic()
        });
        panic.map_or_else(|| Ok(output.expect("only its own end finishes the root task")), Err)
    }

    /// From now on, rings the bell when the loop gains work between runs.
    pub fn embed(&self) {
        state().embed();
    }

    /// How long a host may wait before the next run. `None` is for ever.
    pub fn next_timeout(&self) -> Option<Duration> {
        state().next_timeout()
    }
}

/// Takes `block_on`'s task out of the loop, even if the run unwinds.
struct Root(Task);

impl Drop for Root {
    fn drop(&mut self) {
        state().tasks.cancel(&self.0);
        state().tasks.detach(&self.0);
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        // `process::exit` drops thread-locals in the middle of a poll, which never resumes.
        if Self::is_running() {
            return;
        }
        let state = state();
        let torn_down =
            panic::catch_unwind(AssertUnwindSafe(|| state.tear_down(self.cleanup_limit)));
        // First, so that whatever is dropped from here on finds its loop gone.
        registry().deregister(state.id.replace(LoopId::NONE));
        state.clear();
        if let Err(payload) = torn_down
            && !std::thread::panicking()
        {
            panic::resume_unwind(payload);
        }
    }
}

/// Ends the current run once its turn has finished. Poll does not wait in that turn.
///
/// Called between runs, it makes the next one return at once. `block_on` has an output to deliver,
/// so it goes on regardless.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn stop() {
    current_loop().stop_requested.set(true);
}

/// How many turns this thread's loop has started: 0 before the first, or if there is no loop.
pub fn turn() -> u64 {
    state().turn.get()
}

/// Whether anything keeps this thread's loop running.
///
/// That is a referenced task, an active referenced handle, a request, a pending entry, an unsent
/// byte or an unfinished close. [`inspect::snapshot`](crate::inspect::snapshot) says which.
pub fn is_alive() -> bool {
    state().exists() && state().is_alive()
}
