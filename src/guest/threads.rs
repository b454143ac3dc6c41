//! Counting a hosted tokio's blocking threads, so that teardown can wait for them without blocking the
//! loop, which their jobs may need.

use std::future::poll_fn;
use std::sync::{Arc, Condvar, Mutex};
use std::task::{Poll, Waker};
use std::time::Duration;

use tokio::runtime::Builder;

use crate::threads::ThreadSettings;

/// tokio does not say that a thread has failed to start, so one that takes this long has.
const LONGEST_START: Duration = Duration::from_secs(1);
const NO_PANIC: &str = "no panic while counting";

#[derive(Default)]
pub(super) struct BlockingThreads {
    counts: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    spawned: usize,
    started: usize,
    stopped: usize,
    joiner: Option<Waker>,
}

impl BlockingThreads {
    pub(super) fn configure(builder: &mut Builder, settings: &ThreadSettings) -> Arc<Self> {
        let threads = Arc::new(Self::default());
        builder.max_blocking_threads(settings.blocking);
        settings.stack_size.map(|size| builder.thread_stack_size(size));

        // Asking for the name is the one step that comes before the thread exists.
        let (this, name) = (threads.clone(), settings.name.clone());
        builder.thread_name_fn(move || {
            this.update(|counts| counts.spawned += 1);
            name.as_ref().map_or_else(|| "tokio-rt-worker".to_owned(), |name| name())
        });
        let (this, hooks) = (threads.clone(), settings.clone());
        builder.on_thread_start(move || {
            this.update(|counts| counts.started += 1);
            hooks.thread_has_started();
        });
        let (this, hooks) = (threads.clone(), settings.clone());
        builder.on_thread_stop(move || {
            hooks.thread_will_stop();
            this.update(|counts| counts.stopped += 1);
        });
        threads
    }

    fn update(&self, change: impl FnOnce(&mut Counts)) {
        let mut counts = self.counts.lock().expect(NO_PANIC);
        change(&mut counts);
        let joiner = counts.joiner.take();
        drop(counts);
        self.changed.notify_all();
        joiner.into_iter().for_each(Waker::wake);
    }

    /// Ready when all have stopped. It blocks only for those that are starting, which need nobody.
    pub(super) async fn join(self: Arc<Self>) {
        let any_starting = |counts: &mut Counts| counts.started < counts.spawned;
        let counts = || self.counts.lock().expect(NO_PANIC);
        drop(self.changed.wait_timeout_while(counts(), LONGEST_START, any_starting));
        poll_fn(|cx| {
            let mut counts = counts();
            counts.joiner = Some(cx.waker().clone());
            if counts.stopped < counts.started { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
}
