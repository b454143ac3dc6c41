//! `Notify`, from other threads.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use futures_util::FutureExt;
use phaseloop::phase::{Notify, NotifySender};
use phaseloop::time::timeout;
use phaseloop::{Loop, Phase, RunMode, block_on, spawn};

use crate::common::{Log, TIME_LIMIT, assert_no_spin};

fn send_from_a_thread(sender: NotifySender, times: usize) {
    thread::spawn(move || (0..times).for_each(|_| sender.send())).join().unwrap();
}

#[test]
fn each_send_ends_a_wait_and_ticks_in_poll() {
    block_on(async {
        let (notify, (ask, asked)) = (Notify::new(), mpsc::channel());
        let sender = notify.sender();
        thread::spawn(move || asked.iter().for_each(|()| sender.send()));
        for _ in 0..200 {
            ask.send(()).unwrap();
            assert!(timeout(TIME_LIMIT, notify.tick()).await.unwrap());
            assert_eq!(Phase::current(), Some(Phase::Poll));
        }
        assert_no_spin().await;
    });
}

#[test]
fn sends_merge_and_handles_tick_in_order_of_creation() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let senders = ["older", "newer"].map(|name| {
        let (notify, log) = (Notify::new(), log.clone());
        let sender = notify.sender();
        spawn(async move {
            while notify.tick().await {
                log.push(name);
            }
        });
        sender
    });
    senders.into_iter().rev().for_each(|sender| send_from_a_thread(sender, 1000));
    event_loop.run(RunMode::Once);
    event_loop.run(RunMode::NoWait);
    assert_eq!(log.take(), ["older", "newer"]);
}

#[test]
fn the_last_send_of_a_storm_is_never_lost() {
    const THREADS: usize = 4;
    const SENDS: usize = 20_000;
    block_on(async {
        let (notify, count) = (Notify::new(), Arc::new(AtomicUsize::new(0)));
        for _ in 0..THREADS {
            let (sender, count) = (notify.sender(), count.clone());
            thread::spawn(move || {
                for _ in 0..SENDS {
                    count.fetch_add(1, Ordering::Relaxed);
                    sender.send();
                }
            });
        }
        while count.load(Ordering::Relaxed) < THREADS * SENDS {
            assert!(timeout(TIME_LIMIT, notify.tick()).await.unwrap());
        }
    });
}

#[test]
fn closing_drops_a_send_that_is_on_its_way() {
    block_on(async {
        let notify = Notify::new();
        let waiter = spawn(notify.tick());
        send_from_a_thread(notify.sender(), 1);
        notify.close().await.unwrap();
        assert!(!waiter.await.unwrap());
    });
}

#[test]
fn a_stale_sender_reaches_neither_a_later_handle_nor_a_later_loop() {
    let of_a_loop_that_has_gone = block_on(async { Notify::new().sender() });
    block_on(async {
        let first = Notify::new();
        let of_a_closed_handle = first.sender();
        first.close().await.unwrap();
        let successor = Notify::new();
        for sender in [of_a_loop_that_has_gone, of_a_closed_handle] {
            sender.send();
            send_from_a_thread(sender, 1);
        }
        Phase::Check.next().await;
        assert_eq!(successor.tick().now_or_never(), None);
    });
}
