//! Driving the loop from outside, by its descriptor and its timeout.

#[path = "../../examples/embed.rs"]
mod example;

use std::future::pending;
use std::io::Write;
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use futures_util::FutureExt;
use phaseloop::io::AsyncFd;
use phaseloop::phase::{Idle, Notify};
use phaseloop::time::{Instant, Timer, sleep};
use phaseloop::{Backend, JoinHandle, Loop, Phase, RunMode, prelude::*, spawn, spawn_blocking};
use rustix::event::{PollFd, PollFlags, poll};
use tokio::io::unix::AsyncFd as TokioFd;
use tokio::sync::oneshot;

use crate::common::{TIME_LIMIT, connection, ms, pattern, read_all, without_tokio};
use crate::{far_timer, socket_pair};

struct Host(Loop);

/// Runs `test` with a quiet embedded loop, on each way of waiting.
fn hosted(test: impl Fn(&Host)) {
    for backend in [Backend::Auto, Backend::Portable] {
        let host = Host(without_tokio().backend(backend).build().unwrap());
        host.assert_quiet();
        test(&host);
    }
}

impl Host {
    fn is_readable_within(&self, limit: Duration) -> bool {
        let limit = limit.try_into().unwrap();
        let wait = || poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&limit));
        rustix::io::retry_on_intr(wait).unwrap() == 1
    }

    #[track_caller]
    fn assert_quiet(&self) {
        assert!(!self.is_readable_within(Duration::ZERO));
        assert_eq!(self.0.next_timeout(), None);
    }

    fn run(&self) {
        self.0.run(RunMode::NoWait);
    }

    /// The descriptor alone must ask for a run, as for a host that is already waiting.
    #[track_caller]
    fn answer(&self) {
        assert!(self.is_readable_within(TIME_LIMIT));
        self.run();
    }

    /// Gives the task's output, and how many runs that took.
    #[track_caller]
    fn finish<T: 'static>(&self, task: JoinHandle<T>) -> (T, usize) {
        let mut runs = 0;
        while !task.is_finished() {
            let timeout = self.0.next_timeout();
            assert!(self.is_readable_within(timeout.unwrap_or(TIME_LIMIT)) || timeout.is_some());
            self.run();
            runs += 1;
        }
        (task.now_or_never().unwrap().unwrap(), runs)
    }
}

#[test]
fn a_task_spawned_between_runs_asks_for_one() {
    hosted(|host| {
        for _ in 0..3 {
            let task = spawn(async {});
            assert_eq!(host.0.next_timeout(), Some(Duration::ZERO));
            host.answer();
            assert!(task.is_finished());
            host.assert_quiet();
        }
    });
}

#[test]
fn work_from_before_the_descriptor_was_taken_counts() {
    let host = Host(Loop::new().unwrap());
    let task = spawn(async {});
    host.answer();
    assert!(task.is_finished());
}

#[test]
fn io_asks_for_a_run() {
    hosted(|host| {
        let (ours, mut peer) = socket_pair();
        let fd = AsyncFd::new(ours).unwrap();
        let task = spawn(async move { fd.readable().await.map(drop) });
        host.answer();
        host.assert_quiet();
        peer.write_all(b"x").unwrap();
        host.answer();
        assert!(task.is_finished());
        host.assert_quiet();
    });
}

#[test]
fn a_wake_asks_for_a_run_from_this_thread_or_another() {
    hosted(|host| {
        for is_remote in [false, true, true] {
            let (sender, receiver) = oneshot::channel();
            let task = spawn(receiver);
            host.answer();
            host.assert_quiet();
            let send = move || sender.send(()).unwrap();
            if is_remote {
                thread::spawn(send).join().unwrap()
            } else {
                send()
            }
            host.answer();
            assert!(task.is_finished());
            host.assert_quiet();
        }
    });
}

#[test]
fn a_remote_spawn_asks_for_a_run_of_a_dead_loop() {
    hosted(|host| {
        let (remote, (sender, mut receiver)) = (host.0.remote(), oneshot::channel());
        thread::spawn(move || drop(remote.spawn(async { sender.send(7) }))).join().unwrap();
        host.answer();
        assert_eq!(receiver.try_recv(), Ok(7));
        host.assert_quiet();
    });
}

