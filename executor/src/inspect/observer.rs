//! Timing turns, passes and polls, for whoever has asked. Until someone has, each hook here is one
//! test of a flag.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use super::trace::Recording;
use super::{Activity, Event, Lag, TaskInfo, Timing};
use crate::handle::Link;
use crate::phase::Phase;
use crate::report::contain;
use crate::state::{current_loop, state};
use crate::task::{Role, Task};

pub(crate) struct Observer {
    watches_turns: Cell<bool>,
    wants_events: Cell<bool>,
    stopwatch: RefCell<Option<Box<Stopwatch>>>,
    slow_poll: RefCell<Option<SlowPollHook>>,
    recordings: RefCell<Vec<Weak<Recording>>>,
}

type SlowPollHook = (Duration, Rc<dyn Fn(&SlowPoll)>);

struct Stopwatch {
    in_phase: [Duration; Phase::ALL.len()],
    outside: Duration,
    idle: Duration,
    /// When the last wait began, and how long it took.
    last_wait: Option<(Instant, Duration)>,
    in_earlier_runs: Duration,
    this_run_began: Option<Instant>,
    lag_nanos: Histogram<u64>,
}

/// A poll that took longer than [`on_slow_poll`]'s threshold.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SlowPoll {
    /// The task, with its name and the place that spawned it.
    pub task: TaskInfo,
    /// The phase that it ran in.
    pub phase: Option<Phase>,
    /// How long it held up the loop.
    pub took: Duration,
}

impl fmt::Display for SlowPoll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { task, phase, took } = self;
        let name = task.name.as_ref().map_or(String::new(), |name| format!("{name:?} "));
        let phase =
            phase.map_or("outside any phase".to_owned(), |phase| format!("in the {phase} phase"));
        let (file, line) = (task.site.file(), task.site.line());
        write!(f, "the task {name}spawned at {file}:{line} blocked the loop for {took:.1?} {phase}")
    }
}

/// Switches on, or off, the times in [`metrics`](super::metrics). Switching on starts from zero.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn set_timing(on: bool) {
    let state = current_loop();
    if on != state.observer.stopwatch.borrow().is_some() {
        state.observer.stopwatch.replace(on.then(|| {
            Box::new(Stopwatch {
                in_phase: Default::default(),
                outside: Duration::ZERO,
                idle: Duration::ZERO,
                last_wait: None,
                in_earlier_runs: Duration::ZERO,
                this_run_began: state.running.get().then(Instant::now),
                lag_nanos: Histogram::new_with_bounds(1, 1 << 44, 2).expect("valid bounds"),
            })
        }));
        state.observer.take_stock();
    }
}

/// Calls `hook` after each poll that takes `threshold` or longer, in place of any earlier hook. The
/// poll that calls this is not timed, unless an earlier hook was watching it.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn on_slow_poll(threshold: Duration, hook: impl Fn(&SlowPoll) + 'static) {
    let observer = &current_loop().observer;
    drop(observer.slow_poll.replace(Some((threshold, Rc::new(hook)))));
    observer.take_stock();
}

impl Observer {
    pub(crate) const fn new() -> Self {
        Self {
            watches_turns: Cell::new(false),
            wants_events: Cell::new(false),
            stopwatch: RefCell::new(None),
            slow_poll: RefCell::new(None),
            recordings: RefCell::new(Vec::new()),
        }
    }

    pub(crate) fn clear(&self) {
        contain(|| drop((self.stopwatch.take(), self.recordings.take(), self.slow_poll.take())));
        self.take_stock();
    }

    pub(super) fn record_into(&self, recording: &Rc<Recording>) {
        self.recordings.borrow_mut().push(Rc::downgrade(recording));
        self.take_stock();
    }

    /// Sets the flags from who is listening.
    pub(super) fn take_stock(&self) {
        self.recordings
            .borrow_mut()
            .retain(|recording| recording.upgrade().is_some_and(|it| it.is_on()));
        let wants_events = !self.recordings.borrow().is_empty() || super::trace::has_subscriber();
        self.wants_events.set(wants_events);
        self.watches_turns.set(wants_events || self.stopwatch.borrow().is_some());
        state().tasks.set_polls_observed(wants_events || self.slow_poll.borrow().is_some());
    }

    pub(crate) fn begin_run(&self) {
        self.take_stock();
        self.time(|watch| watch.this_run_began = Some(Instant::now()));
    }

