//! `Trace`, and its Chrome JSON.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use phaseloop::fs::FsPoll;
use phaseloop::inspect::{Activity, Event, Trace};
use phaseloop::time::{Timer, sleep};
use phaseloop::{Loop, Phase, block_on, spawn_named, yield_now};
use serde_json::Value;

use crate::HOUR;
use crate::common::ms;

fn json_events(trace: &Trace) -> Vec<Value> {
    let mut bytes = Vec::new();
    trace.write_chrome_json(&mut bytes).unwrap();
    let json: Value = serde_json::from_slice(&bytes).unwrap();
    json["traceEvents"].as_array().unwrap().clone()
}

/// A wait, a close and a poll in three phases, over two turns.
fn small_run() -> Trace {
    let event_loop = Loop::builder().start_paused(true).build().unwrap();
    let trace = Trace::start(100);
    spawn_named("worker", async {
        sleep(ms(1)).await;
        Phase::Check.next().await;
        Timer::new().close().await.unwrap();
    });
    event_loop.run(Default::default());
    trace.stop();
    trace
}

#[test]
fn it_records_turns_passes_waits_polls_and_closes_as_they_end() {
    let describe = |event: &Event| {
        format!("{} {}: {}", event.turn, event.phase.map_or("-", Phase::name), event.label())
    };
    let expected = [
        ["0 -: worker", "0 -: ready tasks", "0 timers: timers"].as_slice(),
        &["1 poll: wait", "1 poll: poll", "1 timers: worker", "1 timers: timers", "1 -: turn 1"],
        &["2 poll: poll", "2 check: worker", "2 check: check"],
        &["2 closing: close Timer", "2 closing: worker", "2 closing: closing"],
        &["2 timers: timers", "2 -: turn 2"],
    ];
    assert_eq!(small_run().events().iter().map(describe).collect::<Vec<_>>(), expected.concat());
}

#[test]
fn every_poll_and_close_lies_inside_a_pass_of_its_phase() {
    let events = small_run().events();
    let (passes, others): (Vec<_>, Vec<_>) =
        events.iter().partition(|event| matches!(event.activity, Activity::Pass));
    let holds = |pass: &Event, inner: &Event| {
        (pass.phase, pass.turn) == (inner.phase, inner.turn)
            && pass.start <= inner.start
            && inner.start + inner.duration <= pass.start + pass.duration
    };
    let inner = |event: &&Event| matches!(event.activity, Activity::Poll(_) | Activity::Close(_));
    let held = others.into_iter().filter(inner).map(|it| passes.iter().any(|pass| holds(pass, it)));
    assert_eq!(held.collect::<Vec<_>>(), [true; 5]);
}

#[test]
fn the_json_has_a_named_track_for_each_phase_and_events_in_order() {
    let trace = small_run();
    let (tracks, events): (Vec<_>, Vec<_>) =
        json_events(&trace).into_iter().partition(|entry| entry["ph"] == "M");
    assert_eq!((tracks.len(), events.len()), (9, trace.events().len()));
    assert!(events.iter().map(|event| event["ts"].as_f64().unwrap()).is_sorted());

    let close = events.iter().find(|event| event["name"] == "close Timer").unwrap();
    let track = tracks.iter().find(|track| track["tid"] == close["tid"]).unwrap();
    assert_eq!(track["args"]["name"], "closing");
    assert!(close["args"]["site"].as_str().unwrap().starts_with(file!()));
}

#[phaseloop::test]
async fn awkward_names_and_paths_make_valid_json() {
    let (trace, name) = (Trace::start(1000), "\"quoted\" \\ \n\t\0 \u{2028} 🦀 ]}");
    spawn_named(name, async {}).await.unwrap();
    let not_utf8 = OsStr::from_bytes(b"missing \xff\"\n");
    FsPoll::start(not_utf8, HOUR).await.unwrap().close().await.unwrap();

    let events = json_events(&trace);
    assert!(events.iter().any(|event| event["name"] == name));
    let close = events.iter().find(|event| event["name"] == "close FsPoll").unwrap();
    assert!(close["args"]["details"].as_str().unwrap().starts_with("missing \u{fffd}\"\n"));
}

#[phaseloop::test]
async fn it_keeps_only_the_newest_events() {
    let [none, few, all] = [0, 10, usize::MAX].map(Trace::start);
    for _ in 0..100 {
        yield_now().await;
    }
    let starts = |trace: &Trace| trace.events().iter().map(|it| it.start).collect::<Vec<_>>();
    let total = starts(&all).len();
    assert_eq!(starts(&few), starts(&all)[total - 10..]);
    let dropped = [&none, &few, &all].map(|trace| trace.dropped() as usize);
    assert_eq!(dropped, [total, total - 10, 0]);
    assert!(json_events(&none).iter().all(|entry| entry["ph"] == "M"));
}

#[phaseloop::test]
async fn stopping_one_trace_leaves_another_running() {
    let [stopped, running] = [1000; 2].map(Trace::start);
    yield_now().await;
    stopped.stop();
    let count = stopped.events().len();
    yield_now().await;
    assert!(stopped.events().len() == count && running.events().len() > count);
}

#[test]
fn it_records_its_loops_teardown_and_nothing_of_the_next_loop() {
    let trace = block_on(async { (Trace::start(1000), Timer::new()).0 });
    let events = trace.events();
    assert!(events.iter().any(|event| event.label() == "close Timer"));
    block_on(yield_now());
    assert_eq!(trace.events().len(), events.len());
}

#[test]
fn a_failed_write_is_returned() {
    let error = small_run().write_chrome_json([0; 16].as_mut_slice()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::WriteZero);
}
