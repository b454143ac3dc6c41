//! Whether the loop has anything to do, now or later.

use std::cell::Cell;

use crate::driver::{Wait, io, timers};
use crate::handle::{close, pending, table};
use crate::id::has_loop;
use crate::mailbox::{self, Mailbox};
use crate::phase::Phase;
use crate::phases::{drained, next, notify, watchers};
use crate::{request, task, yielding};

loop_local! {
    pub(super) static STOP_REQUESTED: Cell<bool> = Cell::new(false);
}

#[inline]
pub(super) fn has_mail() -> bool {
    !mailbox::with(Mailbox::is_empty)
}

#[inline]
pub(super) fn has_pending() -> bool {
    task::any_carried_over()
        || yielding::any_released()
        || pending::any()
        || next::is_awaited(Phase::Pending)
}

pub(super) fn has_work_at_hand() -> bool {
    has_pending()
        || task::any_ready()
        || yielding::any_waiting()
        || watchers::any_started(Phase::Idle)
        || notify::any_sent()
        || close::any_queued()
        || next::any_awaited()
}

/// How long poll may wait.
pub(super) fn timeout() -> Wait {
    let has_work = has_work_at_hand() || STOP_REQUESTED.get() || !is_alive();
    if has_work { Wait::No } else { timers().next_deadline() }
}

/// Whether anything keeps this thread's loop running.
///
/// That is a referenced task, an active referenced handle, a request, a pending entry, an unsent byte
/// or an unfinished close. `inspect::snapshot` says which.
pub fn is_alive() -> bool {
    has_loop()
        && (task::referenced_count() > drained::waiting_tasks()
            || table::any_keeps_loop_alive()
            || request::any_keeps_loop_alive()
            || pending::any()
            || close::any_queued()
            || io().queued_bytes().1 > 0
            || mailbox::with(Mailbox::has_calls))
}
