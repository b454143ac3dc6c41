//! One piece of work on the pool, and the future for its result.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::{fmt, io, mem};

use super::lane::Runnable;
#[cfg(feature = "sim")]
use super::simulated::Gate;
use crate::error::{Panic, contain};
use crate::id::{HandleId, Key, Site, expect_loop};
use crate::mailbox::Message;
use crate::request::{self, OnPool};
use crate::spin;
use crate::sync::unpoisoned;
use crate::task::Withdraw;

/// Which threads run a job, and what becomes of it when nobody awaits it any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobClass {
    /// File work that changes something. It runs even if its [`Job`] is dropped, and teardown waits
    /// for it.
    Change,
    /// File work that only looks. Dropping its [`Job`] withdraws or abandons it.
    Query,
    /// A name lookup, which is treated like a query but has other threads.
    Lookup,
}

/// A request that runs on the thread pool. Its result arrives in the poll phase.
///
/// It is an error if no thread could be started. A panic in the job is resumed by the poll.
///
/// # Cancelling
///
/// Dropping it is immediate. Whether the work still happens depends on its [`JobClass`].
#[must_use = "dropping a job gives up its result"]
pub struct Job<T> {
    request: Key,
    withdraws_on_drop: bool,
    shared: Arc<dyn Answer<T>>,
}

/// The other end of a [`Job`]: its closure, for some thread to run.
///
/// If this is dropped instead, the job fails.
pub struct Work {
    request: Key,
    shared: Arc<dyn Run>,
    loop_will_spin: bool,
    /// The task that stands for a `spawn_blocking` job.
    task: Option<HandleId>,
    #[cfg(feature = "sim")]
    gate: Option<Arc<Gate>>,
}

impl<T: Send + 'static> Job<T> {
    /// Queues `work` on the pool. `kind` and `site` are what listings show.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn spawn(
        class: JobClass,
        kind: &'static str,
        site: Site,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Self {
        let (job, work) = Self::unqueued(class, kind, site, work);
        work.queue(Some(class));
        job
    }

    /// The job of a `spawn_blocking`, whose task decides its fate.
    pub(crate) fn of_a_task(site: Site, work: impl FnOnce() -> T + Send + 'static) -> (Self, Work) {
        Self::new(OnPool::OfATask, "spawn_blocking", site, work)
    }

    /// Makes a job without queueing it, for a caller that runs several in an order of its own.
    #[track_caller]
    pub fn unqueued(
        class: JobClass,
        kind: &'static str,
        site: Site,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, Work) {
        expect_loop();
        let on_pool = if class == JobClass::Change { OnPool::Required } else { OnPool::Awaited };
        Self::new(on_pool, kind, site, work)
    }

    fn new(
        on_pool: OnPool,
        kind: &'static str,
        site: Site,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> (Self, Work) {
        let request = request::open(kind, site, Some(on_pool));
        let shared = Arc::new(Mutex::new(Stage::Queued(work)));
        let work = Work {
            request,
            shared: shared.clone(),
            loop_will_spin: spin::expect_mail(),
            task: None,
            #[cfg(feature = "sim")]
            gate: crate::simulation::is_running().then(|| Gate::new(request)),
        };
        (Self { request, withdraws_on_drop: on_pool != OnPool::Required, shared }, work)
    }
}

impl<T> Job<T> {
    /// Gives up the result, and lets the work run whatever its class. It keeps the loop alive only
    /// if it is a [`JobClass::Change`].
    pub fn detach(mut self) {
        self.run_even_if_dropped();
    }

    /// Has a drop act as [`detach`](Self::detach) does.
    pub fn run_even_if_dropped(&mut self) {
        self.withdraws_on_drop = false;
    }

    pub(crate) fn withdrawer(&self) -> Arc<dyn Withdraw> {
        self.shared.clone()
    }
}

