//! Counting a hosted tokio's blocking threads, so that teardown can wait for them after it has dropped
//! the tasks, and without blocking the loop for long, since their jobs may need either.

use std::cell::{Cell, OnceCell};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Id};

use crate::threads::ThreadSettings;

/// How long teardown holds up the loop, before it leaves the waiting to a job.
const LONGEST_BLOCK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct BlockingThreads {
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    spawned: usize,
    started: usize,
    ended: usize,
}

/// Counts its thread's end. Being the first there, it is dropped after the jobs' thread-locals.
struct CountEnd(Arc<BlockingThreads>);

thread_local! {
    static COUNT_END: OnceCell<CountEnd> = const { OnceCell::new() };
    static WORKS_FOR: Cell<Option<Id>> = const { Cell::new(None) };
}

/// Notes that the current context is only that of a blocking job, and that nothing runs it here.
pub(super) fn note_job_context() {
    WORKS_FOR.set(Handle::try_current().ok().map(|current| current.id()));
}

pub(super) fn is_job_context(runtime: Id) -> bool {
    WORKS_FOR.get() == Some(runtime)
}

impl BlockingThreads {
    pub(super) fn configure(builder: &mut Builder, settings: &ThreadSettings) -> Arc<Self> {
        let threads = Arc::new(Self::default());
        builder.max_blocking_threads(settings.blocking);
        settings.stack_size.map(|size| builder.thread_stack_size(size));

        // Asking for the name is the one step that comes before the thread exists.
        let (this, name) = (threads.clone(), settings.name.clone());
        builder.thread_name_fn(move || {
            this.counts().spawned += 1;
            name.as_ref().map_or_else(|| "tokio-rt-worker".to_owned(), |name| name())
        });
        let (this, starting) = (threads.clone(), settings.clone());
        builder.on_thread_start(move || {
            this.counts().started += 1;
            COUNT_END.with(|slot| _ = slot.set(CountEnd(this.clone())));
            note_job_context();
            starting.thread_has_started();
        });
        settings.on_stop.clone().map(|hook| builder.on_thread_stop(move || hook()));
        threads
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().expect("no panic while counting")
    }

    pub(super) fn any_left(&self) -> bool {
        self.counts().any_left()
    }

    /// Has teardown wait for them all to end. It blocks for no longer than `limit`.
    pub(super) fn join(self: Arc<Self>, limit: Duration) {
        let limit = limit.min(LONGEST_BLOCK);
        drop(self.changed.wait_timeout_while(self.counts(), limit, |counts| counts.any_left()));
        if self.any_left() {
            // One that has not started by now has failed to.
            let any_running = |counts: &mut Counts| counts.ended < counts.started;
            crate::spawn_blocking(move || {
                drop(self.changed.wait_while(self.counts(), any_running))
            });
        }
    }
}

impl Counts {
    fn any_left(&self) -> bool {
        self.ended < self.spawned
    }
}

impl Drop for CountEnd {
    fn drop(&mut self) {
        self.0.counts().ended += 1;
        self.0.changed.notify_all();
    }
}
