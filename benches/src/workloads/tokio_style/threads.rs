//! Work that crosses threads.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Poll, Waker};
use std::{io, thread};

use futures_lite::future::block_on;
use tokio::sync::mpsc;

use super::portable::tasks;
use super::rt;
use crate::{ensure, slice};

pub async fn blocking_jobs(at_once: usize) -> io::Result<f64> {
    spawn_and_join(at_once, |index| rt::spawn_blocking(move || index)).await
}

/// Another thread spawns tasks on the loop, and blocks on their results.
pub async fn remote_spawns(at_once: usize) -> io::Result<f64> {
    let remote = rt::Remote::current();
    let spawn = move |index| remote.spawn(async move { index });
    rt::join(rt::spawn_blocking(move || block_on(spawn_and_join(at_once, spawn)))).await
}

async fn spawn_and_join<F, E>(at_once: usize, spawn: impl Fn(usize) -> F) -> io::Result<f64>
where
    F: Future<Output = Result<usize, E>>,
{
    let mut jobs = Vec::with_capacity(at_once);
    slice::repeat(at_once, async || {
        jobs.extend((0..at_once).map(&spawn));
        for (index, job) in jobs.drain(..).enumerate() {
            ensure(job.await.ok() == Some(index), "wrong output")?;
        }
        Ok(())
    })
    .await
}

/// Another thread wakes `count` tasks, and spins until they have all run.
pub async fn foreign_wakes(count: usize) -> io::Result<f64> {
    let roll = Arc::new(RollCall::default());
    let (sender, mut receiver) = mpsc::unbounded_channel();
    for _ in 0..count {
        rt::detach(roll.clone().answer(sender.clone()));
    }
    let mut wakers = Vec::new();
    while wakers.len() < count {
        wakers.extend(receiver.recv().await);
    }
    let caller = move || block_on(slice::repeat(count, async || roll.call(&wakers)));
    rt::join(rt::spawn_blocking(caller)).await
}

#[derive(Default)]
struct RollCall {
    round: AtomicUsize,
    answers: AtomicUsize,
}

impl RollCall {
    fn call(&self, wakers: &[Waker]) -> io::Result<()> {
        let expected = (self.round.fetch_add(1, Release) + 1) * wakers.len();
        wakers.iter().for_each(Waker::wake_by_ref);
        while self.answers.load(Acquire) < expected {
            thread::yield_now();
        }
        ensure(self.answers.load(Acquire) == expected, "a task answered twice")
    }

    /// Hands over the task's waker, then answers once in each round, for ever.
    async fn answer(self: Arc<Self>, wakers: mpsc::UnboundedSender<Waker>) {
        let waker = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        wakers.send(waker).expect("the caller waits for every waker");
        let mut answered = 0;
        poll_fn(|_| {
            if self.round.load(Acquire) > answered {
                answered += 1;
                self.answers.fetch_add(1, Release);
            }
            Poll::Pending
        })
        .await
    }
}

pub async fn lookups(at_once: usize) -> io::Result<f64> {
    let lookup = |_| async {
        let is_local = |address: SocketAddr| address.ip().is_loopback();
        let found = rt::net::lookup_host("localhost:80").await;
        found.is_ok_and(|mut addresses| addresses.next().is_some_and(is_local))
    };
    slice::repeat(at_once, async || tasks::run_all(at_once, lookup).await).await
}
