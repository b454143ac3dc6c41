//! A close future, poll by poll: it is ready in the closing phase and in no other.

use phaseloop::time::Timer;
use phaseloop::{Loop, Phase, RunMode, TaskGroup, on_close, spawn, turn, yield_now};
use tokio_test::{assert_pending, assert_ready_ok, task};

use crate::common::connection;

/// Polls in each of the other phases, then checks that the closing phase alone wakes it.
async fn check_in_every_phase(close: impl Future<Output = std::io::Result<()>>) {
    let mut close = task::spawn(close);
    for phase in Phase::ALL.into_iter().filter(|phase| *phase != Phase::Closing) {
        phase.next().await;
        assert_pending!(close.poll(), "in {phase}");
    }
    Phase::Check.next().await;
    assert!(!close.is_woken());
    Phase::Closing.next().await;
    assert!(close.is_woken(), "it rejoined the closing queue");
    assert_ready_ok!(close.poll());
}

#[phaseloop::test]
async fn a_close_is_pending_in_every_other_phase() {
    check_in_every_phase(Timer::new().close()).await;
    check_in_every_phase(TaskGroup::new().close()).await;
    check_in_every_phase(spawn(async {}).close()).await;
    check_in_every_phase(on_close((), async |()| Ok(())).close()).await;
}

#[phaseloop::test]
async fn a_close_that_finished_long_ago_is_pending_in_every_other_phase() {
    let (stream, _) = connection();
    let [first, second] = [stream.closed(), stream.closed()];
    let closing = stream.close();
    first.await.unwrap();
    assert!(second.is_closed());
    check_in_every_phase(second).await;
    check_in_every_phase(closing).await;
}

#[test]
fn a_close_polled_between_runs_is_pending_and_keeps_the_loop_alive_for_one_pass() {
    let event_loop = Loop::new().unwrap();
    let mut close = task::spawn(Timer::new().close());
    assert!(!event_loop.run(RunMode::Default));
    assert_pending!(close.poll());
    assert!(phaseloop::is_alive());
    assert!(!event_loop.run(RunMode::Once));
    assert!(close.is_woken());
    assert_pending!(close.poll());
    event_loop.block_on(close).unwrap();
}

#[phaseloop::test]
async fn a_close_wakes_the_waker_that_it_was_polled_with_last() {
    let mut close = Timer::new().close();
    let (mut earlier, mut later) = (task::spawn(()), task::spawn(()));
    for poller in [&mut earlier, &mut later] {
        assert_pending!(poller.enter(|cx, _| std::pin::Pin::new(&mut close).poll(cx)));
    }
    Phase::Closing.next().await;
    assert_eq!((earlier.is_woken(), later.is_woken()), (false, true));
}

#[phaseloop::test]
async fn a_close_that_races_yields_resolves_in_the_first_turn() {
    let mut close = Timer::new().close();
    loop {
        tokio::select! {
            result = &mut close => break result.unwrap(),
            () = yield_now() => {}
        }
    }
    assert_eq!((turn(), Phase::current()), (1, Some(Phase::Closing)));
}
