//! Tasks whose outputs are taken in the order in which they end.

use std::borrow::Borrow;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::{fmt, mem, panic};

use crate::handle::JoinHandle;
use crate::id::HandleId;
use crate::remote::{Remote, RemoteJoinHandle, end_likewise};
use crate::spawn::{spawn, spawn_blocking};
use crate::sync::unpoisoned;
use crate::task::{AbortHandle, JoinError};
use crate::yielding::{Cost, spend};

/// Tasks whose outputs are taken in the order in which they end, as tokio's `JoinSet` has it.
///
/// Dropping the set cancels them. To wait for the closes that they start too, use a
/// [`TaskGroup`](crate::TaskGroup).
pub struct JoinSet<T> {
    tasks: BTreeMap<HandleId, JoinHandle<T>>,
    ended: Arc<Mutex<Ended>>,
}

#[derive(Default)]
struct Ended {
    ids: VecDeque<HandleId>,
    waiter: Option<Waker>,
}

/// The waker that one task's end wakes.
struct OnEnd(HandleId, Arc<Mutex<Ended>>);

impl Wake for OnEnd {
    fn wake(self: Arc<Self>) {
        let mut ended = unpoisoned(self.1.lock());
        ended.ids.push_back(self.0);
        let waiter = ended.waiter.take();
        drop(ended);
        waiter.into_iter().for_each(Waker::wake);
    }
}

impl<T> JoinSet<T> {
    /// An empty set.
    pub fn new() -> Self {
        Self { tasks: BTreeMap::new(), ended: Arc::default() }
    }

    /// How many tasks have not been joined.
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Cancels every task. Each stays in the set until it has been joined.
    pub fn abort_all(&mut self) {
        self.tasks.values().for_each(JoinHandle::abort);
    }

    /// Empties the set, and lets its tasks run on.
    pub fn detach_all(&mut self) {
        self.ended = Arc::default();
        drop(mem::take(&mut self.tasks));
    }
}

