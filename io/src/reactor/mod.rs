//! The reactor: which descriptors are watched, and which are ready.

mod descriptor;
mod driver;
#[cfg(target_os = "linux")]
mod epoll;
mod interest;
mod selector;
mod source;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use phaseloop_executor::raw::{Cost, spend};
use slab::Slab;

pub(crate) use descriptor::{Lent, is_ready_now};
pub use driver::{Backend, IoDriver};
pub(crate) use interest::Direction;
pub use interest::{Interest, Ready};
use selector::Selector;
pub(crate) use source::{Observer, Source};

use crate::signal::Hubs;
use crate::stream::Streams;

/// The events of one wait. Holding sources, not keys, keeps one from reaching a key's next owner.
pub(crate) type Batch = VecDeque<(Rc<Source>, Ready)>;

pub(crate) struct Reactor {
    pub(crate) backend: Backend,
    selector: Selector,
    /// The sources that are registered, by the key that the selector knows them by.
    sources: RefCell<Slab<Rc<Source>>>,
    batch: RefCell<Batch>,
    /// How many of the batch's first events have had their chance of a read ahead.
    #[cfg(target_os = "linux")]
    prepared: std::cell::Cell<usize>,
    pub(crate) streams: Streams,
    pub(crate) signals: Hubs,
    #[cfg(target_os = "linux")]
    pub(crate) inotify: RefCell<std::rc::Weak<crate::fs::Inotify>>,
}

thread_local! {
    // No destructor, so that it is still there for a `Loop` in another thread-local, and at exit.
    static REACTOR: ManuallyDrop<RefCell<Option<Rc<Reactor>>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

#[inline]
pub(crate) fn try_reactor() -> Option<Rc<Reactor>> {
    REACTOR.with(|reactor| reactor.borrow().clone())
}

/// This thread's reactor, for a caller that knows that there is a loop.
#[inline]
pub(crate) fn reactor() -> Rc<Reactor> {
    try_reactor().expect("a loop has a reactor")
}

/// For an operation that may be ready at once without going through a [`Source`].
pub(crate) async fn pay_for_a_syscall() {
    std::future::poll_fn(|cx| spend(cx, Cost::Syscall)).await;
}

pub(crate) fn is_descriptor_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Closes the oldest socket that only lingers, if `error` calls for that and there is one.
pub(crate) fn made_room_after(error: &io::Error) -> bool {
    is_descriptor_shortage(error) && try_reactor().is_some_and(|it| it.streams.evict_one())
}

/// Calls `open` again for as long as it lacks a descriptor and one can be freed.
pub(crate) fn making_room<T>(mut open: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match open() {
            Err(error) if made_room_after(&error) => {}
            result => return result,
        }
    }
}
