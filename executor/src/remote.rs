//! Spawning on a loop from another thread, or through another library's traits.

use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, Location, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;
use futures_task::{FutureObj, LocalFutureObj, LocalSpawn, Spawn, SpawnError};
use pin_project_lite::pin_project;

use crate::error::{LoopErrorKind, Panic, Reporter, panic_to_error};
use crate::handle::JoinHandle;
use crate::id::{Key, NO_LOOP, Site, Unreachable, has_loop};
use crate::mailbox::Message;
use crate::spawn::spawn_blocking;
use crate::task::{AbortHandle, JoinError, Role, Task};
use crate::{executor, scoped};

/// A way to spawn on a loop from any thread.
///
/// It does not keep the loop alive. A loop that should wait for work from other threads needs
/// something that does, such as a `Notify` or the future given to `block_on`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Remote {
    home: Key,
}

loop_local! {
    /// The loop that a thread without one works for.
    static CURRENT: Cell<Option<Key>> = Cell::new(None);
}

/// The error of [`Remote::try_current`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TryCurrentError(());

impl fmt::Display for TryCurrentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NO_LOOP)
    }
}

impl std::error::Error for TryCurrentError {}

impl Remote {
    /// A way to this thread's loop, or in a blocking job, to the loop that started it.
    ///
    /// # Panics
    ///
    /// If there is neither.
    #[track_caller]
    pub fn current() -> Self {
        let Ok(remote) = Self::try_current() else { panic!("{NO_LOOP}") };
        remote
    }

    /// [`current`](Self::current), with an error in place of the panic.
    pub fn try_current() -> Result<Self, TryCurrentError> {
        crate::id::IS_SHARED.set(true);
        let home = has_loop().then(Key::of_this_loop).or(CURRENT.get());
        home.map(|home| Self { home }).ok_or(TryCurrentError(()))
    }

    /// A number that no other loop of this process has.
    pub fn id(&self) -> u64 {
        self.home.0 >> crate::mailbox::SLOT_BITS
    }

    /// Has [`current`](Self::current) give this on the calling thread, whenever that has no loop.
    pub fn make_current(&self) {
        CURRENT.set(Some(self.home));
    }

    /// Runs `future` as a task on the loop. From another thread, the loop takes it up in its next poll
    /// phase.
    #[track_caller]
    pub fn spawn<F>(&self, future: F) -> RemoteJoinHandle<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        self.spawn_with(|| future)
    }

    /// Calls `make` on the loop and runs the future that it returns, which need not be `Send`.
    #[track_caller]
    pub fn spawn_with<F>(
        &self,
        make: impl FnOnce() -> F + Send + 'static,
    ) -> RemoteJoinHandle<F::Output>
    where
        F: Future<Output: Send> + 'static,
    {
        let (home, site) = (self.home, Location::caller());
        let (sender, receiver) = oneshot::channel();
        let task = Arc::new(OnceLock::new());
        let spawned = task.clone();
        home.on_loop(move |_| {
            let task = JoinHandle::spawn(Role::Spawned, site, async move {
                let result = CatchPanic { future: async { make().await } }.await;
                let reporter = Reporter::new(LoopErrorKind::Panic, "task", site);
                drop(sender.send(result.map_err(|panic| Untaken(Some(panic), reporter))));
            });
            spawned.get_or_init(|| task.abort_handle());
        });
        RemoteJoinHandle { result: receiver, home, task }
    }

    /// [`spawn_blocking`], from any thread.
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> RemoteJoinHandle<T> {
        self.spawn_with(async || end_likewise(spawn_blocking(job).await).await)
    }

    /// Blocks this thread until `future` is ready. The future runs on the loop, where handles work, so
    /// something must be running that. On the loop's own thread, this runs it.
    ///
    /// If the loop ends first, the future goes on here, and its handles give errors.
    ///
    /// # Panics
    ///
    /// If `future` does, or inside one of the loop's own tasks.
    #[track_caller]
    pub fn block_on<F: Future<Output: Send> + Send>(&self, future: F) -> F::Output {
        let result = if self.home.is_local() {
            executor::block_on(Location::caller(), future)
        } else {
            let (home, site) = (self.home, Location::caller());
            scoped::run(CatchPanic { future }, |task| {
                home.on_loop(move |_| drop(JoinHandle::spawn(Role::Spawned, site, task)));
            })
        };
        result.unwrap_or_else(|payload| resume_unwind(payload))
    }
}

