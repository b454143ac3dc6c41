//! Cancelling a task without owning it.

use crate::key::{Key, Unreachable};
use crate::state::state;

/// Cancels a task, from any thread. Dropping it does nothing.
#[derive(Clone, Debug)]
pub struct AbortHandle {
    key: Key,
    serial: u64,
}

impl AbortHandle {
    pub(super) fn new(key: Key, serial: u64) -> Self {
        Self { key, serial }
    }

    /// [`JoinHandle::abort`](super::JoinHandle::abort). Once the task has ended, this does nothing.
    pub fn abort(&self) {
        let serial = self.serial;
        self.key.on_loop(move |slot| {
            if let Some(task) = state().tasks.find_exactly(slot, serial) {
                state().tasks.abort(&task);
            }
        });
    }

    /// Whether the task has returned, panicked or been cancelled.
    ///
    /// # Panics
    ///
    /// On another thread than the loop's.
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        match self.key.slot() {
            Ok(slot) => {
                state().tasks.find_exactly(slot, self.serial).is_none_or(|task| task.is_done())
            }
            Err(Unreachable::LoopGone) => true,
            Err(elsewhere) => elsewhere.panic(),
        }
    }
}