    pub(crate) fn end_run(&self) {
        self.time(|watch| {
            watch.in_earlier_runs +=
                watch.this_run_began.take().map_or(Duration::ZERO, |it| it.elapsed())
        });
    }

    /// The time, if anyone wants to know how long the next thing takes.
    #[inline]
    pub(crate) fn start(&self) -> Option<Instant> {
        (super::HOOKS && self.watches_turns.get()).then(Instant::now)
    }

    #[inline]
    pub(crate) fn end_turn(&self, started: Option<Instant>) {
        self.end(started, Activity::Turn, |watch, took| {
            // Timing can have been switched on between an earlier turn's start and its wait.
            let wait = watch.last_wait.filter(|(began, _)| Some(*began) >= started);
            let lag = took.saturating_sub(wait.map_or(Duration::ZERO, |(_, waited)| waited));
            watch.lag_nanos.saturating_record(lag.as_nanos() as u64);
        });
        // A subscriber can arrive at any time, and does not say so.
        if cfg!(feature = "tracing") && super::trace::has_subscriber() != self.wants_events.get() {
            self.take_stock();
        }
    }

    #[inline]
    pub(crate) fn end_pass(&self, phase: Option<Phase>, started: Option<Instant>) {
        self.end(started, Activity::Pass, |watch, took| match phase {
            Some(phase) => watch.in_phase[phase as usize] += took,
            None => watch.outside += took,
        });
    }

    #[inline]
    pub(crate) fn end_wait(&self, started: Option<Instant>) {
        self.end(started, Activity::Wait, |watch, took| {
            watch.idle += took;
            watch.last_wait = started.map(|began| (began, took));
        });
    }

    #[inline]
    fn end(
        &self,
        started: Option<Instant>,
        activity: Activity,
        tally: impl FnOnce(&mut Stopwatch, Duration),
    ) {
        if let Some(started) = started {
            let took = started.elapsed();
            self.time(|watch| tally(watch, took));
            self.emit(started, took, || activity);
        }
    }

    #[cold]
    pub(crate) fn watch_poll<R>(&self, task: &Task, poll: impl FnOnce() -> R) -> R {
        let started = Instant::now();
        let polled = poll();
        let took = started.elapsed();
        if task.role() != Role::Internal {
            self.emit(started, took, || Activity::Poll(TaskInfo::of(task)));
        }
        let hook = self.slow_poll.borrow().clone();
        if let Some((_, hook)) = hook.filter(|(threshold, _)| took >= *threshold) {
            let (task, phase) = (TaskInfo::of(task), Phase::current());
            contain(|| hook(&SlowPoll { task, phase, took }));
        }
        polled
    }

    /// Call this while the handle is still listed.
    pub(crate) fn note_close(&self, link: &Link) {
        if let Some(handle) = self.wants_events.get().then(|| link.info()).flatten() {
            self.emit(Instant::now(), Duration::ZERO, || Activity::Close(handle));
        }
    }

    fn emit(&self, start: Instant, duration: Duration, activity: impl FnOnce() -> Activity) {
        if self.wants_events.get() {
            let (turn, activity) = (state().turn.get(), activity());
            let phase = if matches!(activity, Activity::Wait) {
                Some(Phase::Poll)
            } else {
                Phase::current()
            };
            let event = Event { start, duration, turn, phase, activity };
            event.send_to_subscriber();
            for recording in self.recordings.borrow().iter().filter_map(Weak::upgrade) {
                recording.push(event.clone());
            }
        }
    }

    fn time(&self, update: impl FnOnce(&mut Stopwatch)) {
        if let Some(watch) = self.stopwatch.borrow_mut().as_mut() {
            update(watch);
        }
    }

    pub(super) fn time_in(&self, phase: Option<Phase>) -> Duration {
        let read =
            |watch: &Stopwatch| phase.map_or(watch.outside, |phase| watch.in_phase[phase as usize]);
        self.stopwatch.borrow().as_deref().map_or(Duration::ZERO, read)
    }

    pub(super) fn timing(&self) -> Option<Timing> {
        let watch = self.stopwatch.borrow();
        let watch = watch.as_deref()?;
        let in_runs =
            watch.in_earlier_runs + watch.this_run_began.map_or(Duration::ZERO, |it| it.elapsed());
        let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0]
            .map(|quantile| Duration::from_nanos(watch.lag_nanos.value_at_quantile(quantile)));
        Some(Timing {
            busy: in_runs.saturating_sub(watch.idle),
            idle: watch.idle,
            lag: Lag { p50, p90, p99, max },
        })
    }
}
