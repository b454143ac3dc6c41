//! One tokio runtime, with its context entered and our poller registered.
//!
//! # Invariants
//!
//! - The context guard borrows nothing in fact: it owns the handle that it will restore.
//! - The poller's descriptor stays open for as long as a [`Runtime`] exists.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::os::fd::RawFd;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use phaseloop_executor::driver::{AroundSleep, wake_on_work};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::{Builder, EnterGuard, Handle, Id, LocalOptions, LocalRuntime, RuntimeMetrics};

use super::threads::{BlockingThreads, is_job_context};
use crate::threads::ThreadSettings;

/// How long [`Runtime::run`] goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Until {
    /// Some tasks have run, and the sockets and timers have been looked at.
    OneRound,
    /// It is about to wait.
    Idle,
    /// It has waited, for no longer than this.
    Unparked(Option<Duration>),
    /// The loop has something to do.
    Woken,
}

/// What each of a loop's runtimes is built with.
pub(crate) struct Settings {
    pub(crate) threads: ThreadSettings,
    pub(crate) name: Option<String>,
    pub(crate) is_local: bool,
}

/// The wait that is under way.
struct Run {
    until: Until,
    around_sleep: AroundSleep,
    /// Ends it.
    waker: Waker,
}

pub(super) struct Runtime(ManuallyDrop<Parts>);

/// They differ in where `spawn_local` puts a task: in the `LocalSet` around it, or on the runtime.
enum Flavor {
    CurrentThread(tokio::runtime::Runtime),
    Local(LocalRuntime),
}

/// The two have the same methods, and no trait for them.
macro_rules! either {
    ($flavor:expr, $($call:tt)+) => {
        match $flavor {
            Flavor::CurrentThread(runtime) => runtime.$($call)+,
            Flavor::Local(runtime) => runtime.$($call)+,
        }
    };
}

impl Flavor {
    fn handle(&self) -> &Handle {
        either!(self, handle())
    }

    fn block_on(&self, future: impl Future<Output = ()>) {
        either!(self, block_on(future));
    }

    fn shutdown_background(self) {
        either!(self, shutdown_background());
    }
}

struct Parts {
    poller: AsyncFd<RawFd>,
    context: EnterGuard<'static>,
    metrics: RuntimeMetrics,
    runtime: Flavor,
    threads: Arc<BlockingThreads>,
}

