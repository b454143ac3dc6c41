//! Having another thread run a future that borrows from this one.
//!
//! # Invariants
//!
//! The future is reached only through a [`Lent`], and [`run`] neither returns nor unwinds, nor touches
//! the future, until that has been dropped.
#![allow(unsafe_code)]

use std::pin::{Pin, pin};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use crate::sync::contain;

type Borrowed<'a> = Pin<&'a mut (dyn Future<Output = ()> + Send + 'a)>;

/// A future of [`run`]'s caller. Dropping this hands it back.
pub(crate) struct Lent {
    /// A pointer, since the future may be gone before this struct's own drop has returned.
    future: *mut Borrowed<'static>,
    hand_back: mpsc::Sender<()>,
}

impl Drop for Lent {
    fn drop(&mut self) {
        // A message orders the last poll before what the receiver does next. A mere hang-up does not.
        self.hand_back.send(()).ok();
    }
}

// SAFETY: it stands for an exclusive borrow of a future that is `Send`.
unsafe impl Send for Lent {}

impl Future for Lent {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        // SAFETY: by the invariants, the future is there and nobody else has it.
        unsafe { &mut *self.future }.as_mut().poll(cx)
    }
}

/// Blocks until whoever `lend` gives `future` to has dropped it. If it is not ready by then, it is
/// finished here. It must not panic.
pub(crate) fn run<F: Future<Output: Send> + Send>(future: F, lend: impl FnOnce(Lent)) -> F::Output {
    let (answer, output) = mpsc::channel();
    let mut future: Borrowed<'_> = pin!(async move { drop(answer.send(future.await)) });
    let (hand_back, handed_back) = mpsc::channel();
    contain(|| lend(Lent { future: (&raw mut future).cast(), hand_back }));
    handed_back.recv().expect("its drop sends");

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        if let Ok(output) = output.try_recv() {
            return output;
        }
        if future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            thread::park();
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
