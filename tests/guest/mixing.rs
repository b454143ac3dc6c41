//! Each side's things, in the other's tasks.

use std::io;
use std::rc::Rc;
use std::thread;

use phaseloop::inspect::{self, Activity, Trace};
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::time::{Timer, sleep, timeout};
use phaseloop::{Loop, Phase, Remote, RunMode, prelude::*, spawn, spawn_blocking};

use crate::common::{TIME_LIMIT, connection, ms, pattern, read_all};

#[phaseloop::test(flavor = "local")]
async fn tokios_tasks_run_on_this_thread_in_the_poll_phase() {
    let seen = tokio::spawn(async { (thread::current().id(), Phase::current()) });
    assert_eq!(seen.await.unwrap(), (thread::current().id(), Some(Phase::Poll)));
    let shared = Rc::new(7);
    assert_eq!(tokio::task::spawn_local(async move { *shared }).await.unwrap(), 7);
}

#[phaseloop::test(flavor = "current_thread")]
async fn a_local_set_waits_for_what_its_tasks_spawn() {
    let (set, count) = (tokio::task::LocalSet::new(), Rc::new(()));
    let held = count.clone();
    set.spawn_local(async {
        tokio::task::spawn_local(async move { (sleep(ms(5)).await, drop(held)) });
    });
    set.await;
    assert_eq!(Rc::strong_count(&count), 1);
}

#[phaseloop::test]
async fn tokios_sockets_and_timers_work_in_our_tasks() -> io::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let mut client = tokio::net::TcpStream::connect(listener.local_addr()?).await?;
    let server = spawn(async move {
        let (mut stream, _) = listener.accept().await?;
        tokio::time::sleep(ms(5)).await;
        stream.write_all(&pattern(8 << 20)).await
    });
    let mut received = Vec::new();
    client.read_to_end(&mut received).await?;
    assert!(received == pattern(8 << 20));
    server.await?
}

#[phaseloop::test]
async fn our_handles_work_in_tokios_tasks_and_their_closes_resolve() -> io::Result<()> {
    let task = tokio::spawn(async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let mut client = TcpStream::connect(listener.local_addr()?).await?;
        let (mut stream, _) = listener.accept().await?;
        sleep(ms(2)).await;
        Phase::Check.next().await;
        phaseloop::yield_now().await;
        stream.write_all(&spawn_blocking(|| *b"hello").await?).await?;
        stream.close().await?;
        let mut text = String::new();
        client.read_to_string(&mut text).await?;
        io::Result::Ok(spawn(async { text }).await?)
    });
    assert_eq!(timeout(TIME_LIMIT, task).await???, "hello");
    Ok(())
}

#[phaseloop::test]
async fn a_burst_from_tokios_task_is_pushed_before_the_pair_sleeps() -> io::Result<()> {
    let (mut stream, peer) = connection();
    stream.set_queueing(true);
    let reader = spawn_blocking(move || io::Read::read_exact(&mut &peer, &mut [0; 3]));
    tokio::spawn(async move {
        tokio::time::sleep(ms(10)).await;
        for byte in *b"abc" {
            stream.write_u8(byte).await.unwrap();
        }
        std::future::pending::<()>().await;
    });
    reader.await?
}

#[phaseloop::test]
async fn blocking_jobs_of_either_kind_can_reach_both() {
    let job = || {
        Remote::current().block_on(sleep(ms(1)));
        tokio::runtime::Handle::current().block_on(tokio::time::sleep(ms(1)));
    };
    spawn_blocking(job).await.unwrap();
    tokio::task::spawn_blocking(job).await.unwrap();
}

#[test]
fn tokios_tasks_do_not_keep_the_loop_alive() {
    let event_loop = Loop::new().unwrap();
    let timer = Timer::new();
    timer.start(TIME_LIMIT);
    let sleeper = tokio::spawn(async move {
        tokio::time::sleep(ms(5)).await;
        timer.stop();
        sleep(TIME_LIMIT).await;
    });
    let started = std::time::Instant::now();
    assert!(!event_loop.run(RunMode::Default));
    assert!(started.elapsed() < TIME_LIMIT / 2 && !sleeper.is_finished());
}

