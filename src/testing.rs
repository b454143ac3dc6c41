//! What `#[phaseloop::test]` runs.

use std::cell::RefCell;
use std::panic;
use std::rc::Rc;
use std::time::Duration;

use crate::inspect::{self, HandleInfo, HandleState};
use crate::time::real_sleep;
use crate::{Builder, Loop, LoopError, LoopErrorKind, RunMode};

/// Runs a test on a loop of its own, and fails it for what would otherwise only be printed: the panic
/// of a detached task, or a close error that nobody saw. An error that only says that a peer left
/// does not count.
///
/// `#[phaseloop::test]` uses this. Use it directly to give the loop other settings.
#[derive(Debug, Default)]
#[must_use]
pub struct Test {
    builder: Builder,
    leak_check: bool,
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

    /// Whether the test fails if a handle is still open when it ends.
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
        let faults = Rc::new(RefCell::new(Vec::new()));
        let hook = {
            let faults = faults.clone();
            move |error: &LoopError| match error.kind() {
                LoopErrorKind::Panic | LoopErrorKind::Close | LoopErrorKind::Request
                    if !error.is_peer_departure() =>
                {
                    faults.borrow_mut().push(error.to_string());
                }
                _ => error.print(),
            }
        };
        let cleanup_limit = self.builder.cleanup_limit;
        let event_loop = self.builder.on_error(hook).build().expect("a loop for the test");
        let output = event_loop.try_block_on(test);
        if self.leak_check {
            finish_closes(&event_loop, cleanup_limit);
            faults.borrow_mut().extend(leaks());
        }
        drop(event_loop);

        let faults = faults.take().join("\n");
        let output = output.unwrap_or_else(|payload| {
            if !faults.is_empty() {
                eprintln!("{faults}");
            }
            panic::resume_unwind(payload)
        });
        assert!(faults.is_empty(), "{faults}");
        output
    }
}

/// Gives the closes that have begun up to `limit`, since what they hold has not been leaked.
fn finish_closes(event_loop: &Loop, limit: Duration) {
    // Tasks that were cancelled at the very end have yet to drop what they hold.
    event_loop.run(RunMode::NoWait);
    let is_draining = |handle: &HandleInfo| handle.state == HandleState::Draining;
    let time_limit = crate::spawn(real_sleep(limit));
    while time_limit.is_active() && inspect::handles().iter().any(is_draining) {
        event_loop.run(RunMode::Once);
    }
}

fn leaks() -> Option<String> {
    let mut open = inspect::snapshot();
    open.handles
        .retain(|handle| matches!(handle.state, HandleState::Active | HandleState::Stopped));
    open.tasks.clear();
    open.requests.clear();
    (!open.handles.is_empty())
        .then(|| format!("the test leaked handles, which are still open:\n{open}"))
}

/// The builder's error hook is replaced.
impl From<Builder> for Test {
    fn from(builder: Builder) -> Self {
        Self { builder, leak_check: false }
    }
}
