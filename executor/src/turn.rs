//! The turn.
//!
//! ```text
//! timers (once, as a default run starts)
//! turn:  pending, idle, prepare, poll, pending again (up to 8 passes), check, closing, timers
//! ```

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::driver::{Wait, io, timers};
use crate::error::contain;
use crate::handle::{close, pending, table};
use crate::id::{expect_loop, has_loop};
use crate::mailbox::{self, Mailbox, Message};
use crate::phase::{self, Phase};
use crate::phases::{drained, next, notify, watchers};
use crate::task::{self, TaskId};
use crate::waiters::Waiter;
use crate::{flush, request, spin, yielding};

/// libuv's limit on the pending passes that follow poll.
const PENDING_PASSES_AFTER_POLL: usize = 8;

/// How long a run goes on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunMode {
    /// Until the loop is no longer alive, or [`stop`] is called.
    #[default]
    Default,
    /// One turn, which waits in poll if there is nothing to do.
    Once,
    /// One turn, which never waits.
    NoWait,
}

/// A stretch of the loop's time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Span {
    Turn,
    Pass,
    Wait,
}

/// Is given a span that has just ended, and when it began.
pub(crate) type SpanHook = fn(Span, Instant);

loop_local! {
    static IS_RUNNING: Cell<bool> = Cell::new(false);
    static STOP_REQUESTED: Cell<bool> = Cell::new(false);
    static IS_EMBEDDED: Cell<bool> = Cell::new(false);
    pub(crate) static TURN_HOOK: Cell<Option<fn()>> = Cell::new(None);
    pub(crate) static SPAN_HOOK: Cell<Option<SpanHook>> = Cell::new(None);
}

/// Runs the loop, and says whether it is still alive.
pub(crate) fn run(mode: RunMode) -> bool {
    let mut alive = if STOP_REQUESTED.get() {
        is_alive()
    } else {
        run_outside_any_phase();
        is_alive_after_draining()
    };
    if !alive {
        timers().refresh_clock();
    } else if mode == RunMode::Default && !STOP_REQUESTED.get() {
        timers_pass();
    }
    // A host that is told of an event must be able to clear it, even on a dead loop.
    let hosted = mode == RunMode::NoWait && IS_EMBEDDED.get();
    while (alive || hosted) && !STOP_REQUESTED.get() {
        timed(Span::Turn, || turn(mode));
        TURN_HOOK.get().inspect(|hook| hook());
        alive = is_alive_after_draining();
        if mode != RunMode::Default {
            break;
        }
    }
    alive
}

fn turn(mode: RunMode) {
    phase::begin_turn();
    let may_wait = match mode {
        RunMode::Default => true,
        RunMode::Once => !has_pending() && !watchers::any_started(Phase::Idle),
        RunMode::NoWait => false,
    };

    pending_pass();
    watchers_pass(Phase::Idle);
    watchers_pass(Phase::Prepare);
    poll_pass(may_wait && !STOP_REQUESTED.get());
    for _ in 0..PENDING_PASSES_AFTER_POLL {
        if !has_pending() {
            break;
        }
        pending_pass();
    }
    watchers_pass(Phase::Check);
    closing_pass();
    timers_pass();
}

/// A turn of teardown, which no stop can cut short.
pub(crate) fn turn_regardless() {
    STOP_REQUESTED.set(false);
    // The tasks that teardown itself has woken must not be able to end unnoticed before a wait.
    task::carry_over();
    timed(Span::Turn, || turn(RunMode::Once));
}

// ---- The passes ----

/// One pass of a phase: its own entries, then those who await the phase itself, then the output that
/// all of them held back. `entries` runs the woken tasks after each one.
#[inline]
fn pass(phase: Phase, entries: impl FnOnce()) {
    phase::enter(Some(phase));
    timed(Span::Pass, || {
        let awaiting = next::take(phase);
        entries();
        awaiting.into_iter().for_each(Waiter::wake_and_run);
        end_pass();
    });
    phase::enter(None);
}

#[inline]
fn end_pass() {
    if flush::end_pass() {
        // The tasks that this woke were waiting for a write, which libuv reports in pending.
        task::carry_over();
    }
}

pub(crate) fn run_outside_any_phase() {
    if task::any_ready() {
        timed(Span::Pass, task::run_woken);
    }
    end_pass();
}

#[inline]
fn pending_pass() {
    if has_pending() {
        let entries = pending::take();
        pass(Phase::Pending, || {
            task::resume_carried_over();
            task::run_woken();
            yielding::resume_released();
            pending::deliver(entries);
        });
    }
}

#[inline]
fn watchers_pass(phase: Phase) {
    if watchers::any_started(phase) || next::is_awaited(phase) {
        pass(phase, || watchers::tick(phase));
    }
}

fn poll_pass(may_wait: bool) {
    yielding::release();
    let timeout = if may_wait && !has_work_at_hand() && is_alive() {
        timers().next_deadline()
    } else {
        Wait::No
    };
    let has_events = if timeout == Wait::No { look() } else { timed(Span::Wait, || wait(timeout)) };
    timers().refresh_clock();
    pass(Phase::Poll, || {
        read_mail(task::run_woken);
        notify::tick();
        while has_events && io().dispatch_one() {
            task::run_woken();
        }
    });
}

#[inline]
fn closing_pass() {
    if close::any_queued() || next::is_awaited(Phase::Closing) {
        pass(Phase::Closing, close::finish_queued);
    }
}

fn timers_pass() {
    let timers = timers();
    timers.refresh_clock();
    pass(Phase::Timers, || {
        timers.collect_due();
        while timers.fire_one() {
            task::run_woken();
        }
    });
}