#[test]
fn tokios_task_can_stop_the_run() {
    let event_loop = Loop::new().unwrap();
    let _alive = spawn(std::future::pending::<()>());
    tokio::spawn(async { phaseloop::stop() });
    assert!(event_loop.run(RunMode::Default));
}

#[test]
fn a_stream_that_tokios_task_drops_in_a_panic_resets_its_peer() {
    let peer = phaseloop::block_on(async {
        let (mut stream, peer) = connection();
        let task = tokio::spawn(async move {
            stream.write_all(b"half").await.unwrap();
            panic!("on purpose");
        });
        assert!(task.await.unwrap_err().is_panic());
        peer
    });
    assert_eq!(io::read_to_string(peer).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
}

#[test]
fn what_tokios_task_wrote_arrives_though_main_returns() {
    let peer = phaseloop::block_on(async {
        let ((mut stream, peer), (wrote, has_written)) =
            (connection(), tokio::sync::oneshot::channel());
        stream.set_queueing(true);
        tokio::spawn(async move {
            wrote.send(stream.write_all(b"last words").await).unwrap();
            std::future::pending::<()>().await;
        });
        has_written.await.unwrap().unwrap();
        peer
    });
    assert_eq!(read_all(peer), b"last words");
}

#[phaseloop::test]
async fn inspect_shows_the_time_in_the_guest_apart_from_the_waiting() {
    inspect::set_timing(true);
    let trace = Trace::start(1000);
    let task = tokio::spawn(async {
        thread::sleep(ms(30));
        tokio::time::sleep(ms(200)).await;
    });
    assert_eq!(inspect::metrics().guest_tasks, Some(1));
    task.await.unwrap();
    let metrics = inspect::metrics();
    let timing = metrics.timing.unwrap();
    assert!(timing.guest >= ms(30) && timing.guest <= timing.busy, "{timing:?}");
    assert!(timing.idle > ms(0) && metrics.phase(Phase::Poll).time >= timing.guest);
    assert!(metrics.to_string().contains("guest tasks: 0, time: "));
    let is_the_long_one =
        |it: &inspect::Event| matches!(it.activity, Activity::Guest) && it.duration >= ms(30);
    assert!(trace.events().iter().any(is_the_long_one));
}

#[phaseloop::test]
async fn timing_that_tokios_task_turns_on_counts_its_next_wait() {
    let task = tokio::spawn(async {
        inspect::set_timing(true);
        tokio::time::sleep(ms(50)).await;
        inspect::metrics().timing.unwrap()
    });
    let timing = task.await.unwrap();
    assert!(timing.idle > ms(0), "{timing:?}");
}

#[phaseloop::test(timeout = "30s")]
async fn bodies_keep_their_order_within_one_of_tokios_tasks_and_have_none_between_two() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let waits = phaseloop::on_close(receiver, async |it| it.await.map_err(io::Error::other));
    let sends = phaseloop::on_close(sender, async |it| it.send(()).or(Ok(())));
    let closed = waits.closed();
    tokio::spawn(async { drop(waits) });
    tokio::spawn(async { drop(sends) });
    closed.await.unwrap();

    let (log, logged) = std::sync::mpsc::channel();
    let [slow, quick] = [20, 0].map(|delay| {
        phaseloop::on_close(log.clone(), async move |log| {
            sleep(ms(delay)).await;
            log.send(delay).map_err(io::Error::other)
        })
    });
    let closed = quick.closed();
    tokio::spawn(async { drop((slow, quick)) });
    closed.await.unwrap();
    assert_eq!(logged.try_iter().collect::<Vec<_>>(), [20, 0]);
}
