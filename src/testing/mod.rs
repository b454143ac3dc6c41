//! What `#[phaseloop::test]` runs.

mod deadlock;
#[cfg(feature = "sim")]
mod seeds;
mod watchdog;

use std::cell::{OnceCell, RefCell};
use std::panic;
use std::rc::Rc;
use std::time::Duration;

use crate::inspect::{self, HandleInfo, HandleState};
use crate::raw::{Site, spawn_internal};
use crate::time::real_sleep;
use crate::{Builder, Loop, LoopError, LoopErrorKind, RunMode};
use watchdog::Watchdog;

/// Runs a test on a loop of its own, and fails it for what would otherwise only be printed: the panic
/// of a detached task, or a close error that nobody saw. An error that only says that a peer left
/// does not count.
///
/// On a paused clock or in a simulation, it fails at once if nothing can ever run again, with a listing
/// of what each task waits for. That is never while a real socket is waited for, or while a thread runs
/// that might have a task's waker, which only Linux can tell of.
///
/// `#[phaseloop::test]` uses this. Use it directly to give the loop other settings.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Test {
    builder: Builder,
    leak_check: bool,
    timeout: Option<Duration>,
}

impl Test {
    /// A test with the default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the clock starts paused.
    pub fn start_paused(self, paused: bool) -> Self {
        Self { builder: self.builder.start_paused(paused), ..self }
    }

    /// [`Builder::local_flavor`].
    pub fn local_flavor(self, on: bool) -> Self {
        Self { builder: self.builder.local_flavor(on), ..self }
    }

    /// [`Builder::name`].
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { builder: self.builder.name(name), ..self }
    }

    /// Fails the test, with a listing of what each task waits for, if it takes longer in real time.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Whether the test fails if a handle is still open, or a referenced task still running, when it ends.
    pub fn leak_check(self, leak_check: bool) -> Self {
        Self { leak_check, ..self }
    }

    /// Runs `test`, and tears the loop down.
    ///
    /// # Panics
    ///
    /// If the test fails.
    #[track_caller]
    pub fn run<F: Future>(self, test: F) -> F::Output {
        let (site, test) = (std::panic::Location::caller(), Box::pin(test));
        #[cfg(feature = "sim")]
        let result = match self.builder.seed {
            Some(seed) => seeds::naming(seed, || self.run_at(site, test, true)),
            None => self.run_at(site, test, false),
        };
        #[cfg(not(feature = "sim"))]
        let result = self.run_at(site, test, false);
        // Not in a closure, so that the panic has the test's own line.
        match result {
            Ok(output) => output,
            Err(faults) => panic!("{faults}"),
        }
    }

    /// An error is the text of the faults. A panic of the test itself goes on.
    fn run_at<F: Future>(
        self,
        site: Site,
        test: F,
        is_simulated: bool,
    ) -> Result<F::Output, String> {
        let (faults, watchdog) =
            (Rc::new(RefCell::new(Vec::new())), Rc::new(OnceCell::<Watchdog>::new()));
        let hook = {
            let (faults, watchdog) = (faults.clone(), watchdog.clone());
            move |error: &LoopError| {
                use LoopErrorKind::{Close, Host, Panic, Request};
                if !matches!(error.kind(), Panic | Close | Request | Host)
                    || error.is_peer_departure()
                {
                    return error.print();
                }
                faults.borrow_mut().push(error.to_string());
                // The other hosts might go on trying for ever.
                watchdog.get().filter(|_| is_simulated).inspect(|it| it.fail(String::new()));
            }
        };
        let cleanup_limit = self.builder.cleanup_limit;
        let event_loop = self.builder.on_error(hook).build().expect("a loop for the test");
        let watchdog =
            watchdog.get_or_init(|| Watchdog::new(event_loop.remote(), self.timeout)).clone();
        event_loop.executor.disregard_remotes();
        let told = watchdog.clone();
        event_loop.executor.on_standstill(Rc::new(move |on| told.set_standstill(on)));

        let output = event_loop.executor.block_on_at(site, watchdog.guard(test));
        watchdog.stop();
        if let Ok(Err(why)) = &output {
            faults.borrow_mut().extend(Some(why.clone()).filter(|why| !why.is_empty()));
        } else if self.leak_check {
            finish_closes(&event_loop, cleanup_limit);
            faults.borrow_mut().extend(leaks());
        }
        #[cfg(feature = "sim")]
        phaseloop_io::sim::Host::drop_programs();
        drop(event_loop);

        let faults = faults.take().join("\n");
        let output = output.unwrap_or_else(|payload| {
            if !faults.is_empty() {
                eprintln!("{faults}");
            }
            panic::resume_unwind(payload)
        });
        output.ok().filter(|_| faults.is_empty()).ok_or(faults)
    }
}

/// Gives the closes that have begun up to `limit`, since what they hold has not been leaked.
fn finish_closes(event_loop: &Loop, limit: Duration) {
    // Tasks that were cancelled at the very end have yet to drop what they hold.
    event_loop.run(RunMode::NoWait);
    let is_draining = |handle: &HandleInfo| handle.state == HandleState::Draining;
    let time_limit = spawn_internal(real_sleep(limit));
    while time_limit.is_active() && inspect::handles().iter().any(is_draining) {
        event_loop.run(RunMode::Once);
    }
}

fn leaks() -> Option<String> {
    let mut open = inspect::snapshot();
    open.handles
        .retain(|handle| matches!(handle.state, HandleState::Active | HandleState::Stopped));
    open.requests.clear();
    let what = match (open.handles.is_empty(), open.tasks.iter().all(|task| !task.referenced)) {
        (true, true) => return None,
        (false, true) => "handles, which are still open",
        (true, false) => "tasks, which are still running",
        (false, false) => "handles, which are still open, and tasks, which are still running",
    };
    Some(format!("the test leaked {what}:\n{open}"))
}

/// The builder's error hook is replaced.
impl From<Builder> for Test {
    fn from(builder: Builder) -> Self {
        Self { builder, ..Self::default() }
    }
}
