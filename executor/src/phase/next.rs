//! Awaiting a phase itself.

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::Phase;
use crate::raw::Site;
use crate::request::Request;
use crate::state::{add, current_loop, state};
use crate::waiters::Waiter;

/// Those who await each phase, and how many passes each has begun.
pub(crate) struct Awaiting {
    passes: [Cell<u64>; 7],
    waiters: [RefCell<Vec<Waiter>>; 7],
    /// A bit for each phase that has any.
    wanted: Cell<u8>,
}

impl Awaiting {
    pub(super) const fn new() -> Self {
        Self {
            passes: [const { Cell::new(0) }; 7],
            waiters: [const { RefCell::new(Vec::new()) }; 7],
            wanted: Cell::new(0),
        }
    }

    pub(super) fn clear(&self) {
        for phase in Phase::ALL {
            self.take(phase);
        }
    }

    /// Begins a pass of `phase`, and gives those who were waiting for it.
    #[inline]
    pub(crate) fn take(&self, phase: Phase) -> Option<Vec<Waiter>> {
        add(&self.passes[phase as usize], 1);
        self.wants(phase).then(|| {
            self.wanted.update(|wanted| wanted & !(1 << phase as u8));
            self.waiters[phase as usize].take()
        })
    }

    #[inline]
    pub(super) fn passes(&self, phase: Phase) -> u64 {
        self.passes[phase as usize].get()
    }

    #[inline]
    pub(super) fn wants(&self, phase: Phase) -> bool {
        self.wanted.get() & 1 << phase as u8 != 0
    }

    pub(super) fn any(&self) -> bool {
        self.wanted.get() != 0
    }

    fn push(&self, phase: Phase, waiter: Waiter) {
        self.waiters[phase as usize].borrow_mut().push(waiter);
        self.wanted.update(|wanted| wanted | 1 << phase as u8);
        state().nudge_host();
    }
}

/// A future's place in the line for a phase's next pass, so that polling it twice takes only one.
#[derive(Debug, Default)]
pub(crate) struct Place(Option<(u64, Waker)>);

impl Place {
    /// Takes a place. True if it is new, in which case the caller must queue the waker.
    #[inline]
    pub(crate) fn take_for(&mut self, phase: Phase, waker: &Waker) -> bool {
        let passes = state().sets.next.passes(phase);
        let has_it =
            matches!(&self.0, Some((since, held)) if *since == passes && held.will_wake(waker));
        if !has_it {
            self.0 = Some((passes, waker.clone()));
        }
        !has_it
    }

    /// Whether a pass has begun since the place was taken.
    #[inline]
    pub(super) fn has_come(&self, phase: Phase) -> bool {
        matches!(self.0, Some((since, _)) if state().sets.next.passes(phase) != since)
    }

    /// True if it had a place.
    pub(crate) fn leave(&mut self) -> bool {
        self.0.take().is_some()
    }
}

impl Phase {
    /// Resumes in the next pass of this phase. `Phase::Check.next()` is Node's `setImmediate`.
    ///
    /// Those who wait resume first come, first served, after the phase's own entries. Poll does not
    /// block while anyone waits.
    #[track_caller]
    pub fn next(self) -> Next {
        Next { phase: self, site: Location::caller(), place: Place::default(), request: None }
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
    place: Place,
    request: Option<Request>,
}

impl Future for Next {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let (this, state) = (self.get_mut(), current_loop());
        if state.phase.get() == Some(this.phase) && this.place.has_come(this.phase) {
            this.place.leave();
            this.request = None;
            return Poll::Ready(());
        }
        if this.place.take_for(this.phase, cx.waker()) {
            state.sets.next.push(this.phase, Waiter::new(cx.waker()));
            this.request = Request::unless_in_task("Phase::next", this.site);
        }
        Poll::Pending
    }
}
