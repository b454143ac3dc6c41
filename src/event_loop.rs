//! The loop: an executor, wired to timers and a reactor.

use std::mem;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::time::Duration;

use phaseloop_executor::{Executor, JoinHandle, Remote, RunMode, Spawner};
use phaseloop_io::IoDriver;
use phaseloop_timers::TimerDriver;

/// This thread's event loop. A thread has at most one at a time.
///
/// While it exists, tasks and handles can be created on its thread, between runs too.
///
/// # Teardown
///
/// Dropping it cancels the referenced tasks and finishes their closes, then does the same for the
/// unreferenced ones, then closes the handles that are left. Accepted bytes are sent, and `on_close`
/// bodies run, within the [`Builder`](crate::Builder)'s limits. Blocking jobs that have a thread, and file work that
/// changes something, are waited for.
///
/// # Inside another loop
///
/// Have the outer loop wait for [`as_fd`](AsFd::as_fd) to be readable, for at most
/// [`next_timeout`](Self::next_timeout), and then call [`run`](Self::run) with [`RunMode::NoWait`].
#[derive(Debug)]
pub struct Loop {
    // In the order in which they must be dropped.
    pub(crate) executor: Executor,
    drivers: Option<(TimerDriver, IoDriver)>,
}

impl Loop {
    pub(crate) fn assemble(executor: Executor, timers: TimerDriver, io: IoDriver) -> Self {
        Self { executor, drivers: Some((timers, io)) }
    }

    /// Runs the loop, and says whether it is still alive: `uv_run`.
    ///
    /// Tasks that are ready are polled first, outside any phase.
    ///
    /// # Panics
    ///
    /// If the loop is running already.
    pub fn run(&self, mode: RunMode) -> bool {
        self.executor.run(mode)
    }

    /// Runs the loop until `future` is ready and that turn has ended. Other tasks stay as they are,
    /// for the next run.
    ///
    /// # Panics
    ///
    /// If `future` does, or the loop is running already.
    #[track_caller]
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        self.try_block_on(Box::pin(future))
            .unwrap_or_else(|payload| std::panic::resume_unwind(payload))
    }

    /// The future is boxed, since each layer below would have a copy of it on the stack.
    #[track_caller]
    pub(crate) fn try_block_on<F: Future>(
        &self,
        future: Pin<Box<F>>,
    ) -> std::thread::Result<F::Output> {
        self.executor.block_on_at(std::panic::Location::caller(), future)
    }

    /// [`spawn`](crate::spawn), as tokio's `Runtime` has it. The task starts with the next run.
    #[track_caller]
    pub fn spawn<F: Future + 'static>(&self, future: F) -> JoinHandle<F::Output> {
        phaseloop_executor::spawn(future)
    }

    /// [`spawn_blocking`](crate::spawn_blocking), likewise. The job starts now.
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        phaseloop_executor::spawn_blocking(job)
    }

    /// Drops the loop, but leaves the blocking jobs that are still running after `limit` to run on.
    pub fn shutdown_timeout(mut self, limit: Duration) {
        self.executor.job_limit = limit;
    }

    /// Drops the loop, and waits for no blocking job.
    pub fn shutdown_background(self) {
        self.shutdown_timeout(Duration::ZERO);
    }

    /// How long an outer loop may wait before it runs the loop again, or `None` for as long as it likes.
    /// This can be short of the next deadline. If four or more fall within 1 ms, it is the last.
    pub fn next_timeout(&self) -> Option<Duration> {
        self.executor.next_timeout()
    }

    /// A way to spawn on this loop from other threads.
    pub fn remote(&self) -> Remote {
        Remote::current()
    }

    /// This loop, for libraries that take one of `futures-task`'s spawners.
    #[track_caller]
    pub fn spawner(&self) -> Spawner {
        Spawner::current()
    }
}

/// One descriptor that turns readable when the loop has work: I/O, a wake from another thread, or a
/// task that was spawned between runs. A run clears it. A hosted tokio has no descriptor to share, so
/// once that may be in use, this also turns readable every 5 ms.
///
/// From the first call on, [`RunMode::NoWait`] runs a turn even if nothing keeps the loop alive, since
/// the outer loop does.
impl AsFd for Loop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.executor.embed();
        self.drivers.as_ref().expect("taken only by a drop").1.as_fd()
    }
}

impl AsRawFd for Loop {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

/// A panic leaves a loop fit to run again.
impl UnwindSafe for Loop {}
impl RefUnwindSafe for Loop {}

impl Drop for Loop {
    fn drop(&mut self) {
        // `process::exit` drops thread-locals in the middle of a poll, and its hook needs the reactor.
        if Executor::is_running() {
            mem::forget(self.drivers.take());
        }
    }
}
