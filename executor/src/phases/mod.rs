//! The wake-sets that are neither timers nor descriptors, and the handles that tick in them.

pub(crate) mod drained;
pub(crate) mod next;
pub(crate) mod notify;
pub(crate) mod watchers;

pub use drained::{Drained, drained};
pub use next::Next;
pub use notify::{Notify, NotifySender};
pub use watchers::{Check, Idle, Prepare};

pub(crate) fn clear() {
    watchers::clear();
    notify::clear();
    next::clear();
    drained::clear();
}
