//! Tasks, wakers, the thread pool, and the beginning and end of a loop.

#[path = "../common/mod.rs"]
mod common;

mod abort_handle;
mod blocking;
mod close_futures;
mod drained;
mod fairness;
mod join_set;
mod joining;
mod locals;
mod other_threads;
mod panics;
mod remote;
mod runs;
mod slots;
mod spawners;
mod teardown;
mod wakers;

use common::panic_of;

#[track_caller]
fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{text:?} does not say {part:?}");
}

/// The one entry of `log`.
#[track_caller]
fn only_entry(log: &common::Log) -> String {
    let [entry] = log.take().try_into().expect("exactly one entry");
    entry
}

/// Logs `event` when it is dropped.
fn witness(log: &common::Log, event: &'static str) -> impl Sized + use<> {
    let log = log.clone();
    common::on_drop(move || log.push(event))
}

/// Logs `event` from an async destructor that takes more than one turn.
fn async_witness(log: &common::Log, event: &'static str) -> phaseloop::OnClose<common::Log> {
    phaseloop::on_close(log.clone(), async move |log| {
        phaseloop::time::sleep(common::ms(1)).await;
        log.push(event);
        Ok(())
    })
}

/// Holds `value` until the task is cancelled.
async fn hold<T>(value: T) {
    let _held = value;
    std::future::pending().await
}
