//! `TaskGroup` and `Stopping`.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;

use phaseloop::time::sleep;
use phaseloop::{Loop, Phase, RunMode, TaskGroup, inspect, yield_now};

use crate::common::until;
use crate::common::*;
use crate::deadlines::forced;
use crate::on_close::{guard, logged, stuck};
use crate::peers::*;

#[test]
fn a_close_tells_the_tasks_and_waits_for_them_and_what_they_drop() {
    let log = logged(async |log| {
        let group = TaskGroup::new();
        let (stopping, value, task_log) = (group.stopping(), guard(&log, "body"), log.clone());
        let task = group.spawn(async move {
            stopping.await;
            sleep(ms(1)).await;
            task_log.push("stopped");
            value.len()
        });
        yield_now().await;
        group.close().await?;
        log.push_with_phase("closed");
        assert_eq!(task.await?, 4);
        Ok(())
    });
    assert_eq!(log, ["stopped", "body", "closing closed"]);
}

#[test]
fn a_drop_cancels_the_tasks_and_their_destructors_still_run() {
    let log = logged(async |log| {
        let (group, value) = (TaskGroup::new(), guard(&log, "body"));
        let task = group.spawn(async move { (value, pending::<()>().await) });
        let closed = group.closed();
        drop(group);
        assert!(task.await.is_err_and(|error| error.is_cancelled()));
        closed.await?;
        log.push("closed");
        Ok(())
    });
    assert_eq!(log, ["body", "closed"]);
}

#[test]
fn a_deadline_counts_the_tasks_that_had_not_finished() {
    let log = logged(async |log| {
        let group = TaskGroup::new();
        let value = stuck(&log, "cancelled");
        group.spawn(group.stopping());
        group.spawn(pending::<()>());
        group.spawn(async { drop(value) });
        phaseloop::time::pause();
        assert_eq!(forced(group.close().within(ms(10)).await), 2);
        Ok(())
    });
    assert_eq!(log, ["cancelled"]);
}

#[test]
fn finished_tasks_leave_the_group() {
    run(async {
        let (group, log) = (TaskGroup::new(), Log::default());
        let tasks_before = inspect::tasks().len();
        for _ in 0..100 {
            let value = guard(&log, "body");
            group.spawn(async { drop(value) });
        }
        assert_eq!((group.len(), group.is_active()), (100, true));
        until(|| group.is_empty()).await;
        assert_eq!(log.take().len(), 100);
        assert_eq!((inspect::tasks().len(), inspect::handles().len()), (tasks_before, 1));
        Ok(())
    });
}

#[test]
fn a_panic_ends_one_task_only() {
    let log = logged(async |log| {
        let group = TaskGroup::new();
        group.spawn(async { panic!("one task") });
        let (stopping, log) = (group.stopping(), log.clone());
        group.spawn(async move {
            stopping.await;
            log.push("the other");
        });
        yield_now().await;
        group.close().await
    });
    assert!(matches!(&log[..], [panic, _other] if panic.contains("one task")), "{log:?}");
}

#[test]
fn a_task_can_close_its_own_group_and_waits_for_the_others() {
    let log = logged(async |log| {
        let (group, owner) = (TaskGroup::new(), Rc::new(Cell::new(None::<TaskGroup>)));
        let (stopping, value) = (group.stopping(), guard(&log, "other"));
        group.spawn(async move { (stopping.await, drop(value)) });
        let (shared, log) = (owner.clone(), log.clone());
        let closer = group.spawn(async move {
            shared.take().unwrap().close().await.map(|()| log.push("closed"))
        });
        owner.set(Some(group));
        closer.await?
    });
    assert_eq!(log, ["other", "closed"]);
}

#[test]
fn a_task_that_gave_up_watching_its_group_is_waited_for_and_forced() {
    run(async {
        let group = TaskGroup::new();
        let closed = group.closed();
        let task = group.spawn(async move {
            assert!(poll_once(closed).await.is_pending());
            pending::<()>().await;
        });
        yield_now().await;
        assert_eq!(forced(group.close().within(ms(10)).await), 1);
        assert!(task.await.unwrap_err().is_cancelled());
        Ok(())
    });
}

#[test]
fn a_task_with_a_second_watch_on_its_group_is_still_not_waited_for() {
    run(async {
        let group = TaskGroup::new();
        let (mut kept, given_up) = (group.closed(), group.closed());
        let task = group.spawn(async move {
            assert!(poll_once(&mut kept).await.is_pending());
            assert!(poll_once(given_up).await.is_pending());
            pending::<()>().await;
        });
        yield_now().await;
        group.close().await?;
        assert!(!task.is_finished());
        Ok(())
    });
}

