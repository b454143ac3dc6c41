//! An async destructor runs once, however its value goes.

use std::cell::Cell;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::thread;

use phaseloop::prelude::*;
use phaseloop::time::sleep;
use phaseloop::{OnClose, Phase, on_close, spawn, yield_now};

use crate::common::until;
use crate::common::*;
use crate::peers::*;

/// A value whose body has to wait before it logs its name.
pub(crate) fn guard(log: &Log, name: &'static str) -> OnClose<&'static str> {
    let log = log.clone();
    on_close(name, async move |name| {
        sleep(ms(1)).await;
        log.push(name);
        Ok(())
    })
}

/// A value whose body never ends, and logs its name if it is cancelled.
pub(crate) fn stuck(log: &Log, name: &'static str) -> OnClose<impl Sized + use<>> {
    let log = log.clone();
    on_close(on_drop(move || log.push(name)), async |_held| pending().await)
}

/// Runs `test`, and gives what it and the error hook logged before and during teardown.
pub(crate) fn logged(test: impl AsyncFnOnce(Log) -> io::Result<()>) -> Vec<String> {
    let log = Log::default();
    run_on(log.hooked(), test(log.clone()));
    log.take()
}

#[test]
fn close_runs_the_body_and_resolves_in_the_closing_phase() {
    let log = logged(async |log| {
        guard(&log, "body").close().await?;
        log.push_with_phase("closed");
        Ok(())
    });
    assert_eq!(log, ["body", "closing closed"]);
}

#[test]
fn the_body_runs_when_its_task_returns() {
    let log = logged(async |log| {
        let value = guard(&log, "body");
        spawn(async move { drop(value) }).closed().await?;
        log.push("closed");
        Ok(())
    });
    assert_eq!(log, ["body", "closed"]);
}

#[test]
fn the_body_runs_when_its_task_is_cancelled_before_or_after_its_first_poll() {
    for has_started in [false, true] {
        let log = logged(async |log| {
            let value = guard(&log, "body");
            let task = spawn(async move { (value, pending::<()>().await) });
            if has_started {
                yield_now().await;
            }
            task.close().await?;
            log.push("closed");
            Ok(())
        });
        assert_eq!(log, ["body", "closed"]);
    }
}

#[test]
fn the_body_runs_when_its_task_panics() {
    let log = logged(async |log| {
        let value = guard(&log, "body");
        let mut task = spawn(async move { panic!("with {}", *value) });
        assert!((&mut task).await.is_err_and(|error| error.is_panic()));
        drop(task.close().await);
        log.push("closed");
        Ok(())
    });
    assert_eq!(log, ["body", "closed"]);
}

#[test]
fn the_body_runs_on_its_loop_when_the_value_is_dropped_on_another_thread() {
    let log = logged(async |log| {
        let home = thread::current().id();
        let value = on_close(7, async move |number| {
            log.push(format_args!("{number}, at home: {}", thread::current().id() == home));
            Ok(())
        });
        let closed = value.closed();
        thread::spawn(move || drop(value));
        closed.await
    });
    assert_eq!(log, ["7, at home: true"]);
}

#[test]
fn into_inner_disarms_the_body() {
    let log = logged(async |log| {
        let value = guard(&log, "body");
        let closed = value.closed();
        assert_eq!(value.into_inner(), "body");
        closed.await
    });
    assert_eq!(log, [""; 0]);
}

#[test]
fn the_bodys_error_goes_to_whoever_awaits_it_and_otherwise_to_the_hook() {
    let failing = |text| on_close((), async move |()| Err(io::Error::other::<&str>(text)));
    let log = logged(async |_| {
        assert_eq!(failing("awaited").close().await.unwrap_err().to_string(), "awaited");
        drop(failing("dropped"));
        Ok(())
    });
    assert!(matches!(&log[..], [report] if report.ends_with("failed: dropped")), "{log:?}");
}

#[test]
fn a_body_that_panics_fails_its_close_and_its_value_still_closes() {
    let log = logged(async |log| {
        let outer = on_close(guard(&log, "inner"), async |_inner| panic!("in the body"));
        let error = outer.close().await.unwrap_err();
        assert!(error.to_string().contains("in the body"), "{error}");
        log.push("closed");
        Ok(())
    });
    assert_eq!(log, ["inner", "closed"]);
}

#[test]
fn it_reads_and_writes_as_its_value_does_and_can_say_goodbye() {
    run(async {
        let (stream, mut peer) = connection();
        let mut stream = on_close(stream, async |mut stream| stream.write_all(b"bye").await);
        io::Write::write_all(&mut peer, b"hello\n")?;
        let mut line = String::new();
        stream.read_line(&mut line).await?;
        stream.write_all(line.as_bytes()).await?;
        stream.close().await?;
        assert_eq!(read_all(peer), b"hello\nbye");
        Ok(())
    });
}

const DEPTH: usize = 10_000;

struct Nest(OnClose<Option<Box<Nest>>>);

/// Each level's body counts itself, and then gives the level inside it to `then`.
fn nest<F>(bodies_run: &Rc<Cell<usize>>, then: fn(Option<Box<Nest>>) -> F) -> Nest
where
    F: Future<Output = io::Result<()>> + 'static,
{
    let wrap = |inner: Option<Nest>, _| {
        let bodies_run = bodies_run.clone();
        Some(Nest(on_close(inner.map(Box::new), async move |inner| {
            bodies_run.update(|count| count + 1);
            then(inner).await
        })))
    };
    (0..DEPTH).fold(None, wrap).unwrap()
}

async fn drop_it(_inner: Option<Box<Nest>>) -> io::Result<()> {
    Ok(())
}

#[test]
fn a_close_waits_for_ten_thousand_levels_that_are_dropped() {
    run(async {
        let bodies_run = Rc::default();
        nest(&bodies_run, drop_it).0.close().await?;
        assert_eq!(bodies_run.get(), DEPTH);
        assert_eq!(phaseloop::inspect::handles().len(), 0);
        Ok(())
    });
}

#[test]
fn an_error_comes_up_through_ten_thousand_levels_that_are_awaited() {
    run(async {
        let bodies_run = Rc::default();
        let outermost = nest(&bodies_run, |inner| async {
            inner.ok_or(ErrorKind::NotFound)?.0.close().await?;
            unreachable!("the innermost fails")
        });
        assert_fails(outermost.0.close().await, ErrorKind::NotFound);
        assert_eq!((bodies_run.get(), Phase::current()), (DEPTH, Some(Phase::Closing)));
        Ok(())
    });
}

#[test]
fn teardown_waits_for_ten_thousand_levels() {
    let bodies_run = Rc::default();
    phaseloop::block_on(async { drop(nest(&bodies_run, drop_it)) });
    assert_eq!(bodies_run.get(), DEPTH);
}

#[test]
fn a_deadline_cuts_through_ten_thousand_levels() {
    let log = logged(async |_| {
        let bodies_run = Rc::default();
        let outermost = nest(&bodies_run, |inner| async {
            let Some(inner) = inner else { return pending().await };
            inner.0.close().await
        });
        let closing = outermost.0.close();
        until(|| bodies_run.get() == DEPTH).await;
        assert_fails(closing.within(ms(0)).await, ErrorKind::TimedOut);
        assert_eq!(phaseloop::inspect::handles().len(), 0);
        Ok(())
    });
    assert_eq!(log, [""; 0]);
}

#[test]
fn a_body_that_a_deadline_starts_runs_up_to_its_first_wait() {
    let log = logged(async |log| {
        let (group, log) = (phaseloop::TaskGroup::new(), log.clone());
        let value = on_close(log, async |log| {
            log.push("before");
            yield_now().await;
            log.push("after");
            Ok(())
        });
        group.spawn(async move { (value, pending::<()>().await) });
        assert_fails(group.close().within(ms(1)).await, ErrorKind::TimedOut);
        Ok(())
    });
    assert_eq!(log, ["before"]);
}

async fn hold_it(_inner: Option<Box<Nest>>) -> io::Result<()> {
    pending().await
}

#[test]
fn a_deadline_unwinds_ten_thousand_levels_that_have_not_started() {
    let log = logged(async |_| {
        let outermost = nest(&Rc::default(), hold_it);
        assert_fails(outermost.0.close().within(ms(1)).await, ErrorKind::TimedOut);
        assert_eq!(phaseloop::inspect::handles().len(), 0);
        Ok(())
    });
    assert_eq!(log, [""; 0]);
}

#[test]
fn teardown_ends_and_sends_what_was_accepted_though_every_level_overruns() {
    let reader = Log::default().hooked().cleanup_limit(ms(5)).block_on(async {
        drop(nest(&Rc::default(), hold_it));
        let (stream, peer) = clogged_connection();
        spawn(async move { (stream, pending::<()>().await) }).unref();
        thread::spawn(move || read_slowly(peer, 32 << 10, ms(20)))
    });
    assert!(reader.join().unwrap() == backlog());
}

/// A guard whose body takes `millis`.
fn slow_guard(log: &Log, name: &'static str, millis: u64) -> phaseloop::OnClose<Log> {
    on_close(log.clone(), async move |log| {
        log.push(format_args!("{name} begins"));
        phaseloop::time::sleep(ms(millis)).await;
        log.push(format_args!("{name} ends"));
        Ok(())
    })
}

#[test]
fn guards_that_one_poll_drops_close_one_after_another_in_drop_order() {
    for is_cancelled in [false, true] {
        let log = Log::default();
        let tasks = log.clone();
        log.hooked().block_on(async {
            phaseloop::spawn(async move {
                let _pool = slow_guard(&tasks, "pool", 1);
                let _cache = slow_guard(&tasks, "cache", 20);
                if is_cancelled {
                    std::future::pending::<()>().await;
                }
            });
            phaseloop::yield_now().await;
        });
        assert_eq!(log.take(), ["cache begins", "cache ends", "pool begins", "pool ends"]);
    }
}

#[phaseloop::test(start_paused)]
async fn close_starts_a_body_at_once_and_other_tasks_guards_do_not_wait() {
    let log = Log::default();
    let [slow, other] = [("slow", 20), ("other", 1)].map(|(name, millis)| {
        let guard = slow_guard(&log, name, millis);
        let closed = guard.closed();
        phaseloop::spawn(async move { drop(guard) });
        closed
    });
    slow_guard(&log, "closed", 5).close().await.unwrap();
    slow.await.unwrap();
    other.await.unwrap();
    assert_eq!(log.take()[3..], ["other ends", "closed ends", "slow ends"]);
}

#[test]
fn bodies_of_values_dropped_on_other_threads_do_not_wait_for_each_other() {
    run(async {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        let waits = on_close(receiver, async |it| it.await.map_err(io::Error::other));
        let sends = on_close(sender, async |it| it.send(()).or(Ok(())));
        let closed = waits.closed();
        thread::spawn(|| drop(waits)).join().unwrap();
        thread::spawn(|| drop(sends)).join().unwrap();
        closed.await
    });
}
