//! Building a kind of handle.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::io::{self, ErrorKind};
use std::panic::Location;
use std::rc::Rc;
use std::task::Poll;
use std::thread;

use futures_util::FutureExt;
use phaseloop::inspect::{self, HandleState};
use phaseloop::raw::{
    self, Abort, Cause, Cost, Drain, Handle, Job, JobClass, Kind, Link, Request, Waiters,
};
use phaseloop::time::Timer;
use phaseloop::{Loop, Phase, RunMode, block_on, is_alive, spawn, turn};

use crate::common::{Log, ms};

/// Logs what the loop tells it, and drains as the test says.
struct Probe {
    handle: Handle<State>,
}

struct State {
    log: Log,
    drain: RefCell<Option<Drain>>,
}

impl Probe {
    #[track_caller]
    fn new(log: &Log, drain: Drain) -> Self {
        let state = |_| State { log: log.clone(), drain: RefCell::new(Some(drain)) };
        Self { handle: Handle::open("Probe", Location::caller(), state) }
    }

    #[track_caller]
    fn plain() -> (Self, Link) {
        let probe = Self::new(&Log::default(), Drain::DONE);
        let link = probe.handle.link();
        (probe, link)
    }
}

raw::handle_methods! {
    /// Drains.
    impl Probe => handle
}

impl Kind for State {
    fn close(self: Rc<Self>, cause: Cause) -> Drain {
        self.log.push(format_args!("{cause:?}"));
        self.drain.take().expect("closed once")
    }

    fn abort(&self) -> Abort {
        self.log.push("aborted");
        Abort::CancelTasks
    }

    fn details(&self) -> String {
        "some details".to_owned()
    }
}

fn log_when(log: &Log, event: &'static str, future: impl Future + 'static) {
    let log = log.clone();
    spawn(future.map(move |_| log.push_with_phase(event))).unref();
}

#[test]
fn a_handle_is_listed_from_its_opening_to_its_closing_phase() {
    block_on(async {
        let states = || inspect::handles().iter().map(|it| it.state).collect::<Vec<_>>();
        let (probe, line) = (Probe::new(&Log::default(), Drain::later(async { Ok(()) })), line!());
        let _part = raw::internal(Timer::new);
        let [info] = &inspect::handles()[..] else { panic!("{}", inspect::snapshot()) };
        assert_eq!((info.id, info.kind, info.site.line()), (probe.handle_id(), "Probe", line));
        assert_eq!((info.state, &info.details[..]), (HandleState::Stopped, "some details"));

        probe.handle.link().set_active(true);
        assert_eq!(states(), [HandleState::Active]);
        let closing = probe.close();
        assert_eq!(states(), [HandleState::Draining]);
        Phase::Check.next().await;
        assert_eq!(states(), [HandleState::Closing]);
        closing.await.unwrap();
        assert_eq!(states(), []);
    });
}

#[test]
fn the_kind_hears_at_once_what_started_its_close() {
    let (_event_loop, log) = (Loop::new().unwrap(), Log::default());
    drop(Probe::new(&log, Drain::DONE).close());
    let probe = Probe::new(&log, Drain::DONE);
    let second_owner = probe.handle.share();
    drop(probe);
    assert_eq!(log.take(), ["Closed"]);
    drop(second_owner);
    assert_eq!(log.take(), ["Dropped"]);
}

#[test]
fn a_drain_holds_the_close_back_and_gives_its_result() {
    block_on(async {
        let drain = Drain::later(async {
            Phase::Timers.next().await;
            Phase::Timers.next().await;
            Err(ErrorKind::StorageFull.into())
        });
        let error = Probe::new(&Log::default(), drain).close().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
        assert_eq!((Phase::current(), turn()), (Some(Phase::Closing), 2));
    });
}

#[test]
fn a_deadline_aborts_the_kind() {
    block_on(async {
        let log = Log::default();
        let closing = Probe::new(&log, Drain::later(pending())).close().within(ms(1));
        assert_eq!(closing.await.unwrap_err().kind(), ErrorKind::TimedOut);
        assert_eq!(log.take(), ["Closed", "aborted"]);
    });
}

#[test]
fn a_failure_that_nobody_has_seen_goes_to_the_error_hook() {
    let log = Log::default();
    log.hooked().block_on(async {
        let (_unseen, link) = Probe::plain();
        link.fail(io::Error::other("unseen"));
        let (_seen, link) = Probe::plain();
        link.fail(io::Error::other("told already"));
        link.error_was_seen();
    });
    let [report] = &log.take()[..] else { panic!("expected one report") };
    assert!(report.contains("Probe") && report.contains("unseen"), "{report}");
}