impl<T> Future for Job<T> {
    type Output = io::Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        ready!(request::poll_job(self.request.slot()?, cx));
        Poll::Ready(self.shared.take())
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        if self.withdraws_on_drop {
            self.shared.withdraw();
        }
        self.request.on_loop(request::release);
    }
}

loop_local! {
    static CURRENT_TASK: Cell<Option<HandleId>> = Cell::new(None);
}

/// The task whose blocking job this thread is running.
pub(crate) fn current_task() -> Option<HandleId> {
    CURRENT_TASK.get()
}

impl Work {
    pub(crate) fn queue_for(mut self, task: HandleId) {
        self.task = Some(task);
        self.queue(None);
    }

    fn queue(self, class: Option<JobClass>) {
        #[cfg(feature = "sim")]
        if let Some(gate) = self.gate.clone() {
            // File work cannot be put off, since later work counts on it.
            return match class {
                Some(_) => gate.run(|| self.submit(class)),
                None => gate.run_when_due(|| self.submit(None)),
            };
        }
        self.submit(class);
    }

    fn submit(self, class: Option<JobClass>) {
        if let Err((work, error)) = super::with_lane(class, |lane| lane.submit(self)) {
            work.fail(error);
        }
    }

    /// Runs the closure on this thread, unless the job has been withdrawn, and tells the loop.
    pub fn run(self) {
        self.shared.run();
    }

    /// Fails the job, because no thread could be started for it.
    pub fn fail(self, cause: io::Error) {
        self.shared.fail(cause);
    }
}

impl Runnable for Work {
    fn run(self) -> bool {
        let loop_will_spin = self.loop_will_spin;
        CURRENT_TASK.set(self.task);
        // The result is dropped here if nobody wants it.
        contain(|| Self::run(self));
        loop_will_spin
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        #[cfg(feature = "sim")]
        if let Some(gate) = &self.gate {
            return gate.job_has_ended();
        }
        self.request.post(Message::JobDone(self.request.slot_anywhere()));
    }
}

enum Stage<F, T> {
    Queued(F),
    /// It is running, has been withdrawn, or has had its result taken.
    Empty,
    Finished(Result<T, Panic>),
    Failed(io::Error),
}

trait Run: Send + Sync {
    fn run(&self);
    fn fail(&self, cause: io::Error);
}

trait Answer<T>: Withdraw {
    fn take(&self) -> io::Result<T>;
}

/// Replaces a stage that is still queued, and gives its closure.
fn claim<F, T>(shared: &Mutex<Stage<F, T>>, next: Stage<F, T>) -> Option<F> {
    let mut stage = unpoisoned(shared.lock());
    match mem::replace(&mut *stage, next) {
        Stage::Queued(work) => Some(work),
        other => {
            *stage = other;
            None
        }
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Run for Mutex<Stage<F, T>> {
    fn run(&self) {
        if let Some(work) = claim(self, Stage::Empty) {
            let result = panic::catch_unwind(AssertUnwindSafe(work));
            *unpoisoned(self.lock()) = Stage::Finished(result);
        }
    }

    fn fail(&self, cause: io::Error) {
        claim(self, Stage::Failed(cause));
    }
}

impl<F: Send, T: Send> Withdraw for Mutex<Stage<F, T>> {
    fn withdraw(&self) -> bool {
        claim(self, Stage::Empty).is_some()
    }
}

impl<F: Send, T: Send> Answer<T> for Mutex<Stage<F, T>> {
    fn take(&self) -> io::Result<T> {
        let stage = mem::replace(&mut *unpoisoned(self.lock()), Stage::Empty);
        match stage {
            Stage::Finished(Ok(value)) => Ok(value),
            Stage::Finished(Err(panic)) => panic::resume_unwind(panic),
            Stage::Failed(cause) => Err(cause),
            _ => Err(io::Error::other("the job was not run, or its result has been taken")),
        }
    }
}

impl<T> fmt::Debug for Job<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.request).finish()
    }
}

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Work").field(&self.request).finish()
    }
}
