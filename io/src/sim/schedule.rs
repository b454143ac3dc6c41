//! What the network will do, and when.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use phaseloop_executor::driver::{loop_local, notify_host};
use phaseloop_timers::simulation::set_next_event;
use phaseloop_timers::{Instant, next_deadline, pause_at};

/// A loop that never waits would stop time. So this many turns in a row take a moment.
const BUSY_TURNS: u64 = 1000;
const BUSY_TIME: Duration = Duration::from_millis(1);

pub(super) type Action = Box<dyn FnOnce()>;

loop_local! {
    /// By time, and then in the order in which they were added.
    static ACTIONS: RefCell<BTreeMap<(Instant, u64), Action>> = RefCell::new(BTreeMap::new());
    static ADDED: Cell<u64> = Cell::new(0);
    /// The clock's reading, and the turn since which it has had it.
    static STANDING: Cell<Option<(Instant, u64)>> = Cell::new(None);
}

pub(super) fn at(time: Instant, action: Action) {
    ADDED.update(|count| count + 1);
    ACTIONS.with_borrow_mut(|actions| actions.insert((time, ADDED.get()), action));
    tell_the_clock();
    notify_host();
}

pub(super) fn run_due() {
    let now = pass_busy_time();
    let next_due = || {
        ACTIONS
            .with_borrow_mut(|all| Some(all.first_entry().filter(|it| it.key().0 <= now)?.remove()))
    };
    std::iter::from_fn(next_due).for_each(|action| action());
    tell_the_clock();
}

fn tell_the_clock() {
    set_next_event(ACTIONS.with_borrow(|actions| actions.keys().next().map(|(time, _)| *time)));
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
    ADDED.set(0);
    STANDING.set(None);
}
