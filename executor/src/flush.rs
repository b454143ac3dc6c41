//! Output that is held back until the pass ends, so that a burst leaves together.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::id::is_simulated;
use crate::mailbox::notify_outer_loop;

/// In a long pass, what has been held for this long does not wait for the end.
const LONGEST_HOLD: Duration = Duration::from_micros(200);

/// Something that holds output back. See [`flush_later`].
pub trait Flush {
    /// Sends what is held, as far as that can be done without waiting.
    fn flush(self: Rc<Self>);
}

struct Held {
    holders: RefCell<Vec<Rc<dyn Flush>>>,
    due: Cell<Option<Instant>>,
    passes: Cell<u64>,
    in_run: Cell<bool>,
}

loop_local! {
    static HELD: Held = Held {
        holders: RefCell::new(Vec::new()),
        due: Cell::new(None),
        passes: Cell::new(0),
        in_run: Cell::new(false),
    };
}

/// A number that differs for each pass, or `None` between runs.
#[inline]
pub fn current_pass() -> Option<u64> {
    HELD.with(|held| held.in_run.get().then(|| held.passes.get()))
}

/// Has `holder` flushed when the current pass ends, in the order of these calls.
///
/// That happens sooner in a pass that goes on for another 200 µs, and on [`flush_now`]. Between runs
/// it happens at once.
pub fn flush_later(holder: Rc<dyn Flush>) {
    HELD.with(|held| {
        if !held.in_run.get() {
            return holder.flush();
        }
        held.holders.borrow_mut().push(holder);
        held.due.update(|due| due.or_else(|| Some(Instant::now() + LONGEST_HOLD)));
        notify_outer_loop();
    });
}

/// Flushes all that is held. Call this ahead of anything that could wait for the output's reader.
pub fn flush_now() {
    HELD.with(|held| {
        while held.due.take().is_some() {
            let mut holders = held.holders.take();
            holders.drain(..).for_each(Flush::flush);
            // The buffer is worth keeping.
            holders.append(&mut held.holders.borrow_mut());
            held.holders.replace(holders);
        }
    });
}

#[inline]
pub(crate) fn flush_if_due() {
    if HELD.with(|held| held.due.get()).is_some_and(|due| due <= Instant::now() && !is_simulated())
    {
        flush_now();
    }
}

#[inline]
fn any_held() -> bool {
    HELD.with(|held| held.due.get().is_some())
}

/// True if anything was held.
#[inline]
pub(crate) fn end_pass() -> bool {
    HELD.with(|held| held.passes.update(|passes| passes + 1));
    let any_held = any_held();
    if any_held {
        flush_now();
    }
    any_held
}

pub(crate) fn set_in_run(in_run: bool) {
    HELD.with(|held| held.in_run.set(in_run));
}

pub(crate) fn clear() {
    drop(HELD.with(|held| held.holders.take()));
}
