//! `tokio::select!` and futures' combinators, which lend leaf futures wakers of their own.

use futures_util::future::{self, Either};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};
use phaseloop::prelude::*;
use phaseloop::time::{Instant, Timer, sleep};
use phaseloop::{Phase, yield_now};

use crate::common::{ms, pattern};
use crate::support::pair;

#[phaseloop::test]
async fn reads_that_select_cancels_lose_nothing() {
    let ((mut ours, mut theirs), message) = (pair().await, pattern(20_000));
    let send = async {
        for piece in message.chunks(100) {
            theirs.write_all(piece).await.unwrap();
            for _ in 0..3 {
                yield_now().await;
            }
        }
        theirs.shutdown().await.unwrap();
    };
    let (mut received, mut cancelled) = (Vec::new(), 0);
    let receive = async {
        loop {
            tokio::select! {
                count = ours.read_buf(&mut received) => if count.unwrap() == 0 { break },
                () = yield_now() => cancelled += 1,
            }
        }
    };
    tokio::join!(send, receive);
    assert!(received == message && cancelled > 0);
}

#[phaseloop::test]
async fn a_close_resolves_under_select() {
    let (ours, _theirs) = pair().await;
    let mut closing = ours.close();
    loop {
        tokio::select! {
            closed = &mut closing => break closed.unwrap(),
            () = yield_now() => {}
        }
    }
    assert_eq!(Phase::current(), Some(Phase::Closing));
}

#[phaseloop::test(start_paused)]
async fn futures_unordered_gives_sleeps_in_order_of_deadline() {
    let mut delays: Vec<u64> = (1..=500).collect();
    fastrand::Rng::with_seed(6).shuffle(&mut delays);
    let sleeps: FuturesUnordered<_> =
        delays.into_iter().map(|n| sleep(ms(n)).map(move |()| n)).collect();
    assert!(sleeps.collect::<Vec<_>>().await.into_iter().eq(1..=500));
}

#[phaseloop::test(start_paused)]
async fn buffered_limits_how_many_run_at_once() {
    let start = Instant::now();
    stream::iter(0..12).map(|_| sleep(ms(10))).buffered(4).count().await;
    assert_eq!(start.elapsed(), ms(30));
}

#[phaseloop::test]
async fn join_all_sees_each_of_many_closes_in_the_closing_phase() {
    // Past 30 futures, `join_all` gives each a waker of its own.
    let closes =
        (0..200).map(|_| Timer::new().close().map(|closed| (closed.is_ok(), Phase::current())));
    assert_eq!(future::join_all(closes).await, [(true, Some(Phase::Closing)); 200]);
}

#[phaseloop::test(start_paused)]
async fn the_loser_of_a_select_can_move_to_another_task() {
    let start = Instant::now();
    let Either::Left(((), loser)) =
        future::select(sleep(ms(1)).boxed(), sleep(ms(5)).boxed()).await
    else {
        panic!("the longer sleep won");
    };
    phaseloop::spawn(loser).await.unwrap();
    assert_eq!(start.elapsed(), ms(5));
}

#[phaseloop::test]
async fn a_shared_read_wakes_every_task_that_awaits_it() {
    let (mut ours, mut theirs) = pair().await;
    let byte = async move { ours.read_u8().await.unwrap() }.shared();
    let tasks = [(); 3].map(|()| phaseloop::spawn(byte.clone()));
    yield_now().await;
    theirs.write_u8(9).await.unwrap();
    assert_eq!(future::try_join_all(tasks).await.unwrap(), [9; 3]);
}
