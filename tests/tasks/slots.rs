//! No message from another thread reaches the next owner of a slot.

use std::future::poll_fn;
use std::task::Poll;
use std::thread;

use phaseloop::time::Timer;
use phaseloop::{JoinHandle, inspect, spawn, yield_now};

/// Takes the slots that are free, and checks that these tasks are polled only for their own reasons.
async fn assert_undisturbed() {
    let tasks: Vec<_> = (0..8).map(|_| waits_for_ever()).collect();
    for _ in 0..3 {
        yield_now().await;
    }
    let listed = inspect::tasks();
    for task in tasks {
        let found = listed.iter().find(|it| it.id == task.id());
        assert_eq!(found.map(|it| it.polls), Some(1));
        task.abort();
    }
}

/// The same size as [`finished`]'s.
fn waits_for_ever() -> JoinHandle<std::task::Waker> {
    of_one_size(false)
}

async fn finished() -> JoinHandle<std::task::Waker> {
    let task = of_one_size(true);
    yield_now().await;
    task
}

fn of_one_size(ends: bool) -> JoinHandle<std::task::Waker> {
    spawn(poll_fn(move |cx| if ends { Poll::Ready(cx.waker().clone()) } else { Poll::Pending }))
}

fn elsewhere(code: impl FnOnce() + Send) {
    thread::scope(|scope| scope.spawn(code).join().unwrap());
}

#[phaseloop::test]
async fn not_an_abort_through_a_borrowed_handle() {
    let task = finished().await;
    elsewhere(|| task.abort());
    drop(task);
    assert_undisturbed().await;
}

#[phaseloop::test]
async fn not_an_abort_through_an_abort_handle() {
    let task = finished().await;
    let abort = task.abort_handle();
    elsewhere(|| abort.abort());
    drop(task);
    assert_undisturbed().await;
}

#[phaseloop::test]
async fn not_a_wake() {
    let waker = finished().await.await.unwrap();
    elsewhere(|| waker.wake());
    assert_undisturbed().await;
}

#[phaseloop::test]
async fn not_a_close_or_its_deadline() {
    use phaseloop::raw::{Cause, Drain, Handle, Kind};
    struct Plain;
    impl Kind for Plain {
        fn close(self: std::rc::Rc<Self>, _: Cause) -> Drain {
            Drain::DONE
        }
    }
    let handle = Handle::open("Plain", std::panic::Location::caller(), |_| Plain);
    let mut closing = handle.close();
    (&mut closing).await.unwrap();
    elsewhere(|| drop((handle.close(), closing.within(std::time::Duration::ZERO))));
    drop(handle);
    let next = Timer::new();
    yield_now().await;
    yield_now().await;
    assert!(!next.closed().is_closed());
}
