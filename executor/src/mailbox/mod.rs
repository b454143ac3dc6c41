//! How other threads reach a loop, and which loop is this thread's.

#[cfg(all(test, phaseloop_loom))]
mod models;
mod queue;
mod registry;

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use queue::{Deliver, Mailbox, Message};
pub(crate) use registry::registry;

/// A table has at most 2²⁸ slots, which leaves the rest of a word to name the loop.
pub(crate) const SLOT_BITS: u32 = 28;

/// A loop's number, which the process never reuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LoopId(pub(crate) u64);

loop_local! {
    static THIS_LOOP: Cell<LoopId> = Cell::new(LoopId::NONE);
    static OUTER_LOOP_IS_WAITING: Cell<bool> = Cell::new(false);
    static OUTER_LOOP: RefCell<Option<Waker>> = RefCell::new(None);
    static MAILBOX: RefCell<Option<Arc<Mailbox>>> = RefCell::new(None);
}

impl LoopId {
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(crate) fn current() -> Self {
        THIS_LOOP.get()
    }

    /// The short name that wakers carry. No two loops share one while both exist.
    #[inline]
    pub(crate) fn tag(self) -> u16 {
        self.0 as u16
    }
}

/// Gives this thread a loop's number and mailbox.
pub(crate) fn open(notifier: Waker) -> io::Result<()> {
    let mailbox = Arc::new(Mailbox::new(notifier));
    THIS_LOOP.set(registry().register(mailbox.clone())?);
    MAILBOX.replace(Some(mailbox));
    Ok(())
}

/// From here on, whatever was this loop's finds it gone.
pub(crate) fn close() {
    wake_on_work(None);
    registry().deregister(THIS_LOOP.replace(LoopId::NONE));
    drop(MAILBOX.take());
}

/// Runs `code`, which blocks until other threads have ended, so that to their calls the loop has gone.
/// It does not if a call has come already.
pub(crate) fn refusing_calls<R>(code: impl FnOnce() -> R) -> Option<R> {
    registry().set_refusing_calls(LoopId::current(), true);
    let result = (!with(Mailbox::has_calls)).then(code);
    registry().set_refusing_calls(LoopId::current(), false);
    result
}

/// Lends this loop's mailbox. The borrow is shared, and only `close` wants it exclusively.
#[inline]
pub(crate) fn with<R>(use_it: impl FnOnce(&Mailbox) -> R) -> R {
    MAILBOX.with(|mailbox| use_it(mailbox.borrow().as_ref().expect("a loop has a mailbox")))
}

/// Has `waker` woken, once, when code on this thread gives the loop work. It is that of whichever
/// other event loop is waiting in this one's place.
pub fn wake_on_work(waker: Option<&Waker>) {
    if OUTER_LOOP_IS_WAITING.replace(waker.is_some()) || waker.is_some() {
        drop(OUTER_LOOP.replace(waker.cloned()));
    }
}

/// Keeps that waker from being woken by what `code` does.
pub(crate) fn without_notifying<R>(code: impl FnOnce() -> R) -> R {
    OUTER_LOOP_IS_WAITING.during(false, code)
}

/// Whether that waker has yet to be woken.
pub(crate) fn is_outer_loop_waiting() -> bool {
    OUTER_LOOP_IS_WAITING.get()
}

/// Call this on giving the loop work. See [`wake_on_work`].
#[inline]
pub fn notify_outer_loop() {
    if OUTER_LOOP_IS_WAITING.get() {
        wake_outer_loop();
    }
}

#[cold]
fn wake_outer_loop() {
    OUTER_LOOP_IS_WAITING.set(false);
    OUTER_LOOP.take().into_iter().for_each(Waker::wake);
}