impl<T: 'static> JoinSet<T> {
    /// [`spawn`]s a task in the set.
    #[track_caller]
    pub fn spawn(&mut self, future: impl Future<Output = T> + 'static) -> AbortHandle {
        self.insert(spawn(future))
    }

    /// The same as [`spawn`](Self::spawn).
    #[track_caller]
    pub fn spawn_local(&mut self, future: impl Future<Output = T> + 'static) -> AbortHandle {
        self.spawn(future)
    }

    /// Spawns a task on the loop of `remote`. One of this thread's stands for it in the set.
    #[track_caller]
    pub fn spawn_on(
        &mut self,
        future: impl Future<Output = T> + Send + 'static,
        remote: impl Borrow<Remote>,
    ) -> AbortHandle
    where
        T: Send,
    {
        let remote = remote.borrow();
        if *remote == Remote::current() {
            self.spawn(future)
        } else {
            self.spawn(follow(remote.spawn(future)))
        }
    }

    /// Runs a job in the set, with [`spawn_blocking`].
    #[track_caller]
    pub fn spawn_blocking(&mut self, job: impl FnOnce() -> T + Send + 'static) -> AbortHandle
    where
        T: Send,
    {
        self.insert(spawn_blocking(job))
    }

    fn insert(&mut self, mut task: JoinHandle<T>) -> AbortHandle {
        let on_end = Waker::from(Arc::new(OnEnd(task.id(), self.ended.clone())));
        let polled = Pin::new(&mut task).poll(&mut Context::from_waker(&on_end));
        assert!(polled.is_pending(), "a task that has just been spawned has not run");
        self.tasks.entry(task.id()).or_insert(task).abort_handle()
    }

    /// The result of the next task to end, or `None` if the set is empty.
    ///
    /// # Cancelling
    ///
    /// Loses no result.
    pub async fn join_next(&mut self) -> Option<Result<T, JoinError>> {
        poll_fn(|cx| self.poll_join_next(cx)).await
    }

    /// [`join_next`](Self::join_next), with the task's id. It is as safe to cancel.
    pub async fn join_next_with_id(&mut self) -> Option<Result<(HandleId, T), JoinError>> {
        poll_fn(|cx| self.poll_join_next_with_id(cx)).await
    }

    /// The result of a task that has ended already, if any has.
    pub fn try_join_next(&mut self) -> Option<Result<T, JoinError>> {
        self.try_join_next_with_id().map(|result| result.map(|(_, output)| output))
    }

    /// [`try_join_next`](Self::try_join_next), with the task's id.
    pub fn try_join_next_with_id(&mut self) -> Option<Result<(HandleId, T), JoinError>> {
        let ended = unpoisoned(self.ended.lock()).ids.pop_front();
        // Away from the loop none would ever end, so each gives the error that says why.
        let unreachable = || self.tasks.keys().next().filter(|id| !id.key.is_local()).copied();
        let id = ended.or_else(unreachable)?;
        match Pin::new(&mut self.tasks.remove(&id)?).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => Some(result.map(|output| (id, output))),
            Poll::Pending => unreachable!("only its end wakes a task's joiner"),
        }
    }

    /// [`join_next`](Self::join_next), for a future written by hand.
    pub fn poll_join_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T, JoinError>>> {
        self.poll_join_next_with_id(cx).map_ok(|(_, output)| output)
    }

    /// [`join_next_with_id`](Self::join_next_with_id), for a future written by hand.
    pub fn poll_join_next_with_id(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<(HandleId, T), JoinError>>> {
        ready!(spend(cx, Cost::Syscall));
        let joined = self.try_join_next_with_id();
        if joined.is_some() || self.is_empty() {
            return Poll::Ready(joined);
        }
        let displaced = unpoisoned(self.ended.lock()).waiter.replace(cx.waker().clone());
        drop(displaced);
        Poll::Pending
    }

    /// Every output, in the order in which the tasks end.
    ///
    /// # Cancelling
    ///
    /// Dropping the future cancels the tasks.
    ///
    /// # Panics
    ///
    /// If a task panics or is cancelled. The others are then cancelled.
    pub async fn join_all(mut self) -> Vec<T> {
        let mut outputs = Vec::with_capacity(self.len());
        while let Some(result) = self.join_next().await {
            match result.map_err(JoinError::try_into_panic) {
                Ok(output) => outputs.push(output),
                Err(Ok(payload)) => panic::resume_unwind(payload),
                Err(Err(error)) => panic!("{error}"),
            }
        }
        outputs
    }

    /// Cancels every task, and waits until all have ended. Their results are dropped.
    ///
    /// # Cancelling
    ///
    /// The tasks are cancelled on the first poll.
    pub async fn shutdown(&mut self) {
        self.abort_all();
        while self.join_next().await.is_some() {}
    }
}

/// Ends as `task` does, and cancels it if it is dropped.
fn follow<T>(task: RemoteJoinHandle<T>) -> impl Future<Output = T> {
    struct AbortOnDrop<T>(RemoteJoinHandle<T>);
    impl<T> Drop for AbortOnDrop<T> {
        fn drop(&mut self) {
            self.0.abort();
        }
    }
    let mut task = AbortOnDrop(task);
    async move {
        let task = &mut task;
        end_likewise((&mut task.0).await).await
    }
}

impl<T> Drop for JoinSet<T> {
    fn drop(&mut self) {
        self.abort_all();
    }
}

impl<T> Default for JoinSet<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for JoinSet<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinSet").field("len", &self.len()).finish()
    }
}

impl<F: Future + 'static> Extend<F> for JoinSet<F::Output> {
    fn extend<I: IntoIterator<Item = F>>(&mut self, futures: I) {
        futures.into_iter().for_each(|future| _ = self.spawn(future));
    }
}

impl<F: Future + 'static> FromIterator<F> for JoinSet<F::Output> {
    fn from_iter<I: IntoIterator<Item = F>>(futures: I) -> Self {
        let mut set = Self::new();
        set.extend(futures);
        set
    }
}
