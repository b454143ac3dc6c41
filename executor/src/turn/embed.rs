//! Between runs, inside another event loop.

use std::cell::Cell;
use std::time::{Duration, Instant};

use super::alive::{has_mail, has_work_at_hand};
use crate::driver::{Wait, io, timers};
use crate::mailbox::{self, Mailbox};
use crate::{guest, yielding};

/// A guest has no descriptor to tell the outer loop of its sockets and timers, so they are looked at this often.
pub(super) const GUEST_INTERVAL: Duration = Duration::from_millis(5);

loop_local! {
    pub(super) static IS_EMBEDDED: Cell<bool> = Cell::new(false);
}

pub(super) fn is_embedded() -> bool {
    IS_EMBEDDED.get()
}

/// The loop counts as asleep between runs, so whatever would end a wait makes its descriptor readable.
pub(super) fn return_to_host() {
    if is_embedded() {
        mailbox::wake_on_work(Some(&mailbox::with(Mailbox::notifier)));
        if !mailbox::with(Mailbox::fall_asleep) || has_work_at_hand() {
            mailbox::notify_outer_loop();
        }
        remind_of_guest();
    }
}

fn remind_of_guest() {
    if guest::get().is_some_and(|guest| yielding::is_guest_in_use(&*guest)) {
        io().set_alarm(Wait::Until(Instant::now() + GUEST_INTERVAL));
    }
}

/// How long an outer loop may wait before the next run. `None` is for ever.
pub(crate) fn next_timeout() -> Option<Duration> {
    // The outer loop may have spawned on the guest since the last run.
    remind_of_guest();
    match if has_work_at_hand() || has_mail() { Wait::No } else { timers().next_deadline() } {
        Wait::No => Some(Duration::ZERO),
        Wait::Until(deadline) => Some(deadline.saturating_duration_since(Instant::now())),
        Wait::Forever => None,
    }
}
