//! Waiting for one child to exit, and reaping it.

use std::cell::{OnceCell, RefCell};
use std::future::poll_fn;
use std::io;
use std::process::{self, ExitStatus};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use phaseloop_executor::Phase;
use phaseloop_executor::raw::{Cost, Link, Waiters, copy_error, spawn_internal, spend};
use phaseloop_timers::real_sleep;

use crate::reactor::{Interest, Ready, Source};
use crate::signal::{SignalKind, Subscription};
use crate::sys;

/// How often to ask, when nothing will tell us.
const ASK_EVERY: Duration = Duration::from_millis(10);

/// A child, which a task of the loop's reaps even if its handle has gone.
pub(super) struct Process {
    pub(super) pid: u32,
    link: Link,
    /// Until it has been reaped. Only until then is its pid its own.
    running: RefCell<Option<process::Child>>,
    status: OnceCell<io::Result<ExitStatus>>,
    pub(super) waiters: Waiters,
}

impl Process {
    pub(super) fn watch(child: process::Child, link: Link) -> Rc<Self> {
        link.set_active(true);
        let process = Rc::new(Self {
            pid: child.id(),
            link,
            running: RefCell::new(Some(child)),
            status: OnceCell::new(),
            waiters: Waiters::new(),
        });
        let (mut notice, reaped) = (ExitNotice::of(process.pid), process.clone());
        spawn_internal(async move {
            // Even the quickest exit arrives in the poll phase.
            Phase::Poll.next().await;
            while reaped.try_reap().is_none() {
                notice.wait().await;
            }
        });
        process
    }

    pub(super) fn try_reap(&self) -> Option<io::Result<ExitStatus>> {
        let waited =
            self.running.borrow_mut().as_mut().and_then(|child| child.try_wait().transpose());
        if let Some(status) = waited {
            self.running.take();
            self.status.get_or_init(|| status);
            self.link.set_active(false);
            self.waiters.wake_all();
        }
        self.status()
    }

    fn status(&self) -> Option<io::Result<ExitStatus>> {
        self.status.get().map(|status| status.as_ref().copied().map_err(copy_error))
    }

    pub(super) fn has_exited(&self) -> bool {
        self.status.get().is_some()
    }

    pub(super) fn poll_exit(&self, cx: &Context<'_>) -> Poll<io::Result<ExitStatus>> {
        match self.status() {
            Some(status) => spend(cx, Cost::Check).map(|()| status),
            None => {
                self.waiters.park(cx.waker());
                Poll::Pending
            }
        }
    }

    pub(super) fn signal(&self, kind: SignalKind) -> io::Result<()> {
        if self.has_exited() { Ok(()) } else { sys::kill(self.pid, kind.as_raw_value()) }
    }
}

impl Drop for Process {
    /// The loop has gone and the child runs on, so a thread waits for it.
    fn drop(&mut self) {
        if let Some(mut child) = self.running.get_mut().take()
            && matches!(child.try_wait(), Ok(None))
        {
            let thread =
                std::thread::Builder::new().name("phaseloop-reaper".into()).stack_size(64 << 10);
            drop(thread.spawn(move || child.wait()));
        }
    }
}

/// What tells us that a child may have exited.
enum ExitNotice {
    Pidfd(Rc<Source>),
    Sigchld(Subscription),
    /// There was no descriptor for the others, or the pidfd has fired early, as it does for a child
    /// that is being traced, and would now spin.
    Timer,
}

impl ExitNotice {
    fn of(pid: u32) -> Self {
        let sigchld = || Subscription::new(SignalKind::child()).map_or(Self::Timer, Self::Sigchld);
        pidfd(pid).map_or_else(sigchld, Self::Pidfd)
    }

    async fn wait(&mut self) {
        match self {
            Self::Pidfd(source) => {
                source.clear_ready(Ready::READABLE);
                drop(poll_fn(|cx| source.poll_ready(cx, Interest::READABLE)).await);
                *self = Self::Timer;
            }
            Self::Sigchld(subscription) => poll_fn(|cx| subscription.poll_next(cx)).await,
            Self::Timer => real_sleep(ASK_EVERY).await,
        }
    }
}

impl Drop for ExitNotice {
    fn drop(&mut self) {
        if let Self::Pidfd(source) = self {
            drop(source.close());
        }
    }
}

#[cfg(target_os = "linux")]
fn pidfd(pid: u32) -> Option<Rc<Source>> {
    use rustix::process::{Pid, PidfdFlags, pidfd_open};

    let pid = Pid::from_raw(pid.cast_signed()).filter(|_| crate::reactor::uses_linux_calls())?;
    let source = Source::new(pidfd_open(pid, PidfdFlags::empty()).ok()?);
    source.dispatch_late();
    Some(source)
}

#[cfg(not(target_os = "linux"))]
fn pidfd(_: u32) -> Option<Rc<Source>> {
    None
}
