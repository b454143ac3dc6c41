//! Ending a test that is stuck or overdue, with a listing that says why.
//!
//! It takes a thread, since a loop that is stuck does nothing, and a simulated one knows no real time.

use std::io::Write;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use phaseloop_executor::Executor;

use super::deadlock::Standstill;
use crate::Remote;
use crate::inspect::{self, TaskState};
use crate::raw::Waiter;

const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// A loop that has not answered after this long never will.
const UNRESPONSIVE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Watchdog(Arc<Shared>);

struct Shared {
    remote: Remote,
    timeout: Option<(Duration, Instant)>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    has_thread: bool,
    is_over: bool,
    standstill: Option<Arc<Standstill>>,
    test: Option<Waiter>,
    failure: Option<String>,
}

impl Watchdog {
    pub(super) fn new(remote: Remote, timeout: Option<Duration>) -> Self {
        let timeout = timeout.and_then(|limit| Some((limit, Instant::now().checked_add(limit)?)));
        let watchdog = Self(Arc::new(Shared {
            remote,
            timeout,
            state: Mutex::default(),
            changed: Condvar::new(),
        }));
        timeout.inspect(|_| watchdog.start_thread());
        watchdog
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `test`, unless it is failed first.
    pub(super) async fn guard<F: Future>(&self, test: F) -> Result<F::Output, String> {
        let mut test = std::pin::pin!(test);
        std::future::poll_fn(|cx| {
            let mut state = self.state();
            state.test = Some(Waiter::new(cx.waker()));
            let failure = state.failure.take();
            drop(state);
            failure.map_or_else(|| test.as_mut().poll(cx).map(Ok), |failure| Err(failure).into())
        })
        .await
    }

    /// Ends the test now.
    pub(super) fn fail(&self, why: String) {
        let mut state = self.state();
        state.failure.get_or_insert(why);
        state.test.take().into_iter().for_each(Waiter::wake);
    }

    /// Whether the loop is in a wait that only another thread can end.
    pub(super) fn set_standstill(&self, on: bool) {
        self.state().standstill = on.then(|| Standstill::begin(Executor::is_reachable()).into());
        if on {
            self.start_thread();
            self.0.changed.notify_one();
        }
    }

    pub(super) fn stop(&self) {
        self.state().is_over = true;
        self.0.changed.notify_one();
    }

    fn start_thread(&self) {
        let mut state = self.state();
        if !std::mem::replace(&mut state.has_thread, true) && !state.is_over {
            let (this, builder) =
                (self.clone(), thread::Builder::new().name(super::deadlock::WATCHDOG.into()));
            builder.spawn(move || this.watch()).expect("a thread to watch the test");
        }
    }

    fn watch(&self) {
        let Some(verdict) = self.wait_for_verdict() else { return };
        let (this, why) = (self.clone(), verdict.clone());
        drop(self.0.remote.spawn(async move {
            let mut listing = inspect::snapshot();
            listing.tasks.retain(|task| task.state != TaskState::Running);
            this.fail(format!("{why}:\n{listing}"));
        }));
        let waited =
            self.0.changed.wait_timeout_while(self.state(), UNRESPONSIVE, |state| !state.is_over);
        if waited.is_ok_and(|(_, waited)| waited.timed_out()) {
            // Not `eprintln!`, whose output the harness shows only once the test has ended.
            drop(writeln!(
                std::io::stderr(),
                "phaseloop: {verdict}, and a task is blocking its thread"
            ));
        }
    }

    fn wait_for_verdict(&self) -> Option<String> {
        loop {
            let left = self
                .0
                .timeout
                .map_or(Duration::MAX, |(_, at)| at.saturating_duration_since(Instant::now()));
            let is_idle = |state: &mut State| !state.is_over && state.standstill.is_none();
            let (state, _) = self.0.changed.wait_timeout_while(self.state(), left, is_idle).ok()?;
            let (is_over, standstill) = (state.is_over, state.standstill.clone());
            drop(state);
            if is_over {
                return None;
            } else if let Some((limit, _)) = self.0.timeout.filter(|(_, at)| *at <= Instant::now())
            {
                return Some(format!("the test has not ended after {limit:?}"));
            }
            let Some(standstill) = standstill else { continue };
            let is_the_same =
                || self.state().standstill.as_ref().is_some_and(|it| Arc::ptr_eq(it, &standstill));
            if standstill.is_a_deadlock(BETWEEN_LOOKS) && is_the_same() {
                return Some("the test is stuck, since nothing can ever run again".into());
            }
        }
    }
}
