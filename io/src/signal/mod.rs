//! Unix signals.
//!
//! Any number of listeners, on any number of loops, each get every signal. When the last listener of
//! a signal has closed, its default action applies again.

mod handler;
mod hub;
mod kind;

use std::future::poll_fn;
use std::io;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use phaseloop_executor::driver::expect_loop;
use phaseloop_executor::raw::{
    Cause, Cost, Drain, Handle, Kind, Link, Site, handle_methods, spend,
};

pub(crate) use hub::{Hubs, Subscription};
pub use kind::SignalKind;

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
    Signal::open(Location::caller(), kind)
}

/// Waits for SIGINT, listening from the first poll until the future is ready or dropped.
///
/// # Cancelling
///
/// Dropping it stops the listening. To miss nothing in a loop, keep a [`Signal`].
#[track_caller]
pub fn ctrl_c() -> impl Future<Output = io::Result<()>> {
    let site = Location::caller();
    async move {
        Signal::open(site, SignalKind::interrupt())?.recv().await;
        Ok(())
    }
}

/// A listener for one signal, and a `Stream` of its deliveries. It is active while it is open.
pub struct Signal {
    handle: Handle<Listening>,
}

/// The handler stays installed until this is dropped, in the closing phase. So a listener that
/// replaces another at once leaves no gap for the default action.
struct Listening {
    link: Link,
    kind: SignalKind,
    subscription: Subscription,
}

impl Signal {
    #[track_caller]
    fn open(site: Site, kind: SignalKind) -> io::Result<Self> {
        expect_loop();
        let subscription = Subscription::new(kind)?;
        let handle = Handle::open("Signal", site, |link| Listening { link, kind, subscription });
        handle.link().set_active(true);
        Ok(Self { handle })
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
        Drain::DONE
    }

    fn details(&self) -> String {
        self.kind.to_string()
    }
}