#[test]
fn groups_that_a_task_drops_close_with_the_outer_one() {
    let log = logged(async |log| {
        let outer = TaskGroup::new();
        let (stopping, value) = (outer.stopping(), guard(&log, "innermost"));
        outer.spawn(async move {
            let inner = TaskGroup::new();
            inner.spawn(async move { (value, pending::<()>().await) });
            stopping.await;
        });
        outer.close().await?;
        log.push("closed");
        Ok(())
    });
    assert_eq!(log, ["innermost", "closed"]);
}

#[test]
fn an_unreferenced_group_lets_the_loop_end() {
    let event_loop = Loop::new().unwrap();
    let group = TaskGroup::new();
    group.spawn(pending::<()>());
    assert!(event_loop.run(RunMode::NoWait));
    group.unref();
    group.spawn(pending::<()>());
    assert!(!event_loop.run(RunMode::NoWait));
    assert_eq!(group.len(), 2);
}

#[test]
fn stopping_stays_ready_for_every_clone_on_any_thread() {
    run(async {
        let group = TaskGroup::new();
        let mut stopping = group.stopping();
        let abroad = stopping.clone();
        let abroad = on_thread(move || phaseloop::block_on(abroad));
        assert!(stays_pending(&mut stopping).await && !stopping.is_stopping());

        let closing = group.close();
        assert!(stopping.is_stopping());
        (&mut stopping).await;
        closing.await?;
        (&mut stopping).await;
        stopping.clone().await;
        abroad.await;
        Ok(())
    });
}

#[test]
fn an_earlier_watch_on_its_own_end_does_not_excuse_a_task_from_its_group() {
    run(async {
        let (group, own_end) = (TaskGroup::new(), Rc::new(Cell::new(None::<phaseloop::Closed>)));
        let (group_end, shared) = (group.closed(), own_end.clone());
        let task = group.spawn(async move {
            shared.take().unwrap().await.unwrap();
            assert!(poll_once(group_end).await.is_pending());
            pending::<()>().await;
        });
        own_end.set(Some(task.closed()));
        sleep(ms(1)).await;
        Phase::Closing.next().await;
        yield_now().await;
        assert_eq!(forced(group.close().within(ms(10)).await), 1);
        Ok(())
    });
}

#[test]
fn a_task_that_gives_up_its_watch_after_the_deadline_is_forced_too() {
    run(async {
        let group = TaskGroup::new();
        let (closed, (held, cancelled)) = (group.closed(), tokio::sync::oneshot::channel::<()>());
        group.spawn(async move { (held, pending::<()>().await) });
        let task = group.spawn(async move {
            tokio::select! {
                _ = closed => panic!("the other task's cancellation comes first"),
                _ = cancelled => {}
            }
            pending::<()>().await;
        });
        // Its socket keeps the group from being done as soon as the tasks are.
        let (stream, _peer) = clogged_connection();
        group.spawn(async move { (stream, pending::<()>().await) });
        yield_now().await;
        assert_eq!(forced(group.close().within(ms(10)).await), 2);
        assert!(task.await.unwrap_err().is_cancelled());
        Ok(())
    });
}

#[test]
fn cancelling_a_deep_nest_of_groups_costs_in_proportion_to_its_depth() {
    fn nest(depth: usize, bottom: tokio::sync::oneshot::Sender<()>) -> TaskGroup {
        let group = TaskGroup::new();
        group.spawn(async move {
            let _inner = if depth > 0 {
                Some(nest(depth - 1, bottom))
            } else {
                bottom.send(()).ok().and(None)
            };
            std::future::pending::<()>().await;
        });
        group
    }
    let cost = |depth| {
        let (bottom, reached) = tokio::sync::oneshot::channel();
        let event_loop = phaseloop::Loop::new().unwrap();
        let group = nest(depth, bottom);
        event_loop.block_on(reached).unwrap();
        let (closed, before) = (group.closed(), crate::common::cpu_time());
        drop(group);
        event_loop.block_on(closed).unwrap();
        crate::common::cpu_time() - before
    };
    // The square would be 256 times.
    let (shallow, deep) = (cost(1000), cost(16_000));
    assert!(deep < 80 * shallow, "{shallow:?} and {deep:?}");
}
