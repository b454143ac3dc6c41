//! Spawning on a loop from another thread.

use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;
use pin_project_lite::pin_project;

use crate::key::Key;
use crate::raw::Site;
use crate::report::{LoopError, LoopErrorKind, Panic, panic_to_error};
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
        Self { home: Key::of_this_loop() }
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
        home.on_loop(move |_| {
            JoinHandle::spawn(Role::Spawned, site, async move {
                let result = CatchPanic { future: async { make().await } }.await;
                drop(sender.send(result.map_err(|panic| Untaken {
                    panic: Some(panic),
                    home,
                    site,
                })));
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
pub struct RemoteJoinHandle<T>(oneshot::Receiver<Result<T, Untaken>>);

/// A panic on its way to the handle. If it is dropped instead, it is that of a detached task.
#[derive(Debug)]
struct Untaken {
    panic: Option<Panic>,
    home: Key,
    site: Site,
}

impl Drop for Untaken {
    fn drop(&mut self) {
        if let Some(panic) = self.panic.take() {
            let (kind, subject, site) = (LoopErrorKind::Panic, "task", self.site);
            self.home.on_loop(move |_| {
                LoopError { kind, subject, site, error: panic_to_error(panic) }.report();
            });
        }
    }
}

impl<T> Future for RemoteJoinHandle<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(match ready!(Pin::new(&mut self.0).poll(cx)) {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(mut untaken)) => Err(JoinError::ended(untaken.panic.take())),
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