#[inline]
fn timed<R>(span: Span, work: impl FnOnce() -> R) -> R {
    let observed = SPAN_HOOK.get().map(|hook| (hook, Instant::now()));
    let result = work();
    observed.inspect(|(hook, began)| hook(span, *began));
    result
}

// ---- Waiting ----

/// Waits until there is something to do. True if any descriptor is ready.
///
/// The timers may ask to be woken short of their deadline, and a notification may come late for mail
/// that has been read. Neither is worth a turn, so the wait goes on.
fn wait(mut timeout: Wait) -> bool {
    while timeout != Wait::No {
        let jumps = timers().can_jump() && !request::any_job_out();
        let has_events = if jumps { look() } else { spin_or_sleep(timeout) };
        if has_events || has_mail() {
            return has_events;
        }
        if jumps {
            timers().jump();
        }
        timers().refresh_clock();
        timeout = timers().next_deadline();
    }
    false
}

fn spin_or_sleep(timeout: Wait) -> bool {
    let mut has_events = false;
    let has_come = spin::spin_for_mail(|| {
        has_events = look();
        has_events || has_mail() || matches!(timeout, Wait::Until(at) if at <= Instant::now())
    });
    if !has_come {
        has_events = if mailbox::with(Mailbox::fall_asleep) { io().wait(timeout) } else { look() };
        mailbox::with(Mailbox::wake_up);
    }
    has_events
}

/// A wait of no length. With no descriptor to ask about, it is not worth the system call.
fn look() -> bool {
    (io().is_watching() || IS_EMBEDDED.get()) && io().wait(Wait::No)
}

fn has_mail() -> bool {
    !mailbox::with(Mailbox::is_empty)
}

/// Acts on the messages that have arrived so far, calling `after_each` between them.
#[inline]
pub(crate) fn read_mail(after_each: impl Fn()) {
    for message in (0..mailbox::with(Mailbox::len)).map_while(|_| mailbox::with(Mailbox::pop)) {
        // A thread of the pool has nothing more to say, but any other may well have.
        if !matches!(message, Message::JobDone(_)) {
            spin::expect_mail();
        }
        match message {
            Message::Wake { slot, generation } => TaskId::new(slot, generation.into()).wake(),
            Message::JobDone(slot) => request::finish_job(slot),
            Message::Notify(notified) => notified.deliver(),
            Message::Call(call) => contain(call),
        }
        after_each();
    }
}

// ---- Whether to go on ----

#[inline]
fn has_pending() -> bool {
    task::any_carried_over()
        || yielding::any_released()
        || pending::any()
        || next::is_awaited(Phase::Pending)
}

fn has_work_at_hand() -> bool {
    has_pending()
        || task::any_ready()
        || yielding::any_waiting()
        || watchers::any_started(Phase::Idle)
        || notify::any_sent()
        || close::any_queued()
        || next::any_awaited()
}

/// Whether anything keeps this thread's loop running.
///
/// That is a referenced task, an active referenced handle, a request, a pending entry, an unsent byte
/// or an unfinished close. `inspect::snapshot` says which.
pub fn is_alive() -> bool {
    has_loop()
        && (task::referenced_count() > drained::waiting_tasks()
            || table::any_holds_the_loop()
            || request::any_holds_the_loop()
            || pending::any()
            || close::any_queued()
            || io().queued_bytes().1 > 0
            || mailbox::with(Mailbox::has_calls))
}

/// Whether the loop is alive, once those who wait for it to drain have had their say.
#[inline]
fn is_alive_after_draining() -> bool {
    is_alive() || {
        for waiter in drained::take() {
            waiter.wake();
            run_outside_any_phase();
        }
        is_alive()
    }
}

/// Ends the current run once its turn has finished. Poll does not wait in that turn.
///
/// Called between runs, it makes the next one return at once. `block_on` has an output to deliver, so
/// it goes on regardless.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn stop() {
    expect_loop();
    STOP_REQUESTED.set(true);
}

// ---- Between runs ----

pub(crate) fn is_running() -> bool {
    IS_RUNNING.get()
}

/// Marks the loop as running, until the run returns or unwinds.
pub(crate) struct Running(());

impl Running {
    pub(crate) fn begin() -> Self {
        assert!(
            !IS_RUNNING.replace(true),
            "this phaseloop loop is already running: a run cannot be nested inside one of its own \
             tasks, so await the future instead"
        );
        mailbox::set_host_is_waiting(false);
        mailbox::with(Mailbox::wake_up);
        flush::set_in_run(true);
        Self(())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        end_pass();
        phase::enter(None);
        flush::set_in_run(false);
        STOP_REQUESTED.set(false);
        IS_RUNNING.set(false);
        return_to_host();
    }
}

/// From now on the loop counts as asleep between runs, so whatever would end a wait makes its
/// descriptor readable.
pub(crate) fn embed() {
    if !IS_EMBEDDED.replace(true) && !is_running() {
        return_to_host();
    }
}

fn return_to_host() {
    mailbox::set_host_is_waiting(IS_EMBEDDED.get());
    if IS_EMBEDDED.get() && (!mailbox::with(Mailbox::fall_asleep) || has_work_at_hand()) {
        mailbox::notify_host();
    }
}

/// How long a host may wait before the next run. `None` is for ever.
pub(crate) fn next_timeout() -> Option<Duration> {
    match if has_work_at_hand() || has_mail() { Wait::No } else { timers().next_deadline() } {
        Wait::No => Some(Duration::ZERO),
        Wait::Until(deadline) => Some(deadline.saturating_duration_since(Instant::now())),
        Wait::Forever => None,
    }
}

pub(crate) fn clear() {
    IS_EMBEDDED.set(false);
    STOP_REQUESTED.set(false);
}
