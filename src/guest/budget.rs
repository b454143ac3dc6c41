//! Giving our tasks tokio's cooperative budget, without which a busy channel would never yield.
//!
//! tokio sets a budget as a `block_on` begins. What `poll_proceed` returns puts that budget back when
//! it is dropped, which costs far less than beginning again.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::task::{Context, Poll, Waker};

use tokio::task::coop::{RestoreOnPending, has_budget_remaining, poll_proceed};

/// This many polls share one budget of 128, which is enough for a send and a receive in each.
const MOST_SHARING: usize = 63;
/// After a budget has run out, each poll has its own for this many, so that no task can starve another.
const UNSHARED_POLLS: u32 = 1 << 12;

#[derive(Default)]
pub(super) struct Budget {
    /// Never dropped outside a `block_on`, where it would leave the thread with a budget for good.
    full: ManuallyDrop<Cell<Option<RestoreOnPending>>>,
    stage: Cell<Stage>,
    unshared_polls: Cell<u32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    OutsideAnyPass,
    /// The pass's own budget is still whole, so its first task gets just what tokio would give it.
    Whole,
    InUse,
}

impl Budget {
    /// `pass` must be the poll of a `block_on`.
    pub(super) fn during(&self, pass: impl FnOnce()) {
        self.stage.set(Stage::Whole);
        pass();
        self.stage.set(Stage::OutsideAnyPass);
        self.note_use();
    }

    /// Gives how many polls the new budget is for.
    pub(super) fn renew(&self) -> usize {
        match self.stage.get() {
            Stage::OutsideAnyPass => {}
            Stage::Whole => self.stage.set(Stage::InUse),
            Stage::InUse => {
                self.note_use();
                self.refill();
            }
        }
        if self.unshared_polls.get() > 0 { 1 } else { MOST_SHARING }
    }

    /// The first call must be in a `block_on` that has spent nothing.
    #[inline]
    pub(super) fn refill(&self) {
        drop(self.full.take());
        if let Poll::Ready(full) = poll_proceed(&mut Context::from_waker(Waker::noop())) {
            self.full.set(Some(full));
        }
    }

    fn note_use(&self) {
        let left = if has_budget_remaining() { self.unshared_polls.get() } else { UNSHARED_POLLS };
        self.unshared_polls.set(left.saturating_sub(1));
    }
}
