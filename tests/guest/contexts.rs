//! When a loop hosts, and when it does not.

use std::cell::RefCell;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use phaseloop::{Loop, RunMode, inspect, spawn};
use rustix::event::{PollFd, PollFlags, poll};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::common::{TIME_LIMIT, alone, ms, open_descriptors};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn uses_tokio() -> u8 {
    phaseloop::block_on(async { tokio::spawn(async { 7 }).await.unwrap() })
}

#[test]
fn the_context_lasts_as_long_as_the_loop() {
    let event_loop = Loop::new().unwrap();
    let task = tokio::spawn(async { 7 });
    assert_eq!(event_loop.block_on(task).unwrap(), 7);
    drop(event_loop);
    assert!(Handle::try_current().is_err());
}

#[test]
fn hosting_can_be_turned_off() {
    Loop::builder().host_tokio(false).block_on(async {
        assert!(Handle::try_current().is_err() && inspect::metrics().guest_tasks.is_none());
    });
}

#[test]
fn a_loop_inside_another_runtime_uses_that_one() {
    let outer = runtime();
    let inner = outer.block_on(async { phaseloop::block_on(async { Handle::current().id() }) });
    assert_eq!(inner, outer.handle().id());
}

#[test]
fn a_loop_can_be_run_and_dropped_inside_a_runtime_that_came_later() {
    let (event_loop, outer) = (Loop::new().unwrap(), runtime());
    outer.block_on(async move { event_loop.block_on(phaseloop::time::sleep(ms(1))) });
    drop(outer);
    assert_eq!(uses_tokio(), 7);
}

#[test]
fn a_loop_in_a_thread_local_can_outlast_tokios() {
    thread_local!(static LOOP: RefCell<Option<Loop>> = const { RefCell::new(None) });
    alone(|| {
        let before = open_descriptors();
        let thread = std::thread::spawn(|| {
            LOOP.with_borrow_mut(|slot| {
                slot.insert(Loop::new().unwrap()).block_on(async { tokio::spawn(async {}).await })
            })
        });
        thread.join().unwrap().unwrap();
        // tokio keeps a pair of sockets for its signals.
        assert!(open_descriptors() <= before + 2);
    });
}

#[test]
fn an_embedded_loop_keeps_tokios_timers_and_tasks_going() {
    let event_loop = Loop::new().unwrap();
    let fd = event_loop.as_fd();
    let run_until = |is_done: &dyn Fn() -> bool| {
        while !is_done() {
            let limit = event_loop.next_timeout().unwrap_or(TIME_LIMIT);
            let ready =
                poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&limit.try_into().unwrap()));
            assert!(ready != Ok(0) || limit < TIME_LIMIT, "the host was never woken");
            event_loop.run(RunMode::NoWait);
        }
    };
    let theirs = tokio::spawn(tokio::time::sleep(ms(20)));
    run_until(&|| theirs.is_finished());
    let ours = spawn(tokio::time::sleep(ms(20)));
    run_until(&|| ours.is_finished());
}

#[test]
fn thread_names_and_hooks_apply_to_tokios_threads_too() {
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let [started, stopped] = [0, 1].map(|index| {
        let counts = counts.clone();
        move || _ = counts[index].fetch_add(1, Relaxed)
    });
    let builder =
        Loop::builder().thread_name("worker").on_thread_start(started).on_thread_stop(stopped);
    let name = || std::thread::current().name().map(str::to_owned);
    let name = builder.block_on(async { tokio::task::spawn_blocking(name).await.unwrap() });
    assert_eq!(name.as_deref(), Some("worker"));
    assert_eq!(counts.each_ref().map(|count| count.load(Relaxed)), [1, 1]);
}
