//! `within` bounds a close and everything nested in it.

use std::future::pending;
use std::io::{self, ErrorKind};

use phaseloop::process::Command;
use phaseloop::time::{Instant, sleep};
use phaseloop::{DeadlineExceeded, Loop, Phase, is_alive, on_close, spawn};

use crate::common::*;
use crate::common::{exists, pid_of, until};
use crate::on_close::{guard, logged, stuck};
use crate::peers::*;

#[track_caller]
pub(crate) fn forced(result: io::Result<()>) -> usize {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    error.downcast::<DeadlineExceeded>().unwrap().forced()
}

#[test]
fn a_close_that_is_in_time_keeps_its_result_and_leaves_no_timer() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    event_loop.block_on(guard(&log, "body").close().within(NEVER)).unwrap();
    assert_eq!(log.take(), ["body"]);
    assert!(!is_alive());
}

#[test]
fn the_earliest_deadline_cancels_the_body() {
    let log = Log::default();
    run_on(log.hooked().start_paused(true), async {
        let began = Instant::now();
        let closing = stuck(&log, "cancelled").close().within(ms(900)).within(ms(500));
        assert_eq!(forced(closing.within(ms(700)).await), 0);
        assert_eq!((began.elapsed(), Phase::current()), (ms(500), Some(Phase::Closing)));
        assert_eq!(log.take(), ["cancelled"]);
        Ok(())
    });
}

#[test]
fn a_socket_is_destroyed_at_the_deadline() {
    run(async {
        let (stream, peer) = clogged_connection();
        assert_fails(stream.close().within(ms(10)).await, ErrorKind::TimedOut);
        assert_reset(peer);
        Ok(())
    });
}

#[test]
fn a_deadline_covers_nested_closes_and_is_reported_once() {
    let log = logged(async |log| {
        let ((closing, first), (held, second)) = (clogged_connection(), clogged_connection());
        let watchers = [closing.closed(), held.closed()];
        let parts = (closing, held, stuck(&log, "cancelled"));
        let outer = on_close(parts, async |(closing, _held, stuck)| {
            drop((closing, stuck));
            pending().await
        });
        assert_fails(outer.close().within(ms(10)).await, ErrorKind::TimedOut);
        assert!(watchers.iter().all(|closed| closed.is_closed()));
        assert_reset(first);
        assert_reset(second);
        Ok(())
    });
    assert_eq!(log, ["cancelled"]);
}

#[test]
fn a_deadline_spares_the_closes_that_are_not_nested_in_it() {
    run(async {
        let (stream, peer) = clogged_connection();
        let other = stream.close();
        let waiting = on_close(other, async |other| other.await);
        assert_fails(waiting.close().within(ms(10)).await, ErrorKind::TimedOut);
        assert!(on_thread(move || read_all(peer)).await == backlog());
        Ok(())
    });
}

#[test]
fn a_deadline_holds_though_its_future_is_dropped() {
    let log = Log::default();
    run_on(log.hooked().start_paused(true), async {
        drop(stuck(&log, "cancelled").close().within(ms(10)));
        sleep(ms(20)).await;
        let [cancelled, report] = &log.take()[..] else { panic!("not two events") };
        assert_eq!(cancelled, "cancelled");
        assert!(report.ends_with("the close reached its deadline"), "{report}");
        Ok(())
    });
}

#[test]
fn a_deadline_on_a_tasks_close_reaches_what_the_task_dropped() {
    let log = logged(async |log| {
        let value = stuck(&log, "cancelled");
        let task = spawn(async move { (value, pending::<()>().await).1 });
        assert_fails(task.close().within(ms(10)).await, ErrorKind::TimedOut);
        log.push("closed");
        Ok(())
    });
    assert_eq!(log, ["cancelled", "closed"]);
}

#[test]
fn a_child_is_killed_and_reaped_at_the_deadline() {
    run(async {
        let child = Command::new("sleep").arg("60").spawn()?;
        let pid = pid_of(&child);
        let owner = on_close(child, async |child| child.close().await);
        assert_fails(owner.close().within(ms(50)).await, ErrorKind::TimedOut);
        assert!(!exists(pid));
        Ok(())
    });
}

#[test]
fn a_childs_close_ends_its_input_and_reaps_it_within_the_deadline() {
    run(async {
        let child = Command::new("cat").stdin(std::process::Stdio::piped()).spawn()?;
        let pid = pid_of(&child);
        child.close().within(NEVER).await?;
        assert!(!exists(pid));
        Ok(())
    });
}

#[test]
fn a_dropped_child_runs_on_without_holding_up_a_close_and_is_reaped() {
    run(async {
        let mut child = Command::new("cat").stdin(std::process::Stdio::piped()).spawn()?;
        let (pid, input) = (pid_of(&child), child.stdin.take());
        on_close(child, async |_child| Ok(())).close().await?;
        assert!(exists(pid));
        drop(input);
        until(|| !exists(pid)).await;
        Ok(())
    });
}

#[test]
fn a_body_whose_task_the_deadline_cancels_does_not_finish() {
    let log = logged(async |log| {
        let outer = on_close(guard(&log, "inner"), async |_inner| pending().await);
        assert_fails(outer.close().within(ms(1)).await, ErrorKind::TimedOut);
        Ok(())
    });
    assert_eq!(log, [""; 0]);
}
