//! The reactor, as the turn sees it.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Once;
use std::task::Waker;
use std::{fmt, io};

use phaseloop_executor::driver::{Io, Wait};

use super::{REACTOR, Reactor, Selector, reactor, try_reactor};
use crate::stream::{StreamLimits, Streams};

/// Which of the kernel's facilities a loop uses. A program behaves the same on each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// The fastest that the kernel allows. A loop that has become busy batches through io_uring, if
    /// system calls are dear enough on this machine for that to pay.
    #[default]
    Auto,
    /// io_uring from the first batch on. On a Linux that refuses it, building the loop fails.
    Uring,
    /// Plain system calls only: no io_uring.
    Plain,
    /// Only what every Unix has: `polling`'s own wait, and SIGCHLD for children.
    Portable,
}

/// The owner of this thread's reactor, which must outlive the executor that it is given to.
pub struct IoDriver(Rc<Reactor>);

impl IoDriver {
    /// Gives this thread a reactor.
    pub fn install(backend: Backend, limits: StreamLimits) -> io::Result<Self> {
        static EXIT_HOOK: Once = Once::new();
        EXIT_HOOK.call_once(|| crate::sys::at_exit(flush_at_exit));
        let selector = Selector::new(backend)?;
        let reactor = Rc::new(Reactor {
            backend,
            streams: Streams::new(limits, backend, selector.as_fd())?,
            selector,
            sources: RefCell::default(),
            batch: RefCell::default(),
            #[cfg(target_os = "linux")]
            prepared: Default::default(),
            signals: Default::default(),
            #[cfg(target_os = "linux")]
            inotify: RefCell::default(),
        });
        REACTOR.with(|slot| slot.replace(Some(reactor.clone())));
        Ok(Self(reactor))
    }

    /// What the executor calls.
    pub fn io(&self) -> &'static dyn Io {
        &ThisThread
    }

    /// Ends a wait, from any thread.
    pub fn bell(&self) -> Waker {
        self.0.selector.bell()
    }
}

impl AsFd for IoDriver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.selector.as_fd()
    }
}

impl Drop for IoDriver {
    fn drop(&mut self) {
        drop(REACTOR.with(|slot| slot.take()));
    }
}

impl fmt::Debug for IoDriver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IoDriver").field(&self.0.backend).finish()
    }
}

/// `process::exit` ends the pass that would have sent the exiting thread's writes.
extern "C" fn flush_at_exit() {
    if let Some(reactor) = try_reactor()
        && let Ok(sources) = reactor.sources.try_borrow()
    {
        reactor.streams.flush_at_exit(sources.iter().filter_map(|(_, source)| source.observer()));
    }
}

struct ThisThread;

impl Io for ThisThread {
    fn is_watching(&self) -> bool {
        !reactor().sources.borrow().is_empty()
    }

    fn wait(&self, wait: Wait) -> bool {
        let reactor = reactor();
        let (sources, mut batch) = (reactor.sources.borrow(), reactor.batch.borrow_mut());
        let mut late = Vec::new();
        reactor.selector.wait(wait, |key, ready| match sources.get(key) {
            Some(source) if source.is_late() => late.push((source.clone(), ready)),
            Some(source) => batch.push_back((source.clone(), ready)),
            None => {}
        });
        batch.extend(late);
        !batch.is_empty()
    }

    fn dispatch_one(&self) -> bool {
        let reactor = reactor();
        #[cfg(target_os = "linux")]
        reactor.prepared.set(match reactor.prepared.get() {
            0 => reactor.streams.read_ahead(&reactor.batch).saturating_sub(1),
            prepared => prepared - 1,
        });
        let next = reactor.batch.borrow_mut().pop_front();
        next.map(|(source, ready)| source.dispatch(ready)).is_some()
    }

    fn flush(&self) {
        reactor().streams.flush();
    }
}
