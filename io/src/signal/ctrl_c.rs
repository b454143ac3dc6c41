//! Waiting for Ctrl-C, with no gap between one call and the next.

use std::cell::{Cell, RefCell};
use std::io;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::rc::{Rc, Weak};

use phaseloop_executor::raw::{Site, expect_loop};

use super::{Signal, SignalKind, Subscription};

/// What the calls on one loop share, from the first until one of them has resolved.
pub(super) struct Round {
    start: Subscription,
    calls: Cell<usize>,
}

thread_local! {
    static ROUND: ManuallyDrop<RefCell<Option<Rc<Round>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

pub(super) fn clear() {
    drop(ROUND.with(|round| round.take()));
}

/// Waits for SIGINT. The loop listens from the first poll until one such call has resolved.
///
/// # Cancelling
///
/// Loses nothing: one Ctrl-C is remembered for the next call. A second, with no call in between, ends
/// the process.
#[track_caller]
pub fn ctrl_c() -> impl Future<Output = io::Result<()>> {
    let site = Location::caller();
    async move {
        let mut call = open(site)?;
        if call.recv().await.is_some() {
            call.handle.local().call.take().into_iter().for_each(Call::resolve);
        }
        Ok(())
    }
}

fn open(site: Site) -> io::Result<Signal> {
    expect_loop();
    let round = match ROUND.with(|round| round.borrow().clone()) {
        Some(round) => round,
        None => {
            Rc::new(Round { start: Subscription::alone(SignalKind::interrupt())?, calls: 0.into() })
        }
    };
    ROUND.with(|current| current.replace(Some(round.clone())));
    round.calls.update(|calls| calls + 1);
    round.start.stand_by(false);
    let call = Call(Rc::downgrade(&round));
    Ok(Signal::open(site, SignalKind::interrupt(), round.start.fork(), Some(call)))
}

/// One call's part in a round.
pub(super) struct Call(Weak<Round>);

impl Call {
    fn resolve(self) {
        if self.0.strong_count() > 0 {
            clear();
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Some(round) = self.0.upgrade() {
            round.calls.update(|calls| calls - 1);
            round.start.stand_by(round.calls.get() == 0);
        }
    }
}
