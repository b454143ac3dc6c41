//! `timeout` and `timeout_at`.

use std::future::pending;
use std::io;
use std::time::Duration;

use phaseloop::time::{Instant, sleep, timeout, timeout_at};
use phaseloop::{Phase, inspect, prelude::*};

use crate::common::{Log, connection, ms, on_drop};
use crate::{DAY, NANOSECOND};

#[phaseloop::test(start_paused)]
async fn it_fails_at_the_deadline_and_drops_the_future() {
    let (start, log) = (Instant::now(), Log::default());
    let slow = async {
        let _held = on_drop(|| log.push("dropped"));
        pending::<()>().await;
    };
    let error = io::Error::from(timeout_at(start + DAY, slow).await.unwrap_err());
    assert_eq!((error.kind(), start.elapsed()), (io::ErrorKind::TimedOut, DAY));
    assert_eq!((Phase::current(), log.take()), (Some(Phase::Timers), vec!["dropped".into()]));
}

#[phaseloop::test(start_paused)]
async fn one_nanosecond_decides() {
    assert!(timeout(DAY, sleep(DAY - NANOSECOND)).await.is_ok());
    assert!(timeout(DAY, sleep(DAY + NANOSECOND)).await.is_err());
    assert!(inspect::requests().is_empty());
}

#[phaseloop::test]
async fn a_future_that_is_ready_wins_even_if_it_is_late() {
    assert_eq!(timeout(Duration::ZERO, async { 7 }).await, Ok(7));
}

#[phaseloop::test]
async fn a_huge_limit_is_no_limit() {
    assert_eq!(timeout(Duration::MAX, sleep(ms(1))).await, Ok(()));
}

#[phaseloop::test(start_paused)]
async fn the_shorter_of_two_nested_limits_fires() {
    let nested = |outer, inner| timeout(ms(outer), timeout(ms(inner), pending::<()>()));
    assert!(matches!(nested(2, 1).await, Ok(Err(_))));
    assert!(nested(1, 2).await.is_err());
}

#[phaseloop::test]
async fn it_fires_around_reads_that_are_always_ready() {
    let (mut at_its_end, _) = connection();
    let endless = async { while at_its_end.read(&mut [0]).await.unwrap() == 0 {} };
    assert!(timeout(ms(10), endless).await.is_err());
}

#[phaseloop::test]
async fn it_fires_around_a_peer_that_never_stops_sending() {
    let (mut stream, mut peer) = connection();
    let sending = std::thread::spawn(move || io::copy(&mut io::repeat(0), &mut peer));
    let endless = async { while stream.read_u8().await.is_ok() {} };
    assert!(timeout(ms(20), endless).await.is_err());
    stream.reset().await.unwrap();
    assert!(sending.join().unwrap().is_err());
}
