//! No task, and no chain of tasks, starves a phase.

use std::cell::Cell;
use std::future::poll_fn;
use std::io::Write;
use std::rc::Rc;
use std::task::Poll;

use futures_util::stream::{FuturesUnordered, StreamExt};
use phaseloop::phase::Prepare;
use phaseloop::time::{Instant, Timer, sleep, sleep_until};
use phaseloop::{Phase, fs, prelude::*, spawn, turn, yield_now};
use tokio::sync::{Notify, mpsc};

use crate::common::{Log, connection, ms};

/// Ends only if every source of events is being served.
async fn use_every_phase() {
    for phase in Phase::ALL {
        phase.next().await;
        assert_eq!(Phase::current(), Some(phase));
    }
    let (mut stream, mut peer) = connection();
    spawn(async move { peer.write_all(b"!").unwrap() });
    assert_eq!(stream.read_u8().await.unwrap(), b'!');
    sleep(ms(1)).await;
    fs::metadata(".").await.unwrap();
    stream.close().await.unwrap();
}

#[phaseloop::test]
async fn a_task_that_wakes_itself_for_ever_starves_nothing() {
    spawn(poll_fn(|cx| {
        cx.waker().wake_by_ref();
        Poll::<()>::Pending
    }));
    use_every_phase().await;
}

#[phaseloop::test]
async fn two_tasks_that_wake_each_other_for_ever_starve_nothing() {
    let ((to_a, a), (to_b, b)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    to_a.send(()).unwrap();
    for (mut own, other) in [(a, to_b), (b, to_a)] {
        spawn(async move { while own.recv().await.is_some() && other.send(()).is_ok() {} });
    }
    use_every_phase().await;
}

#[phaseloop::test]
async fn an_endless_line_of_spawns_starves_nothing() {
    fn spawn_successor() {
        spawn(async { spawn_successor() });
    }
    spawn_successor();
    use_every_phase().await;
}

#[phaseloop::test]
async fn a_task_whose_sleeps_are_always_over_starves_nothing() {
    let past = Instant::now();
    spawn(async move {
        loop {
            sleep_until(past).await;
        }
    });
    use_every_phase().await;
}

#[phaseloop::test]
async fn a_task_that_ticks_a_closed_timer_for_ever_starves_nothing() {
    let mut tick = Timer::new().tick();
    spawn(async move { while !(&mut tick).await {} });
    use_every_phase().await;
}

#[phaseloop::test]
async fn a_task_that_reads_past_the_end_for_ever_starves_nothing() {
    let (mut stream, _) = connection();
    spawn(async move { while stream.read(&mut [0]).await.unwrap() == 0 {} });
    use_every_phase().await;
}

#[phaseloop::test]
async fn a_long_chain_begins_in_its_entrys_phase_and_goes_on_in_pending() {
    let log = Log::default();
    Phase::Check.next().await;
    for _ in 0..1000 {
        spawn(async {}).await.unwrap();
        log.push(Phase::current().unwrap());
    }
    let mut phases = log.take();
    phases.dedup();
    assert_eq!(phases, ["check", "pending"]);
}

#[phaseloop::test]
async fn poll_runs_between_yields() {
    let (stream, mut peer) = connection();
    let is_ready = Rc::new(Cell::new(false));
    let set = is_ready.clone();
    spawn(async move { set.set(stream.peek(&mut [0]).await.is_ok()) });
    yield_now().await;
    peer.write_all(b"!").unwrap();
    while !is_ready.get() {
        let before = turn();
        yield_now().await;
        assert_eq!((turn(), Phase::current()), (before + 1, Some(Phase::Pending)));
    }
}

/// Wakes `woken` from the next `times` prepare phases.
fn wake_from_prepare(woken: Rc<Notify>, times: usize) {
    let prepare = Prepare::new();
    prepare.start();
    spawn(async move {
        for _ in 0..times {
            prepare.tick().await;
            woken.notify_one();
        }
        std::future::pending::<()>().await;
    });
}

#[phaseloop::test]
async fn the_loop_does_not_sleep_on_work_that_prepare_made_ready() {
    let woken = Rc::new(Notify::new());
    wake_from_prepare(woken.clone(), 1);
    woken.notified().await;
    assert_eq!((turn(), Phase::current()), (1, Some(Phase::Prepare)));
    // More than a chain's worth, so that some is left over as poll begins.
    for _ in 0..1000 {
        spawn(async {}).await.unwrap();
    }
    assert_eq!(Phase::current(), Some(Phase::Pending));
}

#[phaseloop::test]
async fn a_wake_from_every_prepare_phase_skips_no_io() {
    let (woken, wakes) = (Rc::new(Notify::new()), Rc::new(Cell::new(0)));
    wake_from_prepare(woken.clone(), usize::MAX);
    let count = wakes.clone();
    spawn(async move {
        loop {
            woken.notified().await;
            count.update(|wakes| wakes + 1);
        }
    });
    use_every_phase().await;
    assert_eq!(wakes.get(), turn());
}

#[phaseloop::test(start_paused)]
async fn a_task_can_be_carried_over_after_every_entry_of_a_long_pass() {
    let deadline = Instant::now() + ms(1);
    let mut sleeps: FuturesUnordered<_> = (0..70_000).map(|_| sleep_until(deadline)).collect();
    poll_fn(|cx| {
        while let Poll::Ready(slept) = sleeps.poll_next_unpin(cx) {
            if slept.is_none() {
                return Poll::Ready(());
            }
        }
        if Instant::now() >= deadline {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    })
    .await;
}
