//! Work that crosses threads.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{io, thread};

use futures_lite::future::block_on;
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::mpsc;

use super::rt;
use crate::sample::Sample;
use crate::{ensure, slice};

pub async fn blocking_jobs(at_once: usize) -> io::Result<Sample> {
    spawn_and_join(at_once, |index| rt::spawn_blocking(move || index)).await
}

/// Another thread spawns tasks on the loop, and blocks on their results.
pub async fn remote_spawns(at_once: usize) -> io::Result<Sample> {
    let remote = rt::Remote::current();
    let spawn = move |index| remote.spawn(async move { index });
    rt::join(rt::spawn_blocking(move || block_on(spawn_and_join(at_once, spawn)))).await
}

async fn spawn_and_join<F, E>(at_once: usize, spawn: impl Fn(usize) -> F) -> io::Result<Sample>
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
pub async fn foreign_wakes(count: usize) -> io::Result<Sample> {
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

/// Another thread sends a message every `period`. The figure is the CPU time of the loop's own thread.
pub async fn steady_messages(period: Duration) -> io::Result<Sample> {
    let [unmeasured, count] =
        [slice::WARM_UP, slice::MEASURED].map(|it| it.div_duration_f64(period) as usize);
    let (sender, mut receiver) = mpsc::unbounded_channel();
    thread::spawn(move || {
        rustix::thread::set_current_timer_slack(1.try_into().ok())?;
        let began = Instant::now();
        for number in 0..unmeasured + count {
            thread::sleep(
                (began + period * number as u32).saturating_duration_since(Instant::now()),
            );
            sender.send(number).map_err(io::Error::other)?;
        }
        io::Result::Ok(())
    });
    let own_time =
        || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).map_err(io::Error::other);
    for _ in 0..unmeasured {
        receiver.recv().await;
    }
    slice::figure_of(count, async {
        let before = own_time()?;
        for number in unmeasured..unmeasured + count {
            ensure(receiver.recv().await == Some(number), "wrong message")?;
        }
        Ok((own_time()? - before).as_nanos() as f64 / count as f64)
    })
    .await
}
