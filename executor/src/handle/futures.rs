//! The futures that wait for a close.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::close::{self, Entry};
use super::outcome::Outcome;
use super::table;
use crate::id::{Unreachable, next_serial};
use crate::phase::{self, Phase};
use crate::waiters::{PassWait, Waiter};
use crate::yielding::{Cost, spend};

/// A value with an async destructor. Every handle has `close` as an inherent method too.
pub trait Close {
    /// Starts the close, now. The future is ready only in the closing phase.
    fn close(self) -> Closing;
}

/// A close that has started. It is ready only in the closing phase, with the close's result.
///
/// `Ok` means that the kernel took every byte that the handle had accepted, not that a peer read
/// them.
///
/// # Cancelling
///
/// Dropping this stops nothing. An error that nobody sees then goes to the loop's error hook.
#[derive(Debug)]
pub struct Closing(CloseWait);

/// The end of a handle's close, whoever starts it: Node's `close` event, with `Err` for `hadError`.
///
/// Like [`Closing`], it is ready only in the closing phase, however late it is polled.
///
/// # Cancelling
///
/// Loses nothing.
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Closed(CloseWait);

impl Closing {
    pub(super) fn new(outcome: Arc<Outcome>) -> Self {
        Self(CloseWait::new(Ok(outcome)))
    }

    pub(super) fn failed(cause: Unreachable) -> Self {
        Self(CloseWait::new(Err(cause)))
    }

    /// Sets a deadline, `limit` from now, that covers the closes nested in this one too.
    ///
    /// At the deadline tasks are cancelled, sockets destroyed and children killed, and the result
    /// is `TimedOut`, with a [`DeadlineExceeded`](super::DeadlineExceeded) inside. The deadline
    /// holds even if the future is dropped.
    pub fn within(self, limit: Duration) -> Self {
        if let Ok(outcome) = self.0.outcome.clone() {
            outcome.id.key.on_loop(move |_| {
                if let Some(link) = table::find(outcome.id) {
                    link.set_deadline(limit);
                }
            });
        }
        self
    }
}

impl Closed {
    pub(super) fn new(outcome: Arc<Outcome>) -> Self {
        Self(CloseWait::new(Ok(outcome)))
    }

    pub(super) fn failed(cause: Unreachable) -> Self {
        Self(CloseWait::new(Err(cause)))
    }

    /// Whether the close has finished. This works in any phase, and on any thread.
    pub fn is_closed(&self) -> bool {
        match &self.0.outcome {
            Ok(outcome) => outcome.is_finished(),
            Err(cause) => *cause == Unreachable::LoopGone,
        }
    }
}

impl Clone for Closed {
    fn clone(&self) -> Self {
        Self(CloseWait::new(self.0.outcome.clone()))
    }
}

impl Future for Closing {
    type Output = io::Result<()>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(ready!(self.get_mut().0.poll(cx))?.take())
    }
}

impl Future for Closed {
    type Output = io::Result<()>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(ready!(self.get_mut().0.poll(cx))?.copy())
    }
}

#[derive(Debug)]
struct CloseWait {
    outcome: Result<Arc<Outcome>, Unreachable>,
    /// Its key among the handle's waiters.
    waiting_as: Option<u64>,
    /// The member of the handle that it is part of, which the close therefore does not wait for.
    part_of: Option<u64>,
    /// Its wait for a closing pass, once the close has finished.
    pass: PassWait,
}

impl CloseWait {
    fn new(outcome: Result<Arc<Outcome>, Unreachable>) -> Self {
        Self { outcome, waiting_as: None, part_of: None, pass: PassWait::default() }
    }

    fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<&Outcome, Unreachable>> {
        let outcome = self.outcome.as_ref().map_err(|cause| *cause)?;
        outcome.id.key.slot()?;
        if let Some(link) = table::find(outcome.id).filter(|_| !outcome.is_finished()) {
            let key = *self.waiting_as.get_or_insert_with(next_serial);
            link.extras().close.waiters.insert(key, Waiter::new(cx.waker()));
            self.part_of = self.part_of.or_else(|| link.stop_waiting_for_current_task());
            return Poll::Pending;
        }
        // Anyone can wake a task, so being polled proves nothing about the phase.
        if !phase::allows(Phase::Closing) {
            if self.pass.begin(Phase::Closing, cx.waker()) {
                close::enqueue(Entry::Waiter(Waiter::new(cx.waker())));
            }
            return Poll::Pending;
        }
        let has_waited = self.waiting_as.take().is_some() | self.pass.end();
        if !has_waited {
            ready!(spend(cx, Cost::Check));
        }
        Poll::Ready(Ok(outcome))
    }
}

impl Drop for CloseWait {
    fn drop(&mut self) {
        if let (Some(key), Ok(outcome)) = (self.waiting_as, self.outcome.clone()) {
            let part_of = self.part_of;
            outcome.id.key.on_loop(move |_| {
                if let Some(link) = table::find(outcome.id) {
                    link.extras().close.waiters.remove(key);
                    part_of.into_iter().for_each(|member| link.wait_again_for(member));
                }
            });
        }
    }
}