#[test]
fn on_another_thread_a_handle_refuses_but_calls_and_its_drop_get_home() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let probe = Probe::new(&log, Drain::DONE);
    let elsewhere = move || {
        assert!(probe.handle.get().is_err());
        probe.handle.on_loop(|state| state.log.push_with_phase("call"));
        drop(probe);
    };
    thread::spawn(elsewhere).join().unwrap();
    assert!(!event_loop.run(RunMode::Default));
    assert_eq!(log.take(), ["poll call", "Dropped"]);
}

#[test]
fn a_closing_handle_cannot_be_made_active_or_tick() {
    let (_event_loop, (probe, link)) = (Loop::new().unwrap(), Probe::plain());
    let tick = probe.handle.tick();
    drop(probe);
    link.set_active(true);
    link.tick();
    assert_eq!((link.is_active(), tick.now_or_never()), (false, Some(false)));
}

#[test]
fn pending_entries_are_delivered_first_in_first_out() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let [(_a, a), (_b, b)] = [Probe::plain(), Probe::plain()];
    for (event, link) in [("b1", &b), ("a1", &a), ("b2", &b)] {
        log_when(&log, event, link.defer());
    }
    assert!(is_alive());
    assert!(!event_loop.run(RunMode::Once));
    assert_eq!(log.take(), ["pending b1", "pending a1", "pending b2"]);
}

#[test]
fn entries_of_a_handle_that_closes_first_come_just_before_closed() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let (probe, link) = Probe::plain();
    log_when(&log, "before", link.defer());
    log_when(&log, "closed", probe.close());
    log_when(&log, "after", link.defer());
    assert!(!event_loop.run(RunMode::Once));
    assert_eq!(log.take(), ["closing before", "closing after", "closing closed"]);
}

#[test]
fn a_request_keeps_the_loop_alive_until_it_is_dropped_on_any_thread() {
    let (event_loop, request) = (Loop::new().unwrap(), Request::new("call"));
    assert!(event_loop.run(RunMode::NoWait));
    assert_eq!(inspect::requests()[0].kind, "call");
    thread::spawn(|| drop(request));
    assert!(!event_loop.run(RunMode::Default));
    assert!(inspect::requests().is_empty());
}

#[test]
fn a_job_runs_on_the_pool_and_arrives_in_poll() {
    block_on(async {
        let job = Job::spawn(JobClass::Query, "who", Location::caller(), || thread::current().id());
        assert_ne!(job.await.unwrap(), thread::current().id());
        assert_eq!(Phase::current(), Some(Phase::Poll));
    });
}

#[test]
fn waiters_wake_every_parked_task_in_the_wakers_phase() {
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let gate = Rc::new((Cell::new(false), Waiters::new()));
    for event in ["first", "second"] {
        let gate = gate.clone();
        let passage = poll_fn(move |cx| {
            let (is_open, waiters) = &*gate;
            if is_open.get() {
                return Poll::Ready(());
            }
            waiters.park(cx.waker());
            Poll::Pending
        });
        log_when(&log, event, passage);
    }
    event_loop.block_on(async {
        Phase::Check.next().await;
        gate.0.set(true);
        assert!(gate.1.wake_all() && gate.1.is_empty());
    });
    assert_eq!(log.take(), ["check first", "check second"]);
}

#[test]
fn a_leaf_that_is_always_ready_gives_way_after_128_system_calls() {
    block_on(async {
        let mut calls = 0;
        while turn() == 0 {
            poll_fn(|cx| raw::spend(cx, Cost::Syscall)).await;
            calls += 1;
        }
        assert_eq!((calls, Phase::current()), (128 + 1, Some(Phase::Pending)));
    });
}

#[test]
fn a_chain_is_cut_after_256_further_tasks() {
    fn relay(log: Log) {
        spawn(async move {
            log.push_with_phase("link");
            if Phase::current() == Some(Phase::Check) {
                relay(log);
            }
        });
    }
    let (event_loop, log) = (Loop::new().unwrap(), Log::default());
    let links = log.clone();
    spawn(Phase::Check.next().map(|()| relay(links)));
    event_loop.run(RunMode::Default);
    assert_eq!(log.take(), [vec!["check link"; 256], vec!["pending link"]].concat());
}
