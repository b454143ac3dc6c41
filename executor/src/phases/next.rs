//! Awaiting a phase itself.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::id::{Site, expect_loop};
use crate::mailbox::notify_outer_loop;
use crate::phase::{self, Phase};
use crate::request::Request;
use crate::waiters::{PassWait, Waiter};

loop_local! {
    static WAITERS: [RefCell<Vec<Waiter>>; 7] = [const { RefCell::new(Vec::new()) }; 7];
    /// A bit for each phase that has any.
    static AWAITED: Cell<u8> = Cell::new(0);
}

#[inline]
pub(crate) fn is_awaited(phase: Phase) -> bool {
    AWAITED.get() & 1 << phase as u8 != 0
}

pub(crate) fn any_awaited() -> bool {
    AWAITED.get() != 0
}

/// Those who have been waiting for the pass that now begins.
#[inline]
pub(crate) fn take(phase: Phase) -> Vec<Waiter> {
    if !is_awaited(phase) {
        return Vec::new();
    }
    AWAITED.set(AWAITED.get() & !(1 << phase as u8));
    WAITERS.with(|waiters| waiters[phase as usize].take())
}

fn push(phase: Phase, waiter: Waiter) {
    WAITERS.with(|waiters| waiters[phase as usize].borrow_mut().push(waiter));
    AWAITED.set(AWAITED.get() | 1 << phase as u8);
    notify_outer_loop();
}

pub(super) fn clear() {
    drop(Phase::ALL.map(take));
}

impl Phase {
    /// Resumes in the next pass of this phase. `Phase::Check.next()` is Node's `setImmediate`.
    ///
    /// Those who wait resume first come, first served, after the phase's own entries. Poll does not
    /// block while anyone waits.
    #[track_caller]
    pub fn next(self) -> Next {
        Next { phase: self, site: Location::caller(), wait: PassWait::default(), request: None }
    }
}

/// The future of [`Phase::next`]. It is ready only in its phase.
///
/// # Cancelling
///
/// Loses nothing.
///
/// # Panics
///
/// If it is polled on a thread that has no loop.
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Next {
    phase: Phase,
    site: Site,
    wait: PassWait,
    request: Option<Request>,
}

impl Future for Next {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        expect_loop();
        let this = self.get_mut();
        if phase::allows(this.phase) && this.wait.is_over(this.phase) {
            this.wait.end();
            this.request = None;
            return Poll::Ready(());
        }
        if this.wait.begin(this.phase, cx.waker()) {
            push(this.phase, Waiter::new(cx.waker()));
            this.request = Request::unless_in_task("Phase::next", this.site);
        }
        Poll::Pending
    }
}
