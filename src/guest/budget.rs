//! Giving our tasks tokio's cooperative budget, without which a busy channel would never yield.
//!
//! tokio sets a budget as a `block_on` begins. What `poll_proceed` returns puts that budget back when
//! it is dropped, which costs far less than beginning again.

use std::cell::Cell;
use std::task::{Context, Poll, Waker};

use tokio::task::coop::{RestoreOnPending, has_budget_remaining, poll_proceed};

/// Tasks that use little of it share one budget, for this many polls.
const MOST_SHARING: usize = 48;
/// After a budget has run out, each poll has its own for this many, so that no task can starve another.
const UNSHARED_POLLS: u32 = 1 << 12;

#[derive(Default)]
pub(super) struct Budget {
    full: Cell<Option<RestoreOnPending>>,
    in_pass: Cell<bool>,
    unshared_polls: Cell<u32>,
}

impl Budget {
    /// `pass` must be the poll of a `block_on`.
    pub(super) fn during(&self, pass: impl FnOnce()) {
        self.in_pass.set(true);
        pass();
        self.in_pass.set(false);
        self.restore();
    }

    /// Gives how many polls the new budget is for.
    pub(super) fn renew(&self) -> usize {
        self.restore();
        if self.in_pass.get()
            && let Poll::Ready(full) = poll_proceed(&mut Context::from_waker(Waker::noop()))
        {
            self.full.set(Some(full));
        }
        if self.unshared_polls.get() > 0 { 1 } else { MOST_SHARING }
    }

    fn restore(&self) {
        let left = if has_budget_remaining() { self.unshared_polls.get() } else { UNSHARED_POLLS };
        self.unshared_polls.set(left.saturating_sub(1));
        drop(self.full.take());
    }
}
