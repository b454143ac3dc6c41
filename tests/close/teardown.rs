//! The end of a loop finishes what its tasks had begun, within limits.

use std::future::pending;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use phaseloop::prelude::*;
use phaseloop::{Loop, on_close, spawn};
use tokio::sync::oneshot;

use crate::common::*;
use crate::on_close::{guard, logged, stuck};
use crate::peers::*;

fn hold<T: 'static>(value: T) -> phaseloop::JoinHandle<()> {
    spawn(async move { (value, pending().await).1 })
}

#[test]
fn referenced_tasks_are_closed_before_background_ones() {
    let log = logged(async |log| {
        hold(guard(&log, "background")).unref();
        hold(guard(&log, "referenced"));
        Ok(())
    });
    assert_eq!(log, ["referenced", "background"]);
}

#[test]
fn a_background_task_can_serve_a_goodbye() {
    let log = logged(async |log| {
        let (ask, asked) = oneshot::channel::<oneshot::Sender<&str>>();
        spawn(async { asked.await.unwrap().send("goodbye") }).unref();
        hold(on_close(ask, async move |ask| {
            let (answer, answered) = oneshot::channel();
            ask.send(answer).unwrap();
            log.push(answered.await.unwrap());
            Ok(())
        }));
        Ok(())
    });
    assert_eq!(log, ["goodbye"]);
}

#[test]
fn bodies_run_when_the_main_future_panics() {
    let log = Log::default();
    let main = async {
        hold(guard(&log, "a task's"));
        let _value = guard(&log, "main's");
        panic!("in main");
    };
    assert!(catch_unwind(AssertUnwindSafe(|| phaseloop::block_on(main))).is_err());
    assert_eq!(log.take(), ["main's", "a task's"]);
}

#[test]
fn a_body_that_overruns_is_cancelled_and_reported() {
    let log = Log::default();
    log.hooked().cleanup_limit(ms(20)).block_on(async { drop(hold(stuck(&log, "cancelled"))) });
    let [cancelled, report] = &log.take()[..] else { panic!("not two events") };
    assert_eq!(cancelled, "cancelled");
    assert!(report.ends_with("it was cancelled after 20ms of teardown"), "{report}");
}

#[test]
fn the_limit_on_bodies_does_not_cut_a_socket_short() {
    let reader = Loop::builder().cleanup_limit(ms(1)).block_on(async {
        let (stream, peer) = clogged_connection();
        hold(on_close(stream, async |stream| stream.close().await));
        thread::spawn(move || read_slowly(peer, 64 << 10, ms(10)))
    });
    assert!(reader.join().unwrap() == backlog());
}

#[test]
fn a_stalled_socket_holds_teardown_only_to_its_limit() {
    let log = Log::default();
    let peer = log.hooked().stall_limit(ms(50)).block_on(async {
        let (stream, peer) = clogged_connection();
        hold(stream);
        peer
    });
    assert_reset(peer);
    assert_eq!(log.take().len(), 1);
}

#[test]
fn a_stream_that_outlives_its_loop_has_been_sent_and_closed() {
    let (stream, peer) = phaseloop::block_on(async {
        let (mut stream, peer) = connection();
        stream.write_all(b"last words").await.unwrap();
        (stream, peer)
    });
    assert_eq!(read_all(peer), b"last words");
    assert!(stream.closed().is_closed() && stream.try_write(b"more").is_err());
}

#[test]
fn a_value_that_outlives_its_loop_stays_usable_and_is_reported() {
    let log = Log::default();
    let event_loop = log.hooked().build().unwrap();
    let value = guard(&log, "body");
    drop(event_loop);
    assert_eq!(*value, "body");
    drop(value);
    let [report] = &log.take()[..] else { panic!("not one report") };
    assert!(report.contains("outlived the loop"), "{report}");
}
