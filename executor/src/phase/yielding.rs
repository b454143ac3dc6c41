//! Giving way: `yield_now`, and tasks that have used up their budget.

use std::cell::RefCell;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use super::{Phase, Place};
use crate::state::state;
use crate::waiters::Waiter;

pub(crate) struct Yielded {
    /// For the next poll phase to begin.
    waiting: RefCell<Vec<Waiter>>,
    /// For the pending pass that follows it.
    released: RefCell<Vec<Waiter>>,
}

impl Yielded {
    pub(super) const fn new() -> Self {
        Self { waiting: RefCell::new(Vec::new()), released: RefCell::new(Vec::new()) }
    }

    pub(super) fn clear(&self) {
        drop((self.waiting.take(), self.released.take()));
    }

    #[inline]
    pub(crate) fn push(&self, waker: &Waker) {
        let waiter = Waiter::new(waker);
        self.waiting.borrow_mut().push(waiter);
    }

    pub(super) fn release(&self) {
        self.released.borrow_mut().append(&mut self.waiting.borrow_mut());
    }

    pub(super) fn resume_each(&self, resume: impl FnMut(Waiter)) {
        let mut released = self.released.take();
        released.drain(..).for_each(resume);
        // Only poll releases any, so this is still empty. The buffer is worth keeping.
        self.released.replace(released);
    }

    pub(super) fn any_waiting(&self) -> bool {
        !self.waiting.borrow().is_empty()
    }

    pub(super) fn any_released(&self) -> bool {
        !self.released.borrow().is_empty()
    }
}

/// Lets the loop poll for I/O, and resumes in the pending pass that follows.
///
/// # Cancelling
///
/// Loses nothing.
#[inline]
pub fn yield_now() -> YieldNow {
    YieldNow::default()
}

/// The future of [`yield_now`].
#[derive(Debug, Default)]
#[must_use = "futures do nothing unless awaited"]
pub struct YieldNow {
    place: Place,
    yielded_outside_a_task: bool,
}

impl Future for YieldNow {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let (this, state) = (self.get_mut(), state());
        if this.place.has_come(Phase::Poll) {
            return Poll::Ready(());
        }
        if !state.tasks.is_polling() {
            if mem::replace(&mut this.yielded_outside_a_task, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
        } else if this.place.take_for(Phase::Poll, cx.waker()) {
            state.sets.yielded.push(cx.waker());
        }
        Poll::Pending
    }
}
