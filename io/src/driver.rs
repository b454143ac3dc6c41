//! This crate as the turn sees it, and the owner of what its handles share.

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::OnceLock;
use std::task::Waker;
use std::{fmt, io};

use phaseloop_executor::driver::{Io, Wait};
use phaseloop_executor::raw::flush_now;

use crate::reactor::{Backend, Reactor};
#[cfg(feature = "sim")]
use crate::sim;
use crate::stream::{self, StreamLimits};
use crate::{buffer, eviction, fs, signal, sys};

/// The owner of this thread's reactor, which must outlive the executor that it is given to.
pub struct IoDriver(Rc<Reactor>);

/// A forked child has copies of what its parent will send.
static PROCESS: OnceLock<u32> = OnceLock::new();

impl IoDriver {
    /// Gives this thread a reactor.
    pub fn install(backend: Backend, limits: StreamLimits) -> io::Result<Self> {
        PROCESS.get_or_init(|| {
            sys::at_exit(finish_at_exit);
            std::process::id()
        });
        stream::set_limits(limits);
        Reactor::install(backend).map(Self).inspect(|_| buffer::set_pooling(true))
    }

    /// What the executor calls.
    pub fn io(&self) -> &'static dyn Io {
        &ThisThread
    }

    /// Ends a wait, from any thread.
    pub fn waker(&self) -> Waker {
        self.0.selector.waker()
    }
}

impl AsFd for IoDriver {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.selector.as_fd()
    }
}

impl Drop for IoDriver {
    fn drop(&mut self) {
        #[cfg(feature = "sim")]
        sim::clear();
        signal::clear();
        fs::clear();
        Reactor::uninstall();
        eviction::clear();
        stream::reset_queued_bytes();
        buffer::set_pooling(false);
    }
}

impl fmt::Debug for IoDriver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IoDriver").finish_non_exhaustive()
    }
}

/// `process::exit` ends the pass that would have sent what the exiting thread holds, and the threads
/// that would have written to files.
extern "C" fn finish_at_exit() {
    if PROCESS.get() == Some(&std::process::id()) {
        flush_now();
        if let Some(reactor) = Reactor::current().filter(|_| stream::queued_bytes().1 > 0) {
            reactor.dispatch_writable();
        }
        fs::finish_at_exit();
    }
}

struct ThisThread;

#[inline]
fn reactor() -> Rc<Reactor> {
    Reactor::current().expect("a loop has a reactor")
}

impl Io for ThisThread {
    fn is_watching(&self) -> bool {
        #[cfg(feature = "sim")]
        if sim::is_running() {
            return true;
        }
        reactor().is_watching()
    }

    fn is_awaited(&self) -> bool {
        reactor().is_awaited()
    }

    fn wait(&self, wait: Wait) -> bool {
        #[cfg(feature = "sim")]
        if sim::is_running() {
            let has_events = reactor().add_events(sim::poll());
            let wait = if has_events { Wait::No } else { wait };
            return (wait != Wait::No || reactor().is_watching()) && reactor().wait(wait)
                || has_events;
        }
        reactor().wait(wait)
    }

    fn set_alarm(&self, wait: Wait) -> bool {
        reactor().selector.set_alarm(wait)
    }

    fn dispatch_one(&self) -> bool {
        reactor().dispatch_one()
    }

    fn queued_bytes(&self) -> (u64, usize) {
        stream::queued_bytes()
    }

    fn before_blocking_job(&self) -> Option<Box<dyn FnOnce() + Send>> {
        fs::Barrier::now().map(|barrier| Box::new(move || barrier.wait()) as _)
    }
}
