//! Timing turns, passes and polls, for whoever has asked. Until someone has, no hook is installed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::trace::{Recording, has_subscriber};
use super::{Activity, Event, HandleInfo, Lag, TaskInfo, Timing};
use crate::error::contain;
use crate::handle::Link;
use crate::handle::close::CLOSE_HOOK;
use crate::id::expect_loop;
use crate::mailbox::notify_outer_loop;
use crate::phase::{self, Phase};
use crate::task::{self, Role, Task};
use crate::turn;
use crate::turn::span::{SPAN_HOOK, Span, TURN_HOOK};

type SlowPollHook = (Duration, Rc<dyn Fn(&SlowPoll)>);

loop_local! {
    static STOPWATCH: RefCell<Option<Box<Stopwatch>>> = RefCell::new(None);
    static SLOW_POLL: RefCell<Option<SlowPollHook>> = RefCell::new(None);
    static RECORDINGS: RefCell<Vec<Weak<Recording>>> = RefCell::new(Vec::new());
}

#[derive(Default)]
struct Stopwatch {
    in_phase: [Duration; Phase::ALL.len() + 1],
    idle: Duration,
    guest: Duration,
    /// The part of that since the last pass, which a wait that now ends has included.
    guest_lately: Duration,
    /// When the last wait began, and how long it took.
    last_wait: Option<(Instant, Duration)>,
    in_earlier_runs: Duration,
    this_run_began: Option<Instant>,
    /// How many turns have had each lag, in nanoseconds that are rounded up to 8 bits.
    lags: BTreeMap<u64, u64>,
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
    expect_loop();
    if on != timing().is_some() {
        let this_run_began = turn::is_running().then(Instant::now);
        let fresh = on.then(|| Box::new(Stopwatch { this_run_began, ..Stopwatch::default() }));
        STOPWATCH.replace(fresh);
        update_hooks();
        notify_outer_loop();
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
    expect_loop();
    drop(SLOW_POLL.replace(Some((threshold, Rc::new(hook)))));
    update_hooks();
}

pub(super) fn record_into(recording: &Rc<Recording>) {
    RECORDINGS.with_borrow_mut(|all| all.push(Rc::downgrade(recording)));
    update_hooks();
    notify_outer_loop();
}

fn wants_events() -> bool {
    RECORDINGS.with_borrow(|all| !all.is_empty()) || has_subscriber()
}

/// Installs the hooks that somebody needs, and no others.
pub(super) fn update_hooks() {
    RECORDINGS.with_borrow_mut(|all| all.retain(|it| it.upgrade().is_some_and(|it| it.is_on())));
    let wants_events = wants_events();
    let times_polls = wants_events || SLOW_POLL.with_borrow(|hook| hook.is_some());
    SPAN_HOOK.set((wants_events || with_stopwatch(|_| ()).is_some()).then_some(span_ended));
    CLOSE_HOOK.set(wants_events.then_some(closed));
    task::set_poll_hook(times_polls.then_some(poll_ended));
    // A subscriber can arrive at any time, and does not say so.
    TURN_HOOK.set(cfg!(feature = "tracing").then_some(update_hooks));
}

pub(crate) fn clear() {
    STOPWATCH.take();
    contain(|| drop((RECORDINGS.take(), SLOW_POLL.take())));
    update_hooks();
}

/// Counts a run's time until it is dropped.
pub(crate) struct TimedRun(());

impl TimedRun {
    pub(crate) fn begin() -> Self {
        update_hooks();
        with_stopwatch(|watch| watch.this_run_began = Some(Instant::now()));
        Self(())
    }
}

impl Drop for TimedRun {
    fn drop(&mut self) {
        with_stopwatch(|watch| {
            (watch.in_earlier_runs, watch.this_run_began) = (watch.in_runs(), None)
        });
    }
}

fn span_ended(span: Span, Range { start: began, end }: Range<Instant>) {
    let took = end - began;
    with_stopwatch(|watch| watch.add(span, began, took));
    emit(began, took, || match span {
        Span::Turn => Activity::Turn,
        Span::Pass => Activity::Pass,
        Span::Wait => Activity::Wait,
        Span::Guest => Activity::Guest,
    });
}

fn poll_ended(task: &Task, began: Instant) {
    let took = began.elapsed();
    if task.role() != Role::Internal {
        emit(began, took, || Activity::Poll(TaskInfo::of(task)));
    }
    let hook = SLOW_POLL.with_borrow(|hook| hook.clone());
    if let Some((_, hook)) = hook.filter(|(threshold, _)| took >= *threshold) {
        contain(|| hook(&SlowPoll { task: TaskInfo::of(task), phase: Phase::current(), took }));
    }
}

fn closed(link: &Link) {
    if let Some(handle) = HandleInfo::of(link) {
        emit(Instant::now(), Duration::ZERO, || Activity::Close(handle));
    }
}

fn emit(start: Instant, duration: Duration, activity: impl FnOnce() -> Activity) {
    if wants_events() {
        let activity = activity();
        let phase = if matches!(activity, Activity::Wait | Activity::Guest) {
            Some(Phase::Poll)
        } else {
            Phase::current()
        };
        let event = Event { start, duration, turn: phase::turn(), phase, activity };
        event.send_to_subscriber();
        let record = |recording: Rc<Recording>| recording.push(event.clone());
        RECORDINGS.with_borrow(|all| all.iter().filter_map(Weak::upgrade).for_each(record));
    }
}

fn with_stopwatch<R>(use_it: impl FnOnce(&mut Stopwatch) -> R) -> Option<R> {
    STOPWATCH.with_borrow_mut(|watch| watch.as_deref_mut().map(use_it))
}

pub(super) fn time_in(phase_index: usize) -> Duration {
    with_stopwatch(|watch| watch.in_phase[phase_index]).unwrap_or_default()
}

pub(super) fn timing() -> Option<Timing> {
    with_stopwatch(|watch| {
        let [p50, p90, p99, max] = [50, 90, 99, 100].map(|percent| watch.lag_at(percent));
        let (busy, idle) = (watch.in_runs().saturating_sub(watch.idle), watch.idle);
        Timing { busy, idle, guest: watch.guest, lag: Lag { p50, p90, p99, max } }
    })
}

impl Stopwatch {
    fn add(&mut self, span: Span, began: Instant, took: Duration) {
        let guest_lately = std::mem::take(&mut self.guest_lately);
        match span {
            Span::Pass => self.in_phase[phase::index(Phase::current())] += took,
            Span::Wait => {
                self.idle += took.saturating_sub(guest_lately);
                self.last_wait = Some((began, took));
            }
            Span::Guest => {
                self.in_phase[phase::index(Some(Phase::Poll))] += took;
                (self.guest, self.guest_lately) = (self.guest + took, guest_lately + took);
            }
            Span::Turn => {
                // Timing can have been switched on between an earlier turn's start and its wait.
                let waited = self.last_wait.filter(|wait| wait.0 >= began).map(|wait| wait.1);
                let lag = took.saturating_sub(waited.unwrap_or_default()).as_nanos() as u64;
                *self
                    .lags
                    .entry(lag | (u64::MAX >> 8).unbounded_shr(lag.leading_zeros()))
                    .or_default() += 1;
            }
        }
    }

    fn in_runs(&self) -> Duration {
        self.in_earlier_runs + self.this_run_began.map_or(Duration::ZERO, |began| began.elapsed())
    }

    fn lag_at(&self, percent: u64) -> Duration {
        let (rank, mut seen) = ((self.lags.values().sum::<u64>() * percent).div_ceil(100), 0);
        let found = self.lags.iter().find(|(_, count)| {
            seen += *count;
            seen >= rank
        });
        Duration::from_nanos(found.map_or(0, |(lag, _)| *lag))
    }
}
