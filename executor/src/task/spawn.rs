//! Starting tasks.

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use futures_task::{FutureObj, LocalFutureObj, LocalSpawn, Spawn, SpawnError};

use super::{JoinHandle, Role, Task};
use crate::driver::Clock;
use crate::key::Key;
use crate::raw::Site;
use crate::remote::registry;
use crate::state::state;

/// Runs `future` as a task on this thread's loop. It need not be `Send`.
///
/// The task is first polled once the caller has yielded, in the same phase. Dropping the
/// [`JoinHandle`] detaches it. A panic is caught, and goes to whoever awaits the handle or else to
/// the loop's error hook.
///
/// # Panics
///
/// If this thread has no loop. Other threads spawn through a [`Remote`](crate::Remote).
#[inline]
#[track_caller]
pub fn spawn<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    JoinHandle::spawn(Role::Spawned, Location::caller(), future)
}

/// [`spawn`], with a name for listings, traces and the slow-poll hook.
#[track_caller]
pub fn spawn_named<F: Future + 'static>(
    name: impl Into<Arc<str>>,
    future: F,
) -> JoinHandle<F::Output> {
    let (name, handle) = (name.into(), spawn(future));
    handle.local_task().extras().name.get_or_init(|| name);
    handle
}

/// Spawns a task that serves a handle. It is unlisted and unreferenced, and teardown cancels it
/// only after every handle has closed.
#[track_caller]
pub fn spawn_internal<F: Future + 'static>(future: F) -> JoinHandle<F::Output> {
    JoinHandle::spawn(Role::Internal, Location::caller(), future)
}

/// Calls `action` after `delay`, unless the task that this returns is cancelled first.
pub(crate) fn after(
    delay: Duration,
    clock: Clock,
    site: Site,
    action: impl FnOnce() + 'static,
) -> Task {
    let alarm = state().timers().alarm(delay, clock, site);
    let task = spawn_internal(async move {
        alarm.await;
        action();
    });
    task.local_task()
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
        let exists = registry().contains(self.home.loop_id());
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
