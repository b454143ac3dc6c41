//! What the connections share: values, and channels with their subscribers.

use std::cell::{Cell, Ref, RefCell};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::rc::Rc;

use tokio::sync::Notify;

const MOST_CHANNELS: usize = 1024;
const LONGEST_CHANNEL_NAME: usize = 1 << 10;
const LARGEST_BACKLOG: usize = 4 << 20;

type Name = Box<[u8]>;
/// Encoded once, for all who get it.
type Message = Rc<[u8]>;

#[derive(Default)]
pub(crate) struct Store {
    values: RefCell<HashMap<Name, Box<[u8]>>>,
    channels: RefCell<HashMap<Name, Vec<Rc<Mailbox>>>>,
}

impl Store {
    pub(super) fn get(&self, key: &[u8]) -> Option<Ref<'_, [u8]>> {
        Ref::filter_map(self.values.borrow(), |values| values.get(key).map(Box::as_ref)).ok()
    }

    pub(super) fn set(&self, key: &[u8], value: &[u8]) {
        let mut values = self.values.borrow_mut();
        match values.get_mut(key) {
            Some(old) => *old = value.into(),
            None => drop(values.insert(key.into(), value.into())),
        }
    }

    pub(super) fn increment(&self, key: &[u8]) -> Option<usize> {
        let before = self.get(key).map_or(Some(0), |it| str::from_utf8(&it).ok()?.parse().ok())?;
        usize::checked_add(before, 1).inspect(|count| self.set(key, count.to_string().as_bytes()))
    }

    pub(super) fn remove(&self, key: &[u8]) -> bool {
        self.values.borrow_mut().remove(key).is_some()
    }

    /// Says how many subscribers took the message. A publisher never waits for them.
    pub(super) fn publish(&self, channel: &[u8], message: &Message) -> usize {
        let channels = self.channels.borrow();
        channels.get(channel).into_iter().flatten().filter(|mailbox| mailbox.offer(message)).count()
    }
}

#[derive(Default)]
struct Mailbox {
    messages: RefCell<VecDeque<Message>>,
    backlog: Cell<usize>,
    has_overflowed: Cell<bool>,
    arrival: Notify,
    overflow: Notify,
}

impl Mailbox {
    /// After one refusal it takes nothing more, so a subscriber never sees a gap.
    fn offer(&self, message: &Message) -> bool {
        let backlog = self.backlog.get() + message.len();
        if backlog > LARGEST_BACKLOG || self.has_overflowed.get() {
            self.has_overflowed.set(true);
            self.overflow.notify_one();
            return false;
        }
        self.backlog.set(backlog);
        self.messages.borrow_mut().push_back(message.clone());
        self.arrival.notify_one();
        true
    }
}

/// One connection's subscriptions, which end when it is dropped.
pub(super) struct Subscriber<'a> {
    store: &'a Store,
    mailbox: Rc<Mailbox>,
    channels: RefCell<BTreeSet<Name>>,
}

impl<'a> Subscriber<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self { store, mailbox: Rc::default(), channels: RefCell::default() }
    }

    pub(super) fn channels(&self) -> usize {
        self.channels.borrow().len()
    }

    pub(super) fn channel_names(&self) -> BTreeSet<Name> {
        self.channels.borrow().clone()
    }

    pub(super) fn join(&self, channel: &[u8]) -> Result<(), &'static str> {
        let mut joined = self.channels.borrow_mut();
        if joined.contains(channel) {
            return Ok(());
        }
        if joined.len() == MOST_CHANNELS {
            return Err("too many subscriptions");
        }
        if channel.len() > LONGEST_CHANNEL_NAME {
            return Err("the channel's name is too long");
        }
        joined.insert(channel.into());
        let mut channels = self.store.channels.borrow_mut();
        channels.entry(channel.into()).or_default().push(self.mailbox.clone());
        Ok(())
    }

    pub(super) fn leave(&self, channel: &[u8]) {
        self.channels.borrow_mut().remove(channel);
        let mut channels = self.store.channels.borrow_mut();
        if let Some(mailboxes) = channels.get_mut(channel) {
            mailboxes.retain(|mailbox| !Rc::ptr_eq(mailbox, &self.mailbox));
            if mailboxes.is_empty() {
                channels.remove(channel);
            }
        }
    }

    pub(super) fn take_message(&self) -> Option<Message> {
        let message = self.mailbox.messages.borrow_mut().pop_front()?;
        self.mailbox.backlog.update(|backlog| backlog - message.len());
        Some(message)
    }

    pub(super) async fn message_arrived(&self) {
        self.mailbox.arrival.notified().await;
    }

    pub(super) async fn fell_behind(&self) {
        self.mailbox.overflow.notified().await;
    }
}

impl Drop for Subscriber<'_> {
    fn drop(&mut self) {
        self.channels.take().iter().for_each(|channel| self.leave(channel));
    }
}
