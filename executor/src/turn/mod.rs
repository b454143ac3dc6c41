//! The turn.
//!
//! ```text
//! timers (once, as a default run starts)
//! turn:  pending, idle, prepare, poll, pending again (up to 8 passes), check, closing, timers
//! ```

mod alive;
mod embed;
mod host;
pub(crate) mod park;
pub(crate) mod sleep;
pub(crate) mod span;
pub(crate) mod wait;

use std::cell::Cell;

pub use alive::is_alive;
use alive::{STOP_REQUESTED, has_mail, has_pending};
pub(crate) use embed::next_timeout;
use span::{Span, TURN_HOOK, timed};

use crate::driver::{io, timers};
use crate::error::contain;
use crate::handle::{close, pending};
use crate::id::expect_loop;
use crate::mailbox::{self, Mailbox, Message};
use crate::phase::{self, Phase};
use crate::phases::{drained, next, notify, watchers};
use crate::task::{self, TaskId};
use crate::waiters::Waiter;
use crate::{flush, guest, request, spin, yielding};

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

loop_local! {
    static IS_RUNNING: Cell<bool> = Cell::new(false);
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
    // An outer loop that is told of an event must be able to clear it, even on a dead loop.
    let is_for_an_outer_loop = mode == RunMode::NoWait && embed::is_embedded();
    while (alive || is_for_an_outer_loop) && !STOP_REQUESTED.get() {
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
    poll_pass(may_wait, mode);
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
fn pass(phase: Phase, has_entries: bool, entries: impl FnOnce()) {
    phase::enter(Some(phase));
    timed(Span::Pass, || {
        if has_entries || next::is_awaited(phase) {
            polling_tasks(|| {
                let awaiting = next::take(phase);
                entries();
                awaiting.into_iter().for_each(Waiter::wake_and_run);
            });
        }
        end_pass();
    });
    phase::enter(None);
}

/// A guest's sockets and channels need tasks to be polled inside its context.
#[inline]
fn polling_tasks(work: impl FnOnce()) {
    let Some(guest) = guest::get() else { return work() };
    let mut work = Some(work);
    guest.enter(&mut || work.take().into_iter().for_each(|work| work()));
    yielding::defer_ready_tasks();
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
        timed(Span::Pass, || polling_tasks(task::run_woken));
    }
    end_pass();
}

#[inline]
fn pending_pass() {
    if has_pending() {
        let entries = pending::take();
        pass(Phase::Pending, true, || {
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
        pass(phase, true, || watchers::tick(phase));
    }
}

fn poll_pass(may_wait: bool, mode: RunMode) {
    yielding::release();
    let has_events = wait::wait(may_wait, mode == RunMode::Once);
    timers().refresh_clock();
    pass(Phase::Poll, has_events || has_mail() || notify::any_sent() || task::any_ready(), || {
        task::run_woken();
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
        pass(Phase::Closing, true, close::finish_queued);
    }
}

fn timers_pass() {
    let timers = timers();
    timers.refresh_clock();
    pass(Phase::Timers, timers.collect_due(), || {
        while timers.fire_one() {
            task::run_woken();
        }
    });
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
    guest::end_wait();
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
        guest::check_availability();
        if let Some(guest) = guest::get() {
            guest.follow_clock();
        }
        mailbox::wake_on_work(None);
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
        embed::return_to_host();
    }
}

/// From now on, tells an outer loop when the loop gains work between runs.
pub(crate) fn embed() {
    if !embed::IS_EMBEDDED.replace(true) && !is_running() {
        embed::return_to_host();
    }
}

pub(crate) fn clear() {
    park::set_hooks([None, None]);
    drop(sleep::STANDSTILL_HOOK.take());
    embed::IS_EMBEDDED.set(false);
    STOP_REQUESTED.set(false);
}
