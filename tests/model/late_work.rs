//! What random programs found about work that begins in the middle of teardown.

use std::future::pending;
use std::thread;

use phaseloop::{on_close, spawn};

use crate::common::{Log, on_drop};

/// What is logged and reported when a background task's destructor does `act` during teardown.
fn during_teardown(act: fn(Log)) -> Vec<String> {
    let log = Log::default();
    let theirs = log.clone();
    log.hooked().block_on(async {
        let guard = on_drop(move || act(theirs));
        let task = spawn(async move {
            let _guard = guard;
            pending::<()>().await;
        });
        task.unref();
    });
    log.take()
}

fn farewell(log: Log) -> phaseloop::OnClose<()> {
    on_close((), async move |()| {
        log.push("body");
        Ok(())
    })
}

#[test]
fn a_value_held_by_a_task_that_a_destructor_spawned_still_runs_its_body() {
    let events = during_teardown(|log| {
        let value = farewell(log);
        spawn(async move {
            let _value = value;
            pending::<()>().await;
        });
    });
    assert_eq!(events, ["body"]);
}

#[test]
fn a_value_that_a_destructor_drops_on_another_thread_still_runs_its_body() {
    let events = during_teardown(|log| {
        let value = farewell(log);
        thread::spawn(|| drop(value)).join().unwrap();
    });
    assert_eq!(events, ["body"]);
}
