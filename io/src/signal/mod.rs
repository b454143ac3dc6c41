//! Unix signals.
//!
//! Any number of listeners, on any number of loops, each get every signal. When the last listener of
//! a signal has closed, its default action applies again, unless another library handles it too.

mod ctrl_c;
mod handler;
mod kind;
mod mask;
mod subscription;

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use phaseloop_executor::raw::{
    Cause, Cost, Drain, Handle, Kind, Link, Site, Waiters, expect_loop, handle_methods, spend,
};

pub use ctrl_c::ctrl_c;
pub(crate) use handler::{DefaultActionGuard, Hooks, is_sigpipe_ignored};
pub use kind::SignalKind;
pub(crate) use mask::{unblock_all_in_child, with_signals_blocked};
pub(crate) use subscription::Subscription;

/// The same names, where tokio has them.
pub mod unix {
    pub use super::{Signal, SignalKind, signal};
}

/// Starts listening for a signal. One that cannot be caught, such as SIGKILL, is an error.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn signal(kind: SignalKind) -> io::Result<Signal> {
    expect_loop();
    Ok(Signal::open(Location::caller(), kind, Subscription::new(kind)?, None))
}

/// Forgets the loop that has ended.
pub(crate) fn clear() {
    ctrl_c::clear();
    subscription::clear();
}

/// A listener for one signal, and a `Stream` of its deliveries. It is active while it is open.
pub struct Signal {
    pub(crate) handle: Handle<Listening>,
}

/// The handler stays installed until this is dropped, in the closing phase. So a listener that
/// replaces another at once leaves no gap for the default action.
pub(crate) struct Listening {
    link: Link,
    kind: SignalKind,
    subscription: Subscription,
    call: Cell<Option<ctrl_c::Call>>,
}

impl Signal {
    fn open(
        site: Site,
        kind: SignalKind,
        subscription: Subscription,
        call: Option<ctrl_c::Call>,
    ) -> Self {
        let listening = |link| Listening { link, kind, subscription, call: Cell::new(call) };
        let handle = Handle::open("Signal", site, listening);
        handle.link().set_active(true);
        Self { handle }
    }

    /// Waits for the next delivery, which arrives in the poll phase. Deliveries are counted, not
    /// merged, though the kernel merges those that it has not delivered yet. It gives `None` only if
    /// teardown has closed the handle.
    ///
    /// # Cancelling
    ///
    /// Loses no delivery.
    ///
    /// # Panics
    ///
    /// On another thread, or after the loop has gone.
    pub async fn recv(&mut self) -> Option<()> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    /// [`recv`](Self::recv), for a future written by hand.
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>> {
        let listening = self.handle.local();
        if !listening.link.is_open() {
            return spend(cx, Cost::Check).map(|()| None);
        }
        listening.subscription.poll_next(cx).map(Some)
    }
}

handle_methods! {
    /// Stops listening, and drops deliveries that have not been received.
    impl Signal => handle
}

impl futures_core::Stream for Signal {
    type Item = ();

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<()>> {
        self.get_mut().poll_recv(cx)
    }
}

impl Kind for Listening {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.subscription.end();
        self.subscription.waiters().wake_all();
        self.call.take();
        Drain::DONE
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        each("a delivery to", self.subscription.waiters());
    }

    fn details(&self) -> String {
        self.kind.to_string()
    }
}
