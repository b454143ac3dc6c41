//! `JoinSet`, and task ids.

use std::future::pending;

use phaseloop::task::{self, JoinSet};
use phaseloop::time::{sleep, timeout};
use phaseloop::{spawn, spawn_blocking, yield_now};

use crate::common::{Log, ms, on_drop};

#[phaseloop::test(start_paused)]
async fn outputs_come_in_the_order_in_which_tasks_end_and_a_dropped_wait_loses_none() {
    let mut set: JoinSet<_> =
        [30, 10, 20].map(async |millis| (sleep(ms(millis)).await, millis).1).into_iter().collect();
    assert!(set.try_join_next().is_none() && timeout(ms(5), set.join_next()).await.is_err());
    assert_eq!(set.len(), 3);
    assert_eq!(set.join_all().await, [10, 20, 30]);
}

#[phaseloop::test]
async fn each_result_names_its_task() {
    let mut set = JoinSet::new();
    let (fine, aborted) = (set.spawn(async { task::id() }), set.spawn(pending()));
    assert_eq!(set.join_next_with_id().await.unwrap().unwrap(), (fine.id(), fine.id()));
    aborted.abort();
    let error = set.join_next().await.unwrap().unwrap_err();
    assert!(error.is_cancelled() && error.id() == aborted.id());
    let job = set.spawn_blocking(task::id);
    assert_eq!(set.join_next().await.unwrap().unwrap(), job.id());
    assert!(set.join_next().await.is_none());
}

#[phaseloop::test]
async fn a_drop_or_a_shutdown_cancels_and_detaching_does_not() {
    let log = Log::default();
    let set_of = |name: &'static str| {
        let (mut set, log) = (JoinSet::new(), log.clone());
        let guard = on_drop(move || log.push(name));
        set.spawn(async move { (pending::<()>().await, guard) });
        set
    };
    set_of("detached").detach_all();
    drop(set_of("dropped"));
    set_of("shut down").shutdown().await;
    yield_now().await;
    assert_eq!(log.take(), ["dropped", "shut down"]);
}

#[phaseloop::test]
async fn only_a_task_or_a_job_has_an_id() {
    let (task, job) = (spawn(async { task::try_id() }), spawn_blocking(task::try_id));
    assert_eq!([Some(task.id()), Some(job.id())], [task.await.unwrap(), job.await.unwrap()]);
    assert_eq!(task::try_id(), None);
}
