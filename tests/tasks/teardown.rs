//! The end of a loop.

use std::cell::RefCell;
use std::future::{pending, ready};
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use phaseloop::time::{Timer, sleep};
use phaseloop::{Loop, RunMode, block_on, on_close, prelude::*, spawn, turn};
use tokio::sync::oneshot;

use crate::common::{Log, alone, connection, ms, on_drop, open_descriptors, read_all};
use crate::{assert_says, async_witness, hold, only_entry, panic_of, witness};

#[test]
fn referenced_tasks_go_first_then_background_ones_then_outputs_then_handles() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let timer = Timer::new();
    let (closed, events) = (timer.closed(), log.clone());
    let still_open = on_drop(move || events.push(format!("timer closed: {}", closed.is_closed())));
    let _untaken = spawn(ready((still_open, async_witness(&log, "output cleaned up"))));
    let held = |dropped, cleaned| hold((witness(&log, dropped), async_witness(&log, cleaned)));
    spawn(held("background dropped", "background cleaned up")).unref();
    spawn(held("referenced dropped", "referenced cleaned up"));
    event_loop.run(RunMode::NoWait);
    let closed = timer.closed();
    drop(event_loop);
    let order = [
        "referenced dropped",
        "referenced cleaned up",
        "background dropped",
        "background cleaned up",
        "timer closed: false",
        "output cleaned up",
    ];
    assert_eq!(log.take(), order);
    assert!(closed.is_closed());
}

#[test]
fn a_background_task_still_serves_a_goodbye() {
    let (stream, peer) = block_on(async {
        let ((mut stream, peer), (goodbye, asked)) = (connection(), oneshot::channel::<&[u8]>());
        let closed = stream.closed();
        let driver = spawn(async move { stream.write_all(asked.await.unwrap()).await });
        driver.unref();
        spawn(hold(on_close(driver, async move |driver| {
            sleep(ms(1)).await;
            goodbye.send(b"goodbye").unwrap();
            driver.await?
        })));
        (closed, peer)
    });
    assert!(stream.is_closed());
    assert_eq!(read_all(peer), b"goodbye");
}

#[test]
fn a_cleanup_may_spawn_a_task_and_await_it() {
    let log = Log::default();
    block_on(async {
        spawn(hold(on_close(log.clone(), async |log| {
            spawn(sleep(ms(1))).await?;
            log.push("cleaned up");
            Ok(())
        })));
    });
    assert_eq!(log.take(), ["cleaned up"]);
}

#[test]
fn destructors_may_spawn_close_and_drop() {
    let log = Log::default();
    log.hooked().block_on(async {
        let (log, closed, dropped) =
            (log.clone(), async_witness(&log, "closed"), async_witness(&log, "dropped"));
        spawn(hold(on_drop(move || {
            spawn(hold(async_witness(&log, "spawned")));
            drop((closed.close(), dropped, Timer::new()));
        })));
    });
    assert_eq!(log.take(), ["closed", "dropped", "spawned"]);
}

#[test]
fn it_ends_although_every_destructor_spawns_another_task() {
    fn respawn(log: Log) {
        log.push("spawned");
        spawn(hold(on_drop(|| respawn(log))));
    }
    let log = Log::default();
    block_on(async { respawn(log.clone()) });
    assert!(log.take().len() > 10);
    assert_eq!(block_on(async { spawn(async { 7 }).await }).unwrap(), 7);
}

#[test]
fn it_ends_although_every_cleanup_starts_another() {
    fn endless() {
        drop(on_close((), async |()| {
            sleep(ms(1)).await;
            endless();
            Ok(())
        }));
    }
    let log = Log::default();
    log.hooked().cleanup_limit(ms(20)).block_on(async { endless() });
    assert_says(only_entry(&log), "cancelled after 20ms of teardown");
}