thread_local! {
    /// Contexts are left in the reverse order of entering. So that of a runtime which is dropped inside
    /// another's has to wait here.
    static LEFT_ENTERED: ManuallyDrop<Cell<Option<(Id, EnterGuard<'static>)>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
    /// tokio's hooks must be `Send`, so they find the run here.
    static RUN: ManuallyDrop<RefCell<Option<Run>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    static WAS_IDLE: Cell<bool> = const { Cell::new(false) };
}

impl Runtime {
    pub(super) fn new(poller: RawFd, settings: &Settings, start_paused: bool) -> io::Result<Self> {
        let mut builder = Builder::new_current_thread();
        // A clock that is paused later is between two ticks, so that every sleep would be rounded up.
        builder.enable_all().start_paused(start_paused);
        builder.on_thread_park(before_waiting).on_thread_unpark(after_waiting);
        let threads = BlockingThreads::configure(&mut builder, &settings.threads);
        settings.name.as_ref().map(|name| builder.name(name));
        let runtime = match settings.is_local {
            true => Flavor::Local(builder.build_local(LocalOptions::default())?),
            false => Flavor::CurrentThread(builder.build()?),
        };
        // SAFETY: by the invariants.
        let (context, poller) = unsafe {
            let context =
                mem::transmute::<EnterGuard<'_>, EnterGuard<'static>>(runtime.handle().enter());
            (context, AsyncFd::register_with_interest(poller, Interest::READABLE)?)
        };
        let metrics = runtime.handle().metrics();
        Ok(Self(ManuallyDrop::new(Parts { poller, context, metrics, runtime, threads })))
    }

    /// False inside another runtime, and once the thread has destroyed tokio's thread-locals.
    pub(super) fn is_current(&self) -> bool {
        Handle::try_current().is_ok_and(|current| current.id() == self.0.runtime.handle().id())
    }

    pub(super) fn handle(&self) -> Handle {
        self.0.runtime.handle().clone()
    }

    pub(super) fn tasks(&self) -> usize {
        self.0.metrics.num_alive_tasks()
    }

    /// Runs `work` as tokio runs a task, and none of tokio's tasks.
    pub(super) fn enter(&self, work: impl FnOnce()) {
        self.0.runtime.block_on(async { work() });
    }

    /// Runs some of tokio's tasks, and looks at its sockets and timers.
    pub(super) fn run_one_round(&self) {
        let mut has_run = false;
        self.0.runtime.block_on(poll_fn(|cx| {
            if mem::replace(&mut has_run, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        }));
    }

    /// Runs tokio's tasks. It ends early if our poller turns readable, or the loop is given work. True
    /// if it was to run until it was idle, and did.
    pub(super) fn run(&self, until: Until, around_sleep: AroundSleep) -> bool {
        let limit = match until {
            Until::OneRound => {
                self.run_one_round();
                return false;
            }
            Until::Unparked(limit) => limit,
            Until::Idle | Until::Woken => None,
        };
        let (mut limit, mut has_run) = (pin!(limit.map(tokio::time::sleep)), false);
        WAS_IDLE.set(false);
        self.0.runtime.block_on(poll_fn(|cx| {
            if mem::replace(&mut has_run, true) {
                return Poll::Ready(());
            }
            wake_on_work(Some(cx.waker()));
            // The caller has emptied the poller, so what tokio remembers of it is out of date.
            while let Poll::Ready(Ok(mut readiness)) = self.0.poller.poll_read_ready(cx) {
                readiness.clear_ready();
            }
            RUN.with(|run| {
                run.replace(Some(Run { until, around_sleep, waker: cx.waker().clone() }))
            });
            limit.as_mut().as_pin_mut().map_or(Poll::Pending, |limit| limit.poll(cx))
        }));
        RUN.with(|run| run.take());
        WAS_IDLE.get()
    }

    pub(super) fn is_poller_readable(&self) -> bool {
        self.0.poller.poll_read_ready(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    /// Whether dropping it would end anything.
    pub(super) fn has_tasks_or_threads(&self) -> bool {
        self.tasks() > 0 || self.0.threads.any_left()
    }

    /// As `Guest::drop_tasks`. It must be current.
    ///
    /// tokio's only way not to block closes its pool first, so the tasks' destructors cannot use that.
    pub(super) fn shut_down(self, limit: Option<Duration>) {
        // SAFETY: `self` is neither dropped nor used again.
        let Parts { poller, context, runtime, threads, .. } =
            unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) };
        drop((poller, context));
        match limit {
            None => drop(runtime),
            Some(limit) => {
                runtime.shutdown_background();
                threads.join(limit);
            }
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let is_current = self.is_current();
        // SAFETY: it is not used again.
        let Parts { poller, context, runtime, .. } = unsafe { ManuallyDrop::take(&mut self.0) };
        drop(poller);
        if is_current {
            drop(context);
        } else if Handle::try_current().is_err_and(|error| error.is_thread_local_destroyed()) {
            // The thread is ending, and there is no context left to leave.
            mem::forget(context);
        } else {
            let id = runtime.handle().id();
            mem::forget(LEFT_ENTERED.with(|left| left.replace(Some((id, context)))));
        }
        runtime.shutdown_background();
    }
}

/// Whether this thread is inside no runtime. One of a loop's blocking jobs only has its context.
pub(super) fn is_thread_free() -> bool {
    let current = Handle::try_current().ok().map(|current| current.id());
    LEFT_ENTERED.with(|left| left.set(left.take().filter(|(id, _)| Some(*id) != current)));
    Handle::try_current()
        .map_or_else(|error| error.is_missing_context(), |it| is_job_context(it.id()))
}

/// A thread that uses the runtime's `Handle` finds no run here.
fn current_run() -> Option<(Until, AroundSleep)> {
    RUN.with(|run| run.borrow().as_ref().map(|run| (run.until, run.around_sleep)))
}

fn end_run() {
    RUN.with(|run| run.take()).into_iter().for_each(|run| run.waker.wake());
}

fn before_waiting() {
    match current_run() {
        Some((Until::Idle, _)) => {
            WAS_IDLE.set(true);
            end_run();
        }
        Some((_, around_sleep)) => (around_sleep.before)(),
        None => {}
    }
}

fn after_waiting() {
    if let Some((until, around_sleep)) = current_run() {
        (around_sleep.after)();
        if until != Until::Woken {
            end_run();
        }
    }
}
