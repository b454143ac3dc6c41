//! `spawn_blocking` and the thread pool.

use std::collections::HashSet;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use phaseloop::net::lookup_host;
use phaseloop::raw::{Job, JobClass};
use phaseloop::time::{sleep, timeout};
use phaseloop::{JoinHandle, Loop, Phase, RunMode, Test, fs, on_close, prelude::*, spawn_blocking};

use crate::assert_says;
use crate::common::{TIME_LIMIT, ms, rerun};

/// A job that has started, and runs until the sender is dropped.
fn running_job() -> (JoinHandle<()>, mpsc::Sender<()>) {
    let ((release, released), (start, started)) = (mpsc::channel(), mpsc::channel());
    let job = spawn_blocking(move || {
        start.send(()).unwrap();
        assert_eq!(released.recv_timeout(TIME_LIMIT), Err(mpsc::RecvTimeoutError::Disconnected));
    });
    started.recv_timeout(TIME_LIMIT).unwrap();
    (job, release)
}

fn with_threads(limit: usize) -> Test {
    Loop::builder().blocking_threads(limit).into()
}

#[phaseloop::test]
async fn a_job_runs_on_another_thread_and_its_result_arrives_in_poll() {
    let worker = spawn_blocking(|| thread::current().id()).await.unwrap();
    assert_ne!(worker, thread::current().id());
    assert_eq!(Phase::current(), Some(Phase::Poll));
}

#[test]
fn a_panic_goes_to_the_joiner_and_the_thread_works_on() {
    with_threads(1).run(async {
        assert_says(spawn_blocking(|| panic!("in a job")).await.unwrap_err(), "in a job");
        assert_eq!(spawn_blocking(|| 7).await.unwrap(), 7);
    });
}

#[test]
fn no_more_threads_than_the_limit_are_used() {
    with_threads(3).run(async {
        let together = Arc::new(Barrier::new(3));
        let jobs = [(); 30].map(|()| {
            let together = together.clone();
            spawn_blocking(move || (together.wait(), thread::current().id()).1)
        });
        let threads = futures_util::future::try_join_all(jobs).await.unwrap();
        assert_eq!(HashSet::<_>::from_iter(threads).len(), 3);
    });
}

#[test]
fn abort_cancels_a_queued_job_but_not_a_running_one() {
    with_threads(1).run(async {
        let (running, release) = running_job();
        let (sender, ran) = mpsc::channel();
        let queued = spawn_blocking(move || sender.send(()));
        running.abort();
        queued.abort();
        assert!(queued.await.unwrap_err().is_cancelled());
        assert_eq!(ran.try_recv(), Err(mpsc::TryRecvError::Disconnected));
        drop(release);
        running.await.unwrap();
    });
}

#[phaseloop::test]
async fn close_waits_for_a_running_job() {
    let (job, release) = running_job();
    let mut closing = job.close();
    assert!(timeout(ms(20), &mut closing).await.is_err());
    drop(release);
    closing.await.unwrap();
}

#[test]
fn a_detached_job_keeps_the_loop_alive_unless_it_is_unreferenced() {
    let event_loop = Loop::new().unwrap();
    let (background, _release) = running_job();
    background.unref();
    assert!(!event_loop.run(RunMode::Default));
    let (_, release) = running_job();
    assert!(event_loop.run(RunMode::NoWait));
    drop(release);
    assert!(!event_loop.run(RunMode::Default));
}

#[test]
fn file_work_gets_a_thread_when_blocking_jobs_and_lookups_have_filled_theirs() {
    Test::from(Loop::builder().blocking_threads(2).lookup_threads(1)).run(async {
        let _running = [running_job(), running_job()];
        let queued = spawn_blocking(|| {});
        let (_answer, answered) = mpsc::channel::<()>();
        let site = std::panic::Location::caller();
        let _slow = Job::spawn(JobClass::Lookup, "lookup", site, move || answered.recv());
        let lookup = phaseloop::spawn(async { lookup_host("localhost:80").await.is_ok() });

        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        let mut file = fs::File::create(&path).await.unwrap();
        file.write_all(b"data").await.unwrap();
        file.close().await.unwrap();
        assert_eq!(fs::metadata(&path).await.unwrap().len(), 4);
        assert!(queued.is_active() && lookup.is_active());
    });
}

