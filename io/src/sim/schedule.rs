//! What the network will do, and when.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use phaseloop_executor::driver::{loop_local, notify_outer_loop};
use phaseloop_timers::simulation::set_next_event;
use phaseloop_timers::{Instant, next_deadline, pause_at};

/// A loop that never waits would stop time. So this many turns in a row take a moment.
const BUSY_TURNS: u64 = 1000;
const BUSY_TIME: Duration = Duration::from_millis(1);

pub(super) type Action = Box<dyn FnOnce()>;

loop_local! {
    static ACTIONS: RefCell<BTreeMap<Instant, Vec<Action>>> = RefCell::new(BTreeMap::new());
    /// The clock's reading, and the turn since which it has had it.
    static STANDING: Cell<Option<(Instant, u64)>> = Cell::new(None);
}

pub(super) fn at(time: Instant, action: Action) {
    let is_new = ACTIONS.with_borrow_mut(|actions| {
        let then = actions.entry(time).or_default();
        then.push(action);
        then.len() == 1
    });
    is_new.then(tell_the_clock);
    notify_outer_loop();
}

pub(super) fn run_due() {
    let now = pass_busy_time();
    let next_due = || {
        ACTIONS
            .with_borrow_mut(|all| Some(all.first_entry().filter(|it| *it.key() <= now)?.remove()))
    };
    std::iter::from_fn(next_due).flatten().for_each(|action| action());
    tell_the_clock();
}

fn tell_the_clock() {
    set_next_event(ACTIONS.with_borrow(|actions| actions.keys().next().copied()));
}

fn pass_busy_time() -> Instant {
    let (now, turn) = (Instant::now(), phaseloop_executor::turn());
    match STANDING.get().filter(|(reading, _)| *reading == now) {
        Some((_, since)) if turn - since >= BUSY_TURNS => {
            pause_at(
                next_deadline().map_or(now + BUSY_TIME, |next| next.clamp(now, now + BUSY_TIME)),
            );
        }
        Some(_) => {}
        None => STANDING.set(Some((now, turn))),
    }
    Instant::now()
}

pub(super) fn clear() {
    drop(ACTIONS.take());
    STANDING.set(None);
}
