//! The slow-poll hook, and the notice of a slow teardown.

use std::sync::mpsc;
use std::time::Duration;

use phaseloop::inspect::on_slow_poll;
use phaseloop::time::Timer;
use phaseloop::{Loop, LoopErrorKind, Phase, on_close, spawn, spawn_named, yield_now};

use crate::common::{Log, ms, on_drop};
use crate::{HOUR, block};

async fn block_in_check() {
    Phase::Check.next().await;
    block(20);
}

#[phaseloop::test]
async fn the_hook_gets_the_task_its_site_the_phase_and_the_time() {
    let (sender, slow_polls) = mpsc::channel();
    on_slow_poll(ms(20), move |slow| drop(sender.send(slow.clone())));
    let (task, line) = (spawn_named("slow", block_in_check()), line!());
    let id = task.handle_id();
    task.await.unwrap();

    // On a busy machine any poll can be slow.
    let slow = slow_polls.try_iter().filter(|slow| slow.task.id == id).last().unwrap();
    assert!(slow.took >= ms(20) && slow.phase == Some(Phase::Check));
    let (file, took) = (file!(), slow.took);
    let place = format!("the task \"slow\" spawned at {file}:{line}");
    assert_eq!(
        slow.to_string(),
        format!("{place} blocked the loop for {took:.1?} in the check phase")
    );
}

#[phaseloop::test]
async fn a_new_hook_replaces_the_last_and_hears_nothing_below_its_threshold() {
    let log = Log::default();
    for threshold in [Duration::ZERO, HOUR] {
        let log = log.clone();
        on_slow_poll(threshold, move |slow| log.push(slow));
    }
    spawn(block_in_check()).await.unwrap();
    assert!(log.take().is_empty());
}

#[phaseloop::test]
async fn the_slow_destructor_of_a_cancelled_task_counts() {
    let held = on_drop(|| block(20));
    let task = spawn(async { drop(held) });
    let (id, (sender, culprits)) = (task.handle_id(), mpsc::channel());
    on_slow_poll(ms(20), move |slow| sender.send(slow.task.id).unwrap_or_default());
    task.abort();
    task.await.unwrap_err();
    assert!(culprits.try_iter().any(|culprit| culprit == id));
}

#[phaseloop::test]
async fn the_hook_may_inspect_replace_itself_and_panic() {
    let log = Log::default();
    let for_hook = log.clone();
    on_slow_poll(Duration::ZERO, move |_| {
        for_hook.push(phaseloop::inspect::tasks().len());
        on_slow_poll(HOUR, |_| {});
        panic!("in the hook");
    });
    yield_now().await;
    yield_now().await;
    assert_eq!(log.take(), ["1"]);
}

#[test]
fn a_slow_teardown_says_what_it_is_waiting_for_and_nothing_else() {
    let (notice_given, notice) = tokio::sync::watch::channel(None);
    let builder = Loop::builder().on_error(move |error| {
        notice_given.send_replace(Some((error.kind(), error.to_string())));
    });
    let mut awaited = notice.clone();
    let line = builder.block_on(async {
        let bystander = Timer::new();
        spawn(async move { bystander.tick().await }).unref();
        let cleanup = async move |()| awaited.changed().await.map_err(std::io::Error::other);
        (on_close((), cleanup), line!()).1
    });
    let (kind, text) = notice.borrow().clone().unwrap();
    let [heading, _, row] = text.lines().collect::<Vec<_>>().try_into().unwrap();
    assert_eq!((kind, heading), (LoopErrorKind::SlowTeardown, "teardown is still waiting for:"));
    assert!(row.contains("OnClose  draining") && row.contains(&format!("{}:{line}", file!())));
}
