//! The process's list of loops, which turns the number in a waker or a handle into a mailbox.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, LazyLock};

use super::{LoopId, Mailbox, Message, SLOT_BITS};
use crate::sync::{RwLock, contain, unpoisoned};

/// Messages are posted under the read lock, so none arrives after a loop has left the list.
#[derive(Default)]
pub(crate) struct Registry(RwLock<Loops>);

#[derive(Default)]
struct Loops {
    by_tag: BTreeMap<u16, (LoopId, Arc<Mailbox>)>,
    /// Those that cannot get to a call until its caller has ended.
    refusing_calls: BTreeSet<LoopId>,
    last_number: u64,
}

pub(crate) fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::default);
    &REGISTRY
}

impl Loops {
    fn find(&self, id: LoopId) -> Option<&Mailbox> {
        let (found, mailbox) = self.by_tag.get(&id.tag())?;
        (*found == id).then_some(mailbox)
    }
}

impl Registry {
    pub(crate) fn register(&self, mailbox: Arc<Mailbox>) -> io::Result<LoopId> {
        let mut loops = unpoisoned(self.0.write());
        // A key's top bit is left free.
        let numbers =
            (loops.last_number + 1..1 << (u64::BITS - 1 - SLOT_BITS)).take(1 << u16::BITS);
        let id = (numbers.map(LoopId))
            .find(|id| id.tag() != LoopId::NONE.tag() && !loops.by_tag.contains_key(&id.tag()))
            .ok_or_else(|| io::Error::other("this process has too many phaseloop loops"))?;
        loops.last_number = id.0;
        loops.by_tag.insert(id.tag(), (id, mailbox));
        Ok(id)
    }

    /// Takes a loop off the list, and drops its unread mail.
    pub(crate) fn deregister(&self, id: LoopId) {
        let removed = unpoisoned(self.0.write()).by_tag.remove(&id.tag());
        while let Some(message) = removed.as_ref().and_then(|(_, mailbox)| mailbox.pop()) {
            contain(|| drop(message));
        }
    }

    pub(crate) fn contains(&self, id: LoopId) -> bool {
        unpoisoned(self.0.read()).find(id).is_some()
    }

    pub(super) fn set_refusing_calls(&self, id: LoopId, on: bool) {
        let refusing = &mut unpoisoned(self.0.write()).refusing_calls;
        _ = if on { refusing.insert(id) } else { refusing.remove(&id) };
    }

    /// If the loop has gone, the message is dropped, after the lock has been released.
    pub(crate) fn post(&self, id: LoopId, message: Message) {
        let loops = unpoisoned(self.0.read());
        let is_refused = matches!(message, Message::Call(_)) && loops.refusing_calls.contains(&id);
        if let Some(mailbox) = loops.find(id).filter(|_| !is_refused) {
            mailbox.post(message);
        }
    }

    pub(crate) fn wake(&self, loop_tag: u16, slot: u32, generation: u32) {
        if let Some((_, mailbox)) = unpoisoned(self.0.read()).by_tag.get(&loop_tag) {
            mailbox.post(Message::Wake { slot, generation });
        }
    }
}