/// Ends the current task as another has ended.
pub(crate) async fn end_likewise<T>(result: Result<T, JoinError>) -> T {
    match result.map_err(JoinError::try_into_panic) {
        Ok(output) => return output,
        Err(Ok(payload)) => resume_unwind(payload),
        Err(Err(_)) => Task::current().into_iter().for_each(|task| task.cancel()),
    }
    std::future::pending().await
}

/// The output of a task that a [`Remote`] spawned. Any executor, on any thread, can await it.
///
/// If the loop goes before the task has finished, the error says that it was cancelled.
///
/// # Cancelling
///
/// Dropping this detaches the task, which runs on.
#[derive(Debug)]
pub struct RemoteJoinHandle<T> {
    result: oneshot::Receiver<Result<T, Untaken>>,
    home: Key,
    task: Arc<OnceLock<AbortHandle>>,
}

impl<T> RemoteJoinHandle<T> {
    /// Cancels the task. One that has ended keeps its output.
    pub fn abort(&self) {
        let task = self.task.clone();
        let abort = move || _ = task.get().inspect(|task| task.abort());
        // By mail even on the loop's thread, since the spawn may still be on its way.
        self.home.post(Message::Call(Box::new(abort)));
    }
}

/// A panic on its way to the handle. If it is dropped instead, it is that of a detached task.
#[derive(Debug)]
struct Untaken(Option<Panic>, Reporter);

impl Drop for Untaken {
    fn drop(&mut self) {
        if let Some(panic) = self.0.take() {
            self.1.report(panic_to_error(panic));
        }
    }
}

impl<T> Future for RemoteJoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match ready!(Pin::new(&mut self.result).poll(cx)) {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(mut untaken)) => Err(JoinError::new(untaken.0.take())),
            Err(oneshot::Canceled) => Err(JoinError::new(None)),
        })
    }
}

pin_project! {
    /// Turns a panic into an output, which can then be sent to another thread.
    struct CatchPanic<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for CatchPanic<F> {
    type Output = Result<F::Output, Panic>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        catch_unwind(AssertUnwindSafe(|| self.project().future.poll(cx)))?.map(Ok)
    }
}

/// A loop, for libraries that take one of `futures-task`'s spawners.
///
/// [`Spawn`] works from any thread, and [`LocalSpawn`] on the loop's own. Otherwise, and once the
/// loop has gone, they fail with [`SpawnError::shutdown`].
#[derive(Clone, Debug)]
pub struct Spawner {
    home: Key,
    site: Site,
}

impl Spawner {
    /// A spawner for this thread's loop.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn current() -> Self {
        Self { home: Key::of_this_loop(), site: Location::caller() }
    }
}

impl Spawn for Spawner {
    fn spawn_obj(&self, future: FutureObj<'static, ()>) -> Result<(), SpawnError> {
        self.status()?;
        let site = self.site;
        self.home.on_loop(move |_| drop(JoinHandle::spawn(Role::Spawned, site, future)));
        Ok(())
    }

    fn status(&self) -> Result<(), SpawnError> {
        let exists = self.home.slot() != Err(Unreachable::LoopGone);
        exists.then_some(()).ok_or_else(SpawnError::shutdown)
    }
}

impl LocalSpawn for Spawner {
    fn spawn_local_obj(&self, future: LocalFutureObj<'static, ()>) -> Result<(), SpawnError> {
        self.status_local()?;
        JoinHandle::spawn(Role::Spawned, self.site, future);
        Ok(())
    }

    fn status_local(&self) -> Result<(), SpawnError> {
        self.home.slot().map(drop).map_err(|_| SpawnError::shutdown())
    }
}
