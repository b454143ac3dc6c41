//! Reaching a loop from other threads.

mod mailbox;
#[cfg(all(test, phaseloop_loom))]
mod models;
mod registry;
mod spawn;

pub(crate) use mailbox::{Mailbox, Message};
pub(crate) use registry::registry;
pub use spawn::{Remote, RemoteJoinHandle};

use crate::report::contain;
use crate::state::LoopState;

impl LoopState {
    /// Acts on the messages that have arrived so far, calling `after_each` between them.
    #[inline]
    pub(crate) fn read_mail(&self, after_each: impl Fn()) {
        for _ in 0..self.with_mailbox(Mailbox::len) {
            let message = self.with_mailbox(Mailbox::pop);
            // A thread of the pool has nothing more to say, but any other may well have.
            if !matches!(message, Some(Message::JobDone(_))) {
                self.expects_mail.set(true);
            }
            match message {
                Some(Message::Wake(slot)) => self.tasks.wake_slot(slot),
                Some(Message::JobDone(slot)) => self.requests.finish_job(slot),
                Some(Message::Notify(shared)) => shared.arrive(),
                Some(Message::Errand(errand)) => contain(errand),
                None => break,
            }
            after_each();
        }
    }
}