#[test]
fn a_run_clears_an_event_that_only_background_work_wants() {
    hosted(|host| {
        let notify = Notify::new();
        notify.unref();
        let sender = notify.sender();
        thread::spawn(move || sender.send()).join().unwrap();
        host.answer();
        assert_eq!(notify.tick().now_or_never(), Some(true));
        host.assert_quiet();
    });
}

#[test]
fn starting_or_closing_a_handle_between_runs_asks_for_one() {
    hosted(|host| {
        let idle = Idle::new();
        idle.start();
        host.answer();
        assert_eq!(host.0.next_timeout(), Some(Duration::ZERO));
        idle.stop();
        host.run();
        host.assert_quiet();

        let closed = idle.closed();
        drop(idle);
        host.answer();
        assert!(closed.is_closed());
        host.assert_quiet();
    });
}

#[test]
fn the_timeout_follows_the_nearest_timer() {
    hosted(|host| {
        let (hour, _far) = (Duration::from_secs(3600), far_timer());
        host.answer();
        assert!(host.0.next_timeout().unwrap() > hour);
        // A host that is waiting must hear that its timeout is too long now.
        let near = Timer::new();
        near.start(hour);
        host.answer();
        assert!((hour / 2..=hour).contains(&host.0.next_timeout().unwrap()));
        assert!(!host.is_readable_within(Duration::ZERO));
    });
}

#[test]
fn a_sleep_costs_one_run_and_is_not_early() {
    hosted(|host| {
        let started = Instant::now();
        let ((), runs) = host.finish(spawn(async {
            for _ in 0..3 {
                sleep(ms(15)).await;
            }
        }));
        assert!(started.elapsed() >= ms(45));
        assert!(runs <= 4, "{runs} runs");
        host.assert_quiet();
    });
}

#[test]
fn a_pool_job_does_not_spin_the_host() {
    hosted(|host| {
        let ((), runs) = host.finish(spawn_blocking(|| thread::sleep(ms(50))));
        assert!(runs <= 3, "{runs} runs");
    });
}

#[test]
fn work_left_by_a_run_asks_for_another() {
    hosted(|host| {
        let task = spawn(async {
            for _ in 0..3 {
                Phase::Idle.next().await;
            }
        });
        (0..3).for_each(|_| host.answer());
        assert!(task.is_finished());
        host.assert_quiet();
    });
}

#[test]
fn a_socket_that_nobody_reads_does_not_spin_the_host() {
    hosted(|host| {
        let (mut stream, mut peer) = connection();
        spawn(async move {
            stream.read_u8().await.unwrap();
            pending::<()>().await;
        });
        host.answer();
        peer.write_all(b"x").unwrap();
        host.answer();
        drop(peer);
        host.answer();
        host.assert_quiet();
    });
}

#[test]
fn a_large_write_and_its_close_finish() {
    hosted(|host| {
        let (mut stream, peer) = connection();
        let reader = thread::spawn(|| read_all(peer));
        let (result, _) = host.finish(spawn(async move {
            stream.write_all(&pattern(8 << 20)).await?;
            stream.close().await
        }));
        result.unwrap();
        assert!(reader.join().unwrap() == pattern(8 << 20));
    });
}

#[test]
fn a_blocking_run_leaves_it_embedded() {
    hosted(|host| {
        host.0.block_on(sleep(ms(5)));
        host.run();
        host.assert_quiet();
        let task = spawn(async {});
        host.answer();
        assert!(task.is_finished());
    });
}

#[test]
fn tokio_can_be_the_host() {
    hosted(|Host(guest)| {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let task = spawn(async {
            sleep(ms(20)).await;
            spawn_blocking(|| thread::sleep(ms(20))).await
        });
        let mut runs = 0;
        tokio.block_on(async {
            let readable = tokio::io::Interest::READABLE;
            #[allow(unsafe_code)]
            // SAFETY: the borrow keeps the descriptor open for as long as tokio has it.
            let fd = unsafe { TokioFd::register_with_interest(guest.as_fd(), readable) }.unwrap();
            while !task.is_finished() {
                let timeout = guest.next_timeout();
                match tokio::time::timeout(timeout.unwrap_or(TIME_LIMIT), fd.readable()).await {
                    Ok(guard) => guard.unwrap().clear_ready(),
                    Err(_) => assert!(timeout.is_some()),
                }
                guest.run(RunMode::NoWait);
                runs += 1;
            }
        });
        assert!(runs <= 8, "{runs} runs");
    });
}

#[test]
fn the_example_runs_to_its_end() {
    example::main().unwrap();
}
