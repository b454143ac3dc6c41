//! A handle that any thread can make tick.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::handle::{Cause, Drain, Handle, Kind, Link, Tick};
use crate::key::Key;
use crate::remote::Message;
use crate::state::{LoopState, state};

/// The handles that have been sent to, in order of creation.
pub(crate) struct Notified {
    sent: RefCell<BTreeMap<u64, Link>>,
    /// Whether any has been sent to since the last pass began. Like libuv's eventfd, this keeps one
    /// poll from waiting even if that handle has since ticked or closed.
    rung: Cell<bool>,
}

impl Notified {
    pub(super) const fn new() -> Self {
        Self { sent: RefCell::new(BTreeMap::new()), rung: Cell::new(false) }
    }

    pub(super) fn clear(&self) {
        drop(self.sent.take());
        self.rung.set(false);
    }

    pub(super) fn is_rung(&self) -> bool {
        self.rung.get()
    }

    fn take_first_after(&self, cursor: u64) -> Option<Link> {
        let mut sent = self.sent.borrow_mut();
        let serial = *sent.range(cursor + 1..).next()?.0;
        sent.remove(&serial)
    }
}

impl LoopState {
    /// A send to a later handle is delivered in this pass, and one to an earlier handle in the next.
    #[inline]
    pub(super) fn tick_notified(&self) {
        let notified = &self.sets.notified;
        if !notified.rung.take() {
            return;
        }
        let (mut cursor, newest) = (0, self.next_serial());
        while cursor < newest
            && let Some(link) = notified.take_first_after(cursor)
        {
            cursor = link.serial();
            link.tick();
            self.run_woken();
        }
    }
}

/// What a handle's senders share.
#[derive(Debug)]
pub(crate) struct NotifyShared {
    handle: Key,
    serial: u64,
    /// Set while a message is on its way, so that a storm of sends queues only one.
    in_the_mail: AtomicBool,
}

impl NotifyShared {
    pub(crate) fn arrive(&self) {
        // A swap, so that this sees what was written before each send that it merges.
        self.in_the_mail.swap(false, Ordering::AcqRel);
        self.mark();
    }

    fn mark(&self) {
        let state = state();
        let link = state.handles.find(self.handle.slot_anywhere(), self.serial);
        if let Some(link) = link.filter(Link::is_open)
            && state.sets.notified.sent.borrow_mut().insert(self.serial, link).is_none()
        {
            state.sets.notified.rung.set(true);
            state.nudge_host();
        }
    }
}

/// Ticks in the poll phase after its [`NotifySender`] has been used: `uv_async_t`.
///
/// It is active from creation. Sends merge until the tick, and handles tick in order of creation.
pub struct Notify {
    handle: Handle<Receiver>,
    shared: Arc<NotifyShared>,
}

struct Receiver(Link);

impl Notify {
    /// An active handle.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn new() -> Self {
        let handle = Handle::open("Notify", Location::caller(), Receiver);
        let link = handle.link();
        link.set_active(true);
        let shared = Arc::new(NotifyShared {
            handle: link.key(),
            serial: link.serial(),
            in_the_mail: AtomicBool::new(false),
        });
        Self { handle, shared }
    }

    /// A sender, which works from any thread.
    pub fn sender(&self) -> NotifySender {
        NotifySender(self.shared.clone())
    }

    /// The next tick: true then, or false once the handle is closing.
    pub fn tick(&self) -> Tick {
        self.handle.tick()
    }
}

crate::handle_methods! {
    /// Stops the handle for good. A send that has not ticked yet is dropped.
    impl Notify => handle
}

impl Default for Notify {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Kind for Receiver {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        state().sets.notified.sent.borrow_mut().remove(&self.0.serial());
        Drain::DONE
    }
}

/// Makes a [`Notify`] tick, from any thread.
#[derive(Clone, Debug)]
pub struct NotifySender(Arc<NotifyShared>);

impl NotifySender {
    /// Asks for a tick. Once the handle is closing, or its loop has gone, this does nothing.
    pub fn send(&self) {
        let shared = &self.0;
        if shared.handle.loop_id().is_current() {
            shared.mark();
        } else if !shared.in_the_mail.swap(true, Ordering::AcqRel) {
            shared.handle.post(Message::Notify(shared.clone()));
        }
    }
}
