//! Where a panic goes.

use std::cell::Cell;
use std::future::{poll_fn, ready};
use std::rc::Rc;
use std::task::Poll;

use phaseloop::{Loop, LoopErrorKind, RunMode, spawn, yield_now};

use crate::common::{Log, on_drop, rerun};
use crate::{assert_says, async_witness, hold, only_entry, panic_of};

fn bomb() -> impl Sized {
    on_drop(|| panic!("in a destructor"))
}

#[phaseloop::test]
async fn a_joined_panic_goes_to_the_joiner_with_its_payload() {
    let error = spawn(async { std::panic::panic_any(7_u8) }).await.unwrap_err();
    assert!(error.is_panic() && !error.is_cancelled());
    assert_eq!(error.into_panic().downcast_ref(), Some(&7_u8));
}

#[test]
fn a_detached_panic_goes_to_the_hook_with_the_spawn_site() {
    let seen = Rc::new(Cell::new(None));
    let note = seen.clone();
    let builder = Loop::builder().on_error(move |error| {
        note.set(Some((error.kind(), error.site().line(), error.error().to_string())));
    });
    let line = builder.block_on(async {
        let (_, line) = (spawn(async { panic!("number {}", 7) }), line!());
        yield_now().await;
        line
    });
    assert_eq!(seen.take(), Some((LoopErrorKind::Panic, line, "panicked: number 7".into())));
}

#[test]
fn a_panic_goes_to_the_hook_when_its_handle_is_dropped_unjoined() {
    let log = Log::default();
    log.hooked().block_on(async {
        let task = spawn(async { panic!("unjoined") });
        yield_now().await;
        assert!(task.is_finished() && log.take().is_empty());
        drop(task);
        assert_says(only_entry(&log), "panicked: unjoined");
    });
}

#[phaseloop::test]
async fn closing_a_task_that_panicked_gives_the_panic_as_the_error() {
    let task = spawn(async { panic!("before the close") });
    yield_now().await;
    assert_says(task.close().await.unwrap_err(), "before the close");
}

#[phaseloop::test]
async fn a_future_may_panic_in_its_destructor_however_it_ends() {
    let ending_with = |end: fn() -> Poll<()>| {
        let bomb = bomb();
        spawn(poll_fn(move |_| {
            let _captured = &bomb;
            end()
        }))
    };
    let returned = ending_with(|| Poll::Ready(()));
    let panicked = ending_with(|| panic!("in a poll"));
    let aborted = ending_with(|| Poll::Pending);
    yield_now().await;
    aborted.abort();
    assert_says(returned.await.unwrap_err(), "in a destructor");
    assert_says(panicked.await.unwrap_err(), "in a poll");
    assert_says(aborted.await.unwrap_err(), "in a destructor");
}

#[test]
fn an_output_may_panic_in_its_destructor() {
    let log = Log::default();
    log.hooked().block_on(async {
        let (kept, _) = (spawn(ready(bomb())), spawn(ready(bomb())));
        yield_now().await;
        assert_says(only_entry(&log), "in a destructor");
        drop(kept);
        assert_says(only_entry(&log), "in a destructor");
    });
}

#[test]
fn a_panics_payload_may_panic_in_its_destructor() {
    let log = Log::default();
    log.hooked().block_on(async {
        spawn(async { std::panic::panic_any(bomb()) });
        yield_now().await;
        assert_says(only_entry(&log), "not a string");
    });
}

#[test]
fn destructors_that_panic_in_teardown_are_each_reported() {
    let log = Log::default();
    log.hooked().block_on(async { drop([(); 3].map(|()| spawn(hold(bomb())))) });
    assert_eq!(log.take().len(), 3);
}

#[test]
fn the_hook_may_spawn_and_may_panic() {
    let log = Log::default();
    let for_hook = log.clone();
    let builder = Loop::builder().on_error(move |_| {
        let log = for_hook.clone();
        spawn(async move { log.push("spawned by the hook") });
        panic!("in the hook");
    });
    let event_loop = builder.build().unwrap();
    spawn(async { panic!("in a task") });
    assert!(!event_loop.run(RunMode::Default));
    assert_eq!(log.take(), ["spawned by the hook"]);
}

#[test]
fn block_on_resumes_its_futures_panic_after_teardown() {
    let log = Log::default();
    let message = panic_of(|| {
        phaseloop::block_on(async {
            let _held = async_witness(&log, "cleaned up");
            panic!("in the root");
        })
    });
    assert_eq!((message, log.take()), ("in the root".into(), vec!["cleaned up".into()]));
}

#[test]
fn a_loop_can_be_used_again_after_block_on_has_panicked() {
    let event_loop = Loop::new().unwrap();
    panic_of(|| event_loop.block_on(async { panic!("in the root") }));
    assert_eq!(event_loop.block_on(spawn(async { 7 })).unwrap(), 7);
}

#[test]
fn the_default_hook_prints_a_detached_panic() {
    let Some(mut child) = rerun() else {
        return phaseloop::block_on(async {
            spawn(async { panic!("nobody joins this") });
            yield_now().await;
        });
    };
    let stderr = String::from_utf8(child.output().unwrap().stderr).unwrap();
    assert_says(&stderr, &format!("phaseloop: the task spawned at {}:", file!()));
    assert_says(&stderr, "panicked: nobody joins this");
}

#[test]
fn a_future_that_panics_is_dropped_while_its_thread_is_panicking() {
    let log = crate::common::Log::default();
    phaseloop::block_on(async {
        let log = log.clone();
        let guard = crate::common::on_drop(move || log.push(std::thread::panicking()));
        let by_hand = std::future::poll_fn(move |_| -> std::task::Poll<()> {
            let _held = &guard;
            panic!("on purpose")
        });
        assert!(phaseloop::spawn(by_hand).await.unwrap_err().is_panic());
    });
    assert_eq!(log.take(), ["true"]);
}
