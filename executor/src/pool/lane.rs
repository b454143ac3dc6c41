//! A queue of jobs and the threads that run them.
//!
//! Waking a thread costs more than most jobs do, so at most one thread at a time is *searching*: on
//! its way to the queue, without a job yet. Whoever leaves jobs in the queue, by adding one or by
//! taking one of several, makes sure that there is a searcher. So every job gets a thread, up to the
//! limit, even if all those before it block.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Threads;
use crate::spin::spin_until;
use crate::sync::{AtomicBool, Condvar, Mutex, MutexGuard, unpoisoned};

/// How long a thread waits for another job before it exits.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// How long it watches for that job first, when the loop is spinning too.
const SPIN: Duration = Duration::from_micros(8);

pub(super) trait Runnable: Send + 'static {
    /// Must not unwind. True if the loop is spinning for the result, so that its next job may follow
    /// at once.
    fn run(self) -> bool;
}

pub(super) struct Lane<J>(Arc<Shared<J>>);

struct Shared<J> {
    name: &'static str,
    limit: usize,
    threads: Threads,
    state: Mutex<State<J>>,
    wakeup: Condvar,
    /// Tells a searcher that is spinning, without the lock, to come and look.
    has_news: AtomicBool,
}

struct State<J> {
    queue: VecDeque<J>,
    threads: usize,
    sleeping: usize,
    searcher: Searcher,
    closed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Searcher {
    None,
    /// A sleeper has been called, and the first to wake takes the part.
    Called,
    OnItsWay,
    /// A thread that has run out of jobs is watching for more before it sleeps.
    Spinning,
}

type Locked<'a, J> = MutexGuard<'a, State<J>>;

impl<J: Runnable> Lane<J> {
    pub(super) fn new(name: &'static str, limit: usize, threads: Threads) -> Self {
        Self(Arc::new(Shared {
            name,
            limit,
            threads,
            state: Mutex::new(State {
                queue: VecDeque::new(),
                threads: 0,
                sleeping: 0,
                searcher: Searcher::None,
                closed: false,
            }),
            wakeup: Condvar::new(),
            has_news: AtomicBool::new(false),
        }))
    }

    pub(super) fn limit(&self) -> usize {
        self.0.limit
    }

    /// Queues a job. It comes back if the lane has no thread and cannot start one.
    pub(super) fn submit(&self, job: J) -> Result<(), (J, io::Error)> {
        let mut state = self.0.lock();
        state.queue.push_back(job);
        let Err(cause) = self.0.recruit(state) else {
            return Ok(());
        };
        let mut state = self.0.lock();
        let unstarted = if state.threads == 0 { state.queue.pop_back() } else { None };
        let message = format!("the thread pool could not start a thread: {cause}");
        unstarted.map_or(Ok(()), |job| Err((job, io::Error::new(cause.kind(), message))))
    }
}

impl<J> Shared<J> {
    fn lock(&self) -> Locked<'_, J> {
        unpoisoned(self.state.lock())
    }
}

impl<J: Runnable> Shared<J> {
    /// Makes sure that the queued jobs have a searcher, if the limit allows one.
    fn recruit(self: &Arc<Self>, mut state: Locked<'_, J>) -> io::Result<()> {
        if state.queue.is_empty() || matches!(state.searcher, Searcher::Called | Searcher::OnItsWay)
        {
            return Ok(());
        }
        if state.searcher == Searcher::Spinning {
            state.searcher = Searcher::OnItsWay;
            drop(state);
            self.has_news.store(true, Relaxed);
        } else if state.sleeping > 0 {
            state.searcher = Searcher::Called;
            drop(state);
            self.wakeup.notify_one();
        } else if state.threads < self.limit {
            let shared = self.clone();
            self.threads.start(self.name, move || shared.work())?;
            state.threads += 1;
            state.searcher = Searcher::OnItsWay;
        }
        Ok(())
    }

    fn work(self: Arc<Self>) {
        let mut state = self.lock();
        loop {
            state.searcher = Searcher::None;
            let mut expects_more = false;
            while let Some(job) = state.queue.pop_front() {
                // If no thread can be added, this one gets to the rest in the end.
                drop(self.recruit(state));
                expects_more = job.run();
                state = self.lock();
            }
            if state.searcher == Searcher::None && expects_more {
                state = self.spin(state);
                if state.searcher == Searcher::OnItsWay {
                    continue;
                }
                state.searcher = Searcher::None;
            }
            match self.sleep(state) {
                Some(called) => state = called,
                None => return,
            }
        }
    }

    fn spin<'a>(&'a self, mut state: Locked<'a, J>) -> Locked<'a, J> {
        state.searcher = Searcher::Spinning;
        self.has_news.store(false, Relaxed);
        drop(state);
        spin_until(SPIN, || self.has_news.load(Relaxed));
        self.lock()
    }

    /// Returns as the searcher, or with `None` when it is time for this thread to exit.
    fn sleep<'a>(&self, mut state: Locked<'a, J>) -> Option<Locked<'a, J>> {
        let mut timed_out = false;
        while state.searcher != Searcher::Called {
            if state.closed || timed_out {
                state.threads -= 1;
                return None;
            }
            state.sleeping += 1;
            let (woken, timeout) = unpoisoned(self.wakeup.wait_timeout(state, KEEP_ALIVE));
            (state, timed_out) = (woken, timeout.timed_out());
            state.sleeping -= 1;
        }
        Some(state)
    }
}

impl<J> Drop for Lane<J> {
    /// Drops the jobs that have not started. Those that have are abandoned.
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.closed = true;
        let unstarted = std::mem::take(&mut state.queue);
        drop(state);
        self.0.wakeup.notify_all();
        drop(unstarted);
    }
}
