//! The table that `inspect::print()` writes.

use phaseloop::time::{Timer, sleep};
use phaseloop::{Loop, RunMode, inspect, spawn_named};

use crate::HOUR;
use crate::common::rerun;

#[test]
fn it_has_aligned_columns_and_says_what_keeps_the_loop_alive() {
    let event_loop = Loop::builder().start_paused(true).build().unwrap();
    let (timer, background) = (Timer::new(), Timer::new());
    spawn_named("naïve worker", sleep(HOUR));
    timer.start(HOUR);
    background.unref();
    event_loop.run(RunMode::NoWait);
    let expected = "\
ID  KIND   STATE    KEEPS ALIVE  CREATED AT                 DETAILS
#1  Timer  active   yes          tests/inspect/table.rs:12  due in 3600.0s
#2  Timer  stopped  no (unref)   tests/inspect/table.rs:12
#4  task   waiting  yes          tests/inspect/table.rs:13  naïve worker: waits for its sleep (due in 3600.0s)
#3  sleep  request  no           tests/inspect/table.rs:13  due in 3600.0s";
    assert_eq!(inspect::snapshot().to_string(), expected);
}

#[test]
fn a_name_cannot_break_its_row_or_drive_the_terminal() {
    let _event_loop = Loop::new().unwrap();
    spawn_named("two\nlines\x1b[2J", async {});
    let table = inspect::snapshot().to_string();
    assert!(
        table.lines().count() == 2 && table.ends_with("two\u{fffd}lines\u{fffd}[2J"),
        "{table}"
    );
}

#[test]
fn print_writes_it_to_stderr() {
    let Some(mut child) = rerun() else { return phaseloop::block_on(async { inspect::print() }) };
    let stderr = String::from_utf8(child.output().unwrap().stderr).unwrap();
    assert!(stderr.starts_with("ID ") && stderr.contains("#1  task  running  yes"), "{stderr}");
}
