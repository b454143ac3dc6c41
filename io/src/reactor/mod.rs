//! The reactor: which descriptors are watched, and which are ready. It knows nothing of what they
//! are for.

mod alarm;
#[cfg(target_os = "linux")]
mod epoll;
mod foreign;
mod interest;
mod loan;
mod selector;
mod source;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use phaseloop_executor::driver::Wait;
use slab::Slab;

pub(crate) use foreign::Foreign;
pub(crate) use interest::Direction;
pub use interest::{Interest, Ready};
pub(crate) use loan::{Loan, impl_as_fd};
pub use selector::Backend;
pub(crate) use selector::Selector;
pub(crate) use source::{EventHandler, Source, closed_error, ready_now};
#[cfg(feature = "sim")]
pub(crate) use {selector::Watch, source::Pollable};

pub(crate) struct Reactor {
    pub(crate) selector: Selector,
    /// The sources that are registered, by the key that the selector knows them by.
    sources: RefCell<Slab<Rc<Source>>>,
    /// The events of one wait. Holding sources, not keys, keeps one from reaching a key's next owner.
    batch: RefCell<VecDeque<(Rc<Source>, Ready)>>,
}

thread_local! {
    // No destructor, so that it is still there for a `Loop` in another thread-local, and at exit.
    static REACTOR: ManuallyDrop<RefCell<Option<Rc<Reactor>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

impl Reactor {
    pub(crate) fn install(backend: Backend) -> io::Result<Rc<Self>> {
        let (sources, batch) = Default::default();
        let reactor = Rc::new(Self { selector: Selector::new(backend)?, sources, batch });
        REACTOR.with(|slot| slot.replace(Some(reactor.clone())));
        Ok(reactor)
    }

    pub(crate) fn uninstall() {
        drop(REACTOR.with(|slot| slot.take()));
    }

    #[inline]
    pub(crate) fn current() -> Option<Rc<Self>> {
        REACTOR.with(|reactor| reactor.borrow().clone())
    }

    pub(crate) fn is_watching(&self) -> bool {
        !self.sources.borrow().is_empty()
    }

    pub(crate) fn is_awaited(&self) -> bool {
        self.sources.borrow().iter().any(|(_, source)| source.is_awaited())
    }

    /// Adds events that are not the kernel's to the batch. True if it has any.
    #[cfg(feature = "sim")]
    pub(crate) fn add_events(&self, events: Vec<(Rc<Source>, Ready)>) -> bool {
        self.batch.borrow_mut().extend(events);
        !self.batch.borrow().is_empty()
    }

    /// Waits for a batch of events. True if there are any.
    pub(crate) fn wait(&self, wait: Wait) -> bool {
        let (sources, mut batch) = (self.sources.borrow(), self.batch.borrow_mut());
        let mut late = Vec::new();
        self.selector.wait(wait, |key, ready| match sources.get(key) {
            Some(source) if source.is_late() => late.push((source.clone(), ready)),
            Some(source) => batch.push_back((source.clone(), ready)),
            None => {}
        });
        batch.extend(late);
        !batch.is_empty()
    }

    /// False when none of the batch is left.
    pub(crate) fn dispatch_one(&self) -> bool {
        let next = self.batch.borrow_mut().pop_front();
        next.map(|(source, ready)| source.dispatch(ready)).is_some()
    }

    /// Has all who wait to write try once more, when there will be no other wait.
    pub(crate) fn dispatch_writable(&self) {
        let sources: Vec<_> = self.sources.borrow().iter().map(|(_, it)| it.clone()).collect();
        sources.iter().for_each(|source| source.dispatch(Ready::WRITABLE));
    }
}

/// Whether this thread's loop may use what only Linux has.
pub(crate) fn uses_linux_calls() -> bool {
    Reactor::current().is_some_and(|reactor| reactor.selector.uses_linux_calls())
}
