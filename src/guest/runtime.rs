//! One tokio runtime, with its context entered and our poller registered.
//!
//! # Invariants
//!
//! - The context guard borrows nothing in fact: it owns the handle that it will restore.
//! - The poller's descriptor stays open for as long as a [`Runtime`] exists.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::mem::{self, ManuallyDrop};
use std::os::fd::RawFd;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::{Builder, EnterGuard, Handle, Id, LocalOptions, LocalRuntime, RuntimeMetrics};

use super::threads::BlockingThreads;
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
    static RUN: ManuallyDrop<Cell<Option<(Until, Waker)>>> = const { ManuallyDrop::new(Cell::new(None)) };
    static IDLE_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Runtime {
    pub(super) fn new(
        poller: RawFd,
        settings: &ThreadSettings,
        is_local: bool,
        start_paused: bool,
    ) -> io::Result<Self> {
        let mut builder = Builder::new_current_thread();
        // A clock that is paused later is between two ticks, so that every sleep would be rounded up.
        builder.enable_all().start_paused(start_paused);
        builder.on_thread_park(before_waiting).on_thread_unpark(after_waiting);
        let threads = BlockingThreads::configure(&mut builder, settings);
        let runtime = match is_local {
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

    /// Runs tokio's tasks. It ends early if our poller turns readable, or the waker that `listen` is
    /// given is woken. Gives when it began to wait, if it did and was to do so only once.
    pub(super) fn run(&self, until: Until, listen: impl FnOnce(&Waker)) -> Option<Instant> {
        let limit = if let Until::Unparked(limit) = until { limit } else { None };
        let (mut limit, mut listen) = (pin!(limit.map(tokio::time::sleep)), Some(listen));
        IDLE_SINCE.set(None);
        self.0.runtime.block_on(poll_fn(|cx| {
            let Some(listen) = listen.take() else { return Poll::Ready(()) };
            listen(cx.waker());
            if until == Until::OneRound {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            // The caller has emptied the poller, so what tokio remembers of it is out of date.
            while let Poll::Ready(Ok(mut readiness)) = self.0.poller.poll_read_ready(cx) {
                readiness.clear_ready();
            }
            RUN.with(|run| run.set(Some((until, cx.waker().clone()))));
            limit.as_mut().as_pin_mut().map_or(Poll::Pending, |limit| limit.poll(cx))
        }));
        RUN.with(|run| run.take());
        IDLE_SINCE.get()
    }

    pub(super) fn is_poller_readable(&self) -> bool {
        self.0.poller.poll_read_ready(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    /// A task that is woken outside a `block_on` goes to this queue.
    pub(super) fn has_woken_tasks(&self) -> bool {
        self.0.metrics.global_queue_depth() > 0
    }

    /// Drops the tasks. The future is ready when the blocking jobs have ended.
    pub(super) fn shut_down(self) -> impl Future<Output = ()> {
        self.0.threads.clone().join()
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

/// Whether no runtime's context is entered on this thread.
pub(super) fn is_thread_free() -> bool {
    let current = Handle::try_current().ok().map(|current| current.id());
    LEFT_ENTERED.with(|left| left.set(left.take().filter(|(id, _)| Some(*id) != current)));
    Handle::try_current().is_err_and(|error| error.is_missing_context())
}

fn before_waiting() {
    end_run_if(|until| {
        if until != Until::Woken {
            IDLE_SINCE.set(Some(Instant::now()));
        }
        until == Until::Idle
    });
}

fn after_waiting() {
    end_run_if(|until| {
        phaseloop_timers::update_turn_time();
        until != Until::Woken
    });
}

/// A thread that uses the runtime's `Handle` finds no run here.
fn end_run_if(should_end: impl FnOnce(Until) -> bool) {
    match RUN.with(|run| run.take()) {
        Some((until, waker)) if should_end(until) => waker.wake(),
        run => RUN.with(|slot| slot.set(run)),
    }
}