#[test]
fn it_ends_although_a_background_task_never_stops_closing_handles() {
    let log = Log::default();
    block_on(async {
        spawn(async { while Timer::new().close().await.is_ok() {} }).unref();
        spawn(hold(async_witness(&log, "cleaned up")));
    });
    assert_eq!(log.take(), ["cleaned up"]);
}

#[test]
fn a_cleanup_that_overstays_is_cancelled_and_reported() {
    let log = Log::default();
    let line = log.hooked().cleanup_limit(ms(10)).block_on(async {
        let held = witness(&log, "cancelled");
        (on_close(held, async |_held| pending().await), line!()).1
    });
    let [cancelled, report] = log.take().try_into().unwrap();
    assert_eq!(cancelled, "cancelled");
    assert_says(&report, &format!("{}:{line}", file!()));
    assert_says(&report, "cancelled after 10ms of teardown");
}

#[test]
fn with_no_time_for_cleanups_it_still_waits_for_a_socket_without_spinning() {
    let (log, turns) = (Log::default(), Log::default());
    let builder = log.hooked().cleanup_limit(Duration::ZERO).stall_limit(ms(300));
    let _unread = builder.block_on(async {
        // Unlike TCP's, its buffer does not grow later and take what is queued.
        let (ours, peer) = std::os::unix::net::UnixStream::pair().unwrap();
        let mut stream = phaseloop::net::UnixStream::from_std(ours).unwrap();
        stream.set_queueing(true);
        while phaseloop::time::timeout(ms(20), stream.write_all(&[0; 1 << 16])).await.is_ok() {}
        let (turns, before) = (turns.clone(), turn());
        spawn(hold(on_drop(move || turns.push(turn() - before)))).unref();
        peer
    });
    assert_says(only_entry(&log), "UnixStream");
    let turns: u32 = only_entry(&turns).parse().unwrap();
    assert!(turns < 1000, "{turns} turns");
}

#[test]
fn a_loop_that_is_dropped_by_a_panic_still_cleans_up() {
    let log = Log::default();
    panic_of(|| {
        let _event_loop = Loop::new().unwrap();
        spawn(hold(async_witness(&log, "cleaned up")));
        panic!("between runs");
    });
    assert_eq!(log.take(), ["cleaned up"]);
}

#[test]
fn tasks_parked_on_their_sockets_leave_no_memory_or_descriptors_behind() {
    alone(|| {
        let (before, memory) = (open_descriptors(), Rc::new(()));
        for _ in 0..50 {
            let event_loop = Loop::new().unwrap();
            let ((mut stream, _peer), memory) = (connection(), memory.clone());
            spawn(async move { (stream.read_u8().await, memory) });
            assert!(event_loop.run(RunMode::NoWait));
            drop(event_loop);
        }
        assert_eq!((open_descriptors(), Rc::strong_count(&memory)), (before, 1));
    });
}

#[test]
fn a_loop_in_a_thread_local_is_torn_down_in_either_order_of_destruction() {
    thread_local! {
        static LOOP: RefCell<Option<Loop>> = const { RefCell::new(None) };
        static TIMER: RefCell<Option<Timer>> = const { RefCell::new(None) };
    }
    // Thread-locals are destroyed in an order that follows from their first use.
    let first_uses: [fn(); 2] = [|| drop(LOOP.take()), || drop(TIMER.take())];
    alone(|| {
        for first_use in first_uses {
            let thread = thread::spawn(move || {
                first_use();
                LOOP.set(Some(Loop::new().unwrap()));
                TIMER.set(Some(Timer::new()));
                let (stream, peer) = connection();
                spawn(hold(on_close(stream, async |mut stream| {
                    sleep(ms(1)).await;
                    phaseloop::fs::metadata(".").await?;
                    stream.write_all(b"goodbye").await
                })));
                LOOP.with_borrow(|it| it.as_ref().unwrap().run(RunMode::NoWait));
                peer
            });
            assert_eq!(read_all(thread.join().unwrap()), b"goodbye");
        }
    });
}
