//! Jobs in a simulation. They run on real threads, but the loop waits for each while it does, and hears
//! of its end at a moment that the seed decides. So real time decides nothing.

use std::ops::RangeInclusive;
use std::panic::Location;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::driver::{Clock, timers};
use crate::id::Key;
use crate::mailbox::Message;
use crate::simulation::{Boot, any_duration};
use crate::sync::unpoisoned;
use crate::task::{Join, Role};

const DURATION: RangeInclusive<Duration> = Duration::from_micros(10)..=Duration::from_millis(2);
/// A job that takes longer may be waiting for the loop, which therefore goes on without it.
const LONGEST_WAIT: Duration = Duration::from_secs(3);

/// Holds back the news of a job's end until that is due.
pub(super) struct Gate {
    request: Key,
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    has_ended: bool,
    is_due: bool,
    /// What starts the job when it is due, if it has not started at once.
    start: Option<Box<dyn FnOnce() + Send>>,
}

impl Gate {
    pub(super) fn new(request: Key) -> Arc<Self> {
        let gate = Arc::new(Self { request, state: Mutex::default(), ended: Condvar::new() });
        let (due, this) = (
            timers().sleep(any_duration(&DURATION), Clock::Real, Location::caller()),
            gate.clone(),
        );
        let open = async move {
            due.await;
            let start = unpoisoned(this.state.lock()).start.take();
            start.into_iter().for_each(|start| this.run(start));
            this.update(|state| state.is_due = true);
        };
        // A crash must not lose it, since teardown may wait for the job.
        Boot(0).enter(|| Join::spawn(Role::Internal, Location::caller(), open));
        gate
    }

    pub(super) fn run(&self, start: impl FnOnce()) {
        start();
        let state = unpoisoned(self.state.lock());
        drop(self.ended.wait_timeout_while(state, LONGEST_WAIT, |state| !state.has_ended));
    }

    pub(super) fn run_when_due(&self, start: impl FnOnce() + Send + 'static) {
        unpoisoned(self.state.lock()).start = Some(Box::new(start));
    }

    pub(super) fn job_has_ended(&self) {
        self.update(|state| state.has_ended = true);
        self.ended.notify_one();
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = unpoisoned(self.state.lock());
        change(&mut state);
        if state.has_ended && state.is_due {
            self.request.post(Message::JobDone(self.request.slot_anywhere()));
        }
    }
}
