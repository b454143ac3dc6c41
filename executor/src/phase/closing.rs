//! The closing phase.

use std::cell::RefCell;

use super::Phase;
use crate::handle::Link;
use crate::state::{LoopState, state};
use crate::waiters::Waiter;

pub(crate) struct ClosingQueue(RefCell<Vec<Entry>>);

enum Entry {
    /// A handle that has drained.
    Handle(Link),
    /// A close future that was polled in another phase, after its close had finished.
    Waiter(Waiter),
}

impl LoopState {
    #[inline]
    pub(crate) fn closing_pass(&self) {
        if !self.sets.closing.has_entries() && !self.sets.next.wants(Phase::Closing) {
            return;
        }
        let batch = self.sets.closing.0.take();
        self.pass(Phase::Closing, || {
            for entry in batch.into_iter().rev() {
                match entry {
                    Entry::Handle(link) => link.finish_close(),
                    Entry::Waiter(waiter) => waiter.wake(),
                }
                self.run_woken();
            }
        });
    }
}

impl ClosingQueue {
    pub(super) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    pub(super) fn clear(&self) {
        drop(self.0.take());
    }

    #[inline]
    pub(crate) fn has_entries(&self) -> bool {
        !self.0.borrow().is_empty()
    }

    pub(crate) fn push_handle(&self, link: Link) {
        self.push(Entry::Handle(link));
    }

    pub(crate) fn push_waiter(&self, waiter: Waiter) {
        self.push(Entry::Waiter(waiter));
    }

    fn push(&self, entry: Entry) {
        self.0.borrow_mut().push(entry);
        state().nudge_host();
    }
}
