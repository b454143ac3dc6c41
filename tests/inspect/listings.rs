//! What `handles()`, `tasks()` and `requests()` say about each thing.

use std::future::pending;
use std::sync::mpsc;

use phaseloop::inspect::{HandleState, TaskState, handles, requests, snapshot, tasks};
use phaseloop::time::{Timer, sleep};
use phaseloop::{Loop, Phase, RunMode, is_alive, on_close, prelude::*};
use phaseloop::{spawn, spawn_blocking, spawn_named, yield_now};

use crate::HOUR;
use crate::common::{connection, ms};

fn only_handle() -> (HandleState, bool, bool) {
    let [handle] = handles().try_into().unwrap();
    (handle.state, handle.referenced, handle.keeps_loop_alive)
}

#[phaseloop::test]
async fn a_handle_is_listed_through_each_state_until_its_close_has_finished() {
    let timer = Timer::new();
    assert_eq!(only_handle(), (HandleState::Stopped, true, false));
    timer.start(HOUR);
    assert_eq!(only_handle(), (HandleState::Active, true, true));
    timer.unref();
    assert_eq!(only_handle(), (HandleState::Active, false, false));
    let closing = timer.close();
    assert_eq!(only_handle(), (HandleState::Closing, false, true));
    closing.await.unwrap();

    let closing = on_close((), async |()| Ok(())).close();
    assert_eq!(only_handle(), (HandleState::Draining, true, true));
    closing.await.unwrap();
    assert!(handles().is_empty());
}

#[phaseloop::test]
async fn the_oldest_comes_first_even_when_slots_are_reused() {
    let (gone, older) = ((Timer::new(), spawn(async {})), (Timer::new(), spawn(pending::<()>())));
    drop(gone);
    Phase::Closing.next().await;
    let newer = (Timer::new(), spawn(pending::<()>()));
    assert!(handles().iter().map(|it| it.id).eq([older.0.handle_id(), newer.0.handle_id()]));
    assert!(tasks()[1..].iter().map(|it| it.id).eq([older.1.handle_id(), newer.1.handle_id()]));
}

#[phaseloop::test]
async fn a_task_shows_its_name_state_reference_and_polls() {
    let (_finished, cancelled) = (spawn(async {}), spawn_named("cancelled", pending::<()>()));
    spawn_named("waiting", pending::<()>()).unref();
    yield_now().await;
    cancelled.abort();
    spawn_named("ready", async {});
    let tasks = tasks();
    let seen = tasks.iter().map(|it| (it.name.as_deref(), it.state, it.referenced, it.polls));
    let expected = [
        (None, TaskState::Running, true, 2),
        (Some("cancelled"), TaskState::Cancelled, true, 1),
        (Some("waiting"), TaskState::Waiting, false, 1),
        (Some("ready"), TaskState::Ready, true, 0),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
}

#[phaseloop::test(start_paused)]
async fn details_give_deadlines_addresses_and_queued_bytes() {
    let timer = Timer::new();
    timer.start(ms(1500));
    timer.set_repeat(ms(250));
    spawn(sleep(ms(20)));
    yield_now().await;
    let (mut stream, peer) = connection();
    stream.set_queueing(true);
    stream.write_all(b"12345").await.unwrap();

    let [timer, stream] = handles().try_into().unwrap();
    assert_eq!(timer.details, "due in 1.5s, repeats every 250ms");
    assert_eq!(requests()[0].details, "due in 20.0ms");
    assert!(stream.details.contains(&peer.local_addr().unwrap().to_string()), "{stream:?}");
    assert!(stream.details.ends_with("5 bytes queued"), "{stream:?}");
}

#[test]
fn a_blocking_job_is_shown_to_keep_the_loop_alive_for_as_long_as_it_does() {
    let event_loop = Loop::new().unwrap();
    let (release, released) = mpsc::channel::<()>();
    let job = spawn_blocking(move || released.recv());
    for referenced in [false, true] {
        job.set_ref(referenced);
        let [request] = requests().try_into().unwrap();
        assert_eq!((request.keeps_loop_alive, is_alive()), (referenced, referenced));
        assert_eq!(format!("#{}", request.id), job.handle_id().to_string());
    }
    drop(release);
    event_loop.run(RunMode::Default);
    assert!(requests().is_empty());
}

#[test]
fn the_listings_agree_with_is_alive_through_random_changes() {
    let (event_loop, mut random) = (Loop::new().unwrap(), fastrand::Rng::with_seed(1));
    let (mut timer, mut task) = (Timer::new(), spawn(sleep(HOUR)));
    let mut times_dead = 0;
    for _ in 0..2000 {
        match random.u8(..8) {
            0 => timer.start(HOUR),
            1 => timer.stop(),
            2 => timer.set_ref(random.bool()),
            3 => timer = Timer::new(),
            4 => task.unref(),
            5 => std::mem::replace(&mut task, spawn(sleep(HOUR))).abort(),
            _ => drop(event_loop.run(RunMode::NoWait)),
        }
        let listed = snapshot();
        let has_reason = listed.handles.iter().any(|it| it.keeps_loop_alive)
            || listed.tasks.iter().any(|it| it.referenced)
            || listed.requests.iter().any(|it| it.keeps_loop_alive);
        assert_eq!(has_reason, is_alive(), "{listed}");
        times_dead += u32::from(!has_reason);
    }
    assert!(times_dead > 100);
}

#[test]
#[should_panic = "no phaseloop loop on this thread"]
fn there_is_nothing_to_list_without_a_loop() {
    snapshot();
}
