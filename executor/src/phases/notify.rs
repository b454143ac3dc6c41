//! A handle that any thread can make tick.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::handle::{Cause, Drain, Handle, Kind, Link, Tick, table};
use crate::id::{HandleId, next_serial};
use crate::mailbox::{Deliver, Message, notify_outer_loop};
use crate::task;

loop_local! {
    /// The handles that have been sent to, in order of creation.
    static SENT: RefCell<BTreeMap<u64, Link>> = RefCell::new(BTreeMap::new());
    /// Whether any has been sent to since the last pass began. Like libuv's eventfd, this keeps one
    /// poll from waiting even if that handle has since ticked or closed.
    static ANY_SENT: Cell<bool> = Cell::new(false);
}

pub(crate) fn any_sent() -> bool {
    ANY_SENT.get()
}

/// A send to a later handle is delivered in this pass, and one to an earlier handle in the next.
#[inline]
pub(crate) fn tick() {
    if !ANY_SENT.replace(false) {
        return;
    }
    let (mut cursor, newest) = (0, next_serial());
    let take_first_after = |cursor| {
        let serial = SENT.with(|sent| Some(*sent.borrow().range(cursor + 1..).next()?.0))?;
        SENT.with_borrow_mut(|sent| sent.remove(&serial))
    };
    while cursor < newest
        && let Some(link) = take_first_after(cursor)
    {
        cursor = link.id().serial;
        link.tick();
        task::run_woken();
    }
}

pub(super) fn clear() {
    drop((SENT.take(), ANY_SENT.replace(false)));
}

/// What a handle's senders share.
#[derive(Debug)]
struct Shared {
    handle: HandleId,
    /// Set while a message is on its way, so that a storm of sends queues only one.
    in_the_mail: AtomicBool,
}

impl Deliver for Shared {
    fn deliver(&self) {
        // A swap, so that this sees what was written before each send that it merges.
        self.in_the_mail.swap(false, Ordering::AcqRel);
        self.mark();
    }
}

impl Shared {
    fn mark(&self) {
        if let Some(link) = table::find(self.handle).filter(Link::is_open)
            && SENT.with_borrow_mut(|sent| sent.insert(self.handle.serial, link)).is_none()
        {
            ANY_SENT.set(true);
            notify_outer_loop();
        }
    }
}

/// Ticks in the poll phase after its [`NotifySender`] has been used: `uv_async_t`.
///
/// It is active from creation. Sends merge until the tick, and handles tick in order of creation.
pub struct Notify {
    handle: Handle<Receiver>,
    shared: Arc<Shared>,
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
        handle.link().set_active(true);
        let shared = Arc::new(Shared { handle: handle.id(), in_the_mail: AtomicBool::new(false) });
        Self { handle, shared }
    }

    /// A sender, which works from any thread.
    pub fn sender(&self) -> NotifySender {
        crate::id::IS_SHARED.set(true);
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
        SENT.with_borrow_mut(|sent| sent.remove(&self.0.id().serial));
        Drain::DONE
    }
}

/// Makes a [`Notify`] tick, from any thread.
#[derive(Clone, Debug)]
pub struct NotifySender(Arc<Shared>);

impl NotifySender {
    /// Asks for a tick. Once the handle is closing, or its loop has gone, this does nothing.
    pub fn send(&self) {
        let shared = &self.0;
        if shared.handle.key.is_local() {
            shared.mark();
        } else if !shared.in_the_mail.swap(true, Ordering::AcqRel) {
            shared.handle.key.post(Message::Notify(shared.clone()));
        }
    }
}
