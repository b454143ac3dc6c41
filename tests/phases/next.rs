//! `Phase::next` and `yield_now`.

use std::cell::Cell;
use std::io::Write;
use std::pin::pin;
use std::rc::Rc;

use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use futures_util::{FutureExt, poll};
use phaseloop::io::{AsyncFd, Interest};
use phaseloop::phase::Check;
use phaseloop::{Loop, Phase, RunMode, block_on, spawn, turn, yield_now};

use crate::common::{Log, assert_no_spin};
use crate::{far_timer, socket_pair};

#[test]
fn from_any_phase_to_any_other_takes_the_shortest_way() {
    block_on(async {
        let _far = far_timer();
        for from in Phase::ALL {
            for to in Phase::ALL {
                // From timers, so that `Pending` is the pass at the top of the turn.
                Phase::Timers.next().await;
                from.next().await;
                let started = turn();
                to.next().await;
                let is_ahead = to > from || to == Phase::Pending && from <= Phase::Poll;
                let expected = (Some(to), u64::from(!is_ahead));
                assert_eq!((Phase::current(), turn() - started), expected, "{from} to {to}");
            }
        }
    });
}

#[test]
fn one_turn_runs_the_phases_in_order() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    for phase in Phase::ALL.into_iter().rev() {
        let log = log.clone();
        spawn(phase.next().map(move |()| log.push_with_phase(turn())));
    }
    assert!(!event_loop.run(RunMode::Once));
    let expected =
        ["pending 1", "idle 1", "prepare 1", "poll 1", "check 1", "closing 1", "timers 1"];
    assert_eq!(log.take(), expected);
    assert_eq!(Phase::current(), None);
}

#[test]
fn waiters_resume_in_order_after_the_phases_handles_and_each_runs_its_chain() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    for name in ["first", "second"] {
        let log = log.clone();
        spawn(async move {
            Phase::Check.next().await;
            log.push(name);
            spawn(async move { log.push_with_phase(format_args!("child of {name}")) });
        });
    }
    let (check, ticks) = (Check::new(), log.clone());
    check.start();
    spawn(check.tick().map(move |_| ticks.push("handle")));
    event_loop.run(RunMode::NoWait);
    let expected = ["handle", "first", "check child of first", "second", "check child of second"];
    assert_eq!(log.take(), expected);
}

#[test]
fn pending_has_nine_passes_in_a_turn() {
    block_on(async {
        let mut turns = Vec::new();
        for _ in 0..10 {
            Phase::Pending.next().await;
            turns.push(turn());
        }
        assert_eq!(turns, [1, 1, 1, 1, 1, 1, 1, 1, 1, 2]);
    });
}

#[test]
fn a_wait_that_missed_its_phase_takes_the_next_one() {
    block_on(async {
        let mut check = pin!(Phase::Check.next());
        assert!(poll!(&mut check).is_pending());
        Phase::Closing.next().await;
        check.await;
        assert_eq!((Phase::current(), turn()), (Some(Phase::Check), 2));
    });
}

#[test]
fn it_works_behind_a_combinators_waker() {
    block_on(async {
        let waits = Phase::ALL.map(|phase| phase.next().map(move |()| (phase, Phase::current())));
        let resumed: Vec<_> = FuturesUnordered::from_iter(waits).collect().await;
        assert_eq!(resumed.len(), 7);
        assert!(resumed.iter().all(|(wanted, got)| Some(*wanted) == *got), "{resumed:?}");
    });
}

#[test]
fn a_dropped_wait_does_not_spin_the_loop() {
    block_on(async {
        assert!(poll!(join_all(Phase::ALL.map(Phase::next))).is_pending());
        assert_no_spin().await;
    });
}

#[test]
fn a_yield_resumes_in_the_pending_pass_after_the_next_poll() {
    block_on(async {
        for from in Phase::ALL {
            Phase::Timers.next().await;
            from.next().await;
            let started = turn();
            yield_now().await;
            let expected = (Some(Phase::Pending), u64::from(from >= Phase::Poll));
            assert_eq!((Phase::current(), turn() - started), expected, "from {from}");
        }
    });
}

#[test]
fn a_task_that_yields_until_a_socket_is_ready_lets_poll_run() {
    block_on(async {
        let (ours, mut peer) = socket_pair();
        let reader = spawn(async { AsyncFd::new(ours).unwrap().readable().await.map(drop) });
        yield_now().await;
        peer.write_all(b"x").unwrap();
        yield_now().await;
        assert!(reader.is_finished());
    });
}

#[test]
fn a_task_woken_from_every_prepare_phase_neither_waits_nor_hides_io() {
    block_on(async {
        let (_far, (ours, mut peer)) = (far_timer(), socket_pair());
        let (fd, ticks) = (AsyncFd::new(ours).unwrap(), Rc::new(Cell::new(0)));
        peer.write_all(b"x").unwrap();
        fd.start(Interest::READABLE).unwrap();
        let counted = ticks.clone();
        spawn(async move {
            while fd.tick().await {
                counted.update(|count| count + 1);
            }
        });
        for earlier_turns in 0..20 {
            Phase::Prepare.next().await;
            assert_eq!(spawn(async { Phase::current() }).await.unwrap(), Some(Phase::Prepare));
            assert_eq!(ticks.get(), earlier_turns);
        }
    });
}
