//! Spawning on a loop from another thread.

use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;
use pin_project_lite::pin_project;

use crate::key::Key;
use crate::report::Panic;
use crate::task::{JoinError, JoinHandle, Role};

/// A way to spawn on a loop from any thread.
///
/// It does not keep the loop alive. A loop that should wait for work from other threads needs
/// something that does, such as a `Notify` or the future given to `block_on`.
#[derive(Clone, Debug)]
pub struct Remote {
    home: Key,
}

impl Remote {
    /// A way to this thread's loop.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn current() -> Self {
        Self { home: Key::new(0) }
    }

    /// Runs `future` as a task on the loop, which takes it up in its next poll phase.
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
        let site = Location::caller();
        let (sender, receiver) = oneshot::channel();
        self.home.on_loop(move |_| {
            JoinHandle::spawn(Role::Spawned, site, async move {
                let result = CatchPanic { future: async { make().await } };
                // With nobody to take it, a panic is that of a detached task.
                if let Err(Err(panic)) = sender.send(result.await) {
                    std::panic::resume_unwind(panic);
                }
            });
        });
        RemoteJoinHandle(receiver)
    }
}

/// The output of a task that a [`Remote`] spawned. Any executor, on any thread, can await it.
///
/// If the loop goes before the task has finished, the error says that it was cancelled.
///
/// # Cancelling
///
/// Dropping this detaches the task, which runs on.
#[derive(Debug)]
pub struct RemoteJoinHandle<T>(oneshot::Receiver<Result<T, Panic>>);

impl<T> Future for RemoteJoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match ready!(Pin::new(&mut self.0).poll(cx)) {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(panic)) => Err(JoinError::ended(Some(panic))),
            Err(oneshot::Canceled) => Err(JoinError::ended(None)),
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