#[test]
fn with_one_idle_worker_two_jobs_that_wait_for_each_other_both_run() {
    for _ in 0..20 {
        phaseloop::block_on(async {
            spawn_blocking(|| {}).await.unwrap();
            let ((to_a, a), (to_b, b)) = (mpsc::channel(), mpsc::channel());
            let jobs = [(a, to_b), (b, to_a)].map(|(own, other)| {
                spawn_blocking(move || {
                    other.send(()).unwrap();
                    own.recv_timeout(TIME_LIMIT)
                })
            });
            for job in jobs {
                job.await.unwrap().unwrap();
            }
        });
    }
}

#[test]
fn a_thread_that_cannot_start_is_an_error_and_not_a_hang() {
    if let Some(mut child) = rerun() {
        // No address space has room for such a stack, whoever the user is.
        child.env("RUST_MIN_STACK", (1_u64 << 60).to_string()).env("RUST_TEST_THREADS", "1");
        let output = child.output().unwrap();
        return assert_says(String::from_utf8_lossy(&output.stdout), "ok. 1 passed");
    }
    phaseloop::block_on(async {
        let cause = "could not start a thread";
        assert_says(spawn_blocking(|| {}).await.unwrap_err(), cause);
        assert_says(fs::metadata(".").await.unwrap_err(), cause);
        assert_says(lookup_host("localhost:80").await.err().unwrap(), cause);
        let file = fs::File::from_std(tempfile::tempfile().unwrap());
        assert_says(file.sync_all().await.unwrap_err(), cause);
    });
}

#[test]
fn teardown_waits_for_a_running_job_and_drops_a_queued_one() {
    let (sender, events) = mpsc::channel();
    with_threads(1).run(async {
        let (for_queued, (release, released)) = (sender.clone(), mpsc::channel::<()>());
        spawn_blocking(move || {
            released.recv_timeout(TIME_LIMIT).unwrap_err();
            thread::sleep(ms(20));
            sender.send("running")
        });
        // The first job can end only once this one has been dropped.
        spawn_blocking(move || (for_queued.send("queued"), release));
    });
    assert_eq!(events.try_iter().collect::<Vec<_>>(), ["running"]);
}

#[test]
fn teardown_abandons_an_unreferenced_job() {
    let release = phaseloop::block_on(async {
        let (job, release) = running_job();
        job.unref();
        release
    });
    assert!(release.send(()).is_ok(), "the job was still waiting");
}

#[test]
fn teardown_ends_although_a_late_job_is_queued_behind_an_abandoned_one() {
    let release = with_threads(1).run(async {
        let (job, release) = running_job();
        job.unref();
        phaseloop::spawn(crate::hold(crate::common::on_drop(|| drop(spawn_blocking(|| {})))));
        release
    });
    assert!(release.send(()).is_ok(), "the job was still waiting");
}

#[test]
fn a_cleanup_can_use_the_pool_during_teardown() {
    let (sender, events) = mpsc::channel();
    with_threads(1).run(async {
        drop(on_close(sender, async |sender| {
            sleep(ms(1)).await;
            spawn_blocking(move || sender.send("saved").unwrap()).await?;
            Ok(())
        }));
    });
    assert_eq!(events.try_recv(), Ok("saved"));
}

#[test]
fn teardown_keeps_a_queued_job_that_a_cleanup_is_waiting_for() {
    let (sender, events) = mpsc::channel();
    with_threads(1).run(async {
        let (_, release) = running_job();
        drop(on_close(sender, async |sender| {
            Ok(spawn_blocking(move || sender.send("saved").unwrap()).await?)
        }));
        phaseloop::spawn(crate::hold(release));
        phaseloop::yield_now().await;
    });
    assert_eq!(events.try_recv(), Ok("saved"));
}
