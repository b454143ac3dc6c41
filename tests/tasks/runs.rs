//! Creating a loop, and running it.

use std::io::ErrorKind;

use phaseloop::time::{Timer, sleep};
use phaseloop::{Builder, Loop, Phase, RunMode, block_on, spawn, turn};

use crate::common::{ms, rerun};
use crate::{assert_says, panic_of};

#[test]
fn block_on_takes_a_future_that_borrows() {
    let mut words = vec!["borrowed"];
    block_on(async { words.push("and changed") });
    assert_eq!(words, ["borrowed", "and changed"]);
}

#[test]
fn a_nested_run_panics_and_the_outer_one_goes_on() {
    let event_loop = Loop::new().unwrap();
    event_loop.block_on(async {
        Phase::Check.next().await;
        assert_says(panic_of(|| event_loop.run(RunMode::NoWait)), "cannot be nested");
        assert_says(panic_of(|| event_loop.block_on(async {})), "cannot be nested");
        assert_says(panic_of(|| block_on(async {})), "cannot be nested");
        assert_eq!(Phase::current(), Some(Phase::Check));
        sleep(ms(1)).await;
    });
}

#[test]
fn a_second_loop_is_refused_and_the_first_is_unharmed() {
    let event_loop = Loop::new().unwrap();
    let timer = Timer::new();
    timer.start(ms(1));
    assert_eq!(Loop::new().unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert!(event_loop.block_on(timer.tick()));
}

#[test]
fn a_threads_next_loop_starts_afresh() {
    block_on(async {
        phaseloop::stop();
        sleep(ms(1)).await;
    });
    let _next = Loop::new().unwrap();
    assert_eq!(
        (turn(), phaseloop::is_alive(), phaseloop::inspect::metrics().polls()),
        (0, false, 0)
    );
}

#[test]
fn block_on_leaves_other_tasks_for_the_next_run() {
    let event_loop = Loop::new().unwrap();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let task = spawn(receiver);
    event_loop.block_on(sleep(ms(1)));
    sender.send(7).unwrap();
    assert_eq!(event_loop.block_on(task).unwrap(), Ok(7));
}

#[test]
fn without_a_loop_spawning_says_what_to_do() {
    assert_says(panic_of(|| spawn(async {})), "inside `phaseloop::block_on`");
    assert_says(panic_of(Timer::new), "no phaseloop loop on this thread");
}

#[test]
fn a_limit_of_no_threads_is_refused() {
    for limit in [Builder::blocking_threads, Builder::file_threads, Builder::lookup_threads] {
        assert_eq!(limit(Loop::builder(), 0).build().unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn an_unknown_backend_is_refused_by_name() {
    let Some(mut child) = rerun() else { return println!("{}", Loop::new().unwrap_err()) };
    let stdout = child.env("PHASELOOP_BACKEND", "fast").output().unwrap().stdout;
    assert_says(String::from_utf8_lossy(&stdout), "PHASELOOP_BACKEND is \"fast\": expected");
}
