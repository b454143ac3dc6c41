//! An async destructor for any value.
//!
//! # Invariants
//!
//! A [`Returning`] leaves the thread that it is on only if its `OnClose` came to that thread from the
//! loop's. An `OnClose<T>` holds a `T`, so that cannot have happened unless `T` is `Send`.

use std::cell::Cell;
use std::io::{self, IoSlice};
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use phaseloop_executor::raw::{Cause, Drain, Handle, Kind, handle_methods};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};

use crate::traits::bridge;

/// Gives `value` an async destructor.
///
/// `body` runs once, as a task of its own: on `close()`, or when the handle is dropped by a return, a
/// cancellation, a panic or teardown. The close waits for it, and for the closes that it starts.
/// Values that one poll drops run their bodies one after another, in that order.
///
/// The value must be dropped while the loop exists. One that outlives its loop is dropped plainly,
/// and the error hook is told.
///
/// # Panics
///
/// If this thread has no loop.
#[track_caller]
pub fn on_close<T: 'static>(
    value: T,
    body: impl AsyncFnOnce(T) -> io::Result<()> + 'static,
) -> OnClose<T> {
    let start: Body<T> = Box::new(|value| Box::pin(async move { body(value).await }));
    let destructor = |_| Destructor { body: Cell::new(Some(start)), value: Cell::new(None) };
    OnClose { handle: Handle::open("OnClose", Location::caller(), destructor), value: Some(value) }
}

/// A value with an async destructor, from [`on_close`]. It derefs to the value, and reads and writes
/// if the value does.
pub struct OnClose<T: 'static> {
    /// Here and not in the loop, so that a borrow of it survives the loop. Taken only on the way out.
    value: Option<T>,
    handle: Handle<Destructor<T>>,
}

type Body<T> = Box<dyn FnOnce(T) -> Pin<Box<dyn Future<Output = io::Result<()>>>>>;

struct Destructor<T> {
    body: Cell<Option<Body<T>>>,
    value: Cell<Option<T>>,
}

/// A value on its way back to its loop.
struct Returning<T>(Option<T>);

#[allow(unsafe_code)]
// SAFETY: by the invariants. `hand_over` is the only place that makes one.
unsafe impl<T> Send for Returning<T> {}

impl<T> OnClose<T> {
    /// Takes the value back. The body does not run.
    pub fn into_inner(mut self) -> T {
        self.handle.on_loop(|destructor| drop(destructor.body.take()));
        self.value.take().expect("the value is there until the end")
    }

    fn hand_over(&mut self) {
        if self.value.is_some() {
            let value = Returning(self.value.take());
            self.handle.on_loop(move |destructor| {
                let value = value;
                destructor.value.set(value.0);
            });
        }
    }
}

handle_methods! {
    /// Runs the body, and waits for it and for the closes that it starts. The result is the body's.
    impl [T] OnClose<T> => handle, close: |mut this| {
        this.hand_over();
        this.handle.close()
    }
}

impl<T> Drop for OnClose<T> {
    fn drop(&mut self) {
        self.hand_over();
    }
}

impl<T: 'static> Kind for Destructor<T> {
    fn close(self: Rc<Self>, cause: Cause) -> Drain {
        match (self.body.take(), self.value.take()) {
            (Some(body), Some(value)) if cause == Cause::Dropped => Drain::InOrder(body(value)),
            (Some(body), Some(value)) => Drain::Later(body(value)),
            (Some(_), None) => Drain::Now(Err(io::Error::other(
                "its value outlived the loop, so its body could not run",
            ))),
            (None, _) => Drain::DONE,
        }
    }

    fn details(&self) -> String {
        std::any::type_name::<T>().to_owned()
    }
}

impl<T> Deref for OnClose<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("the value is there until the end")
    }
}

impl<T> DerefMut for OnClose<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.value.as_mut().expect("the value is there until the end")
    }
}

impl<T: Unpin> OnClose<T> {
    fn pinned(self: Pin<&mut Self>) -> Pin<&mut T> {
        Pin::new(&mut **self.get_mut())
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for OnClose<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.pinned().poll_read(cx, buf)
    }
}

impl<T: AsyncBufRead + Unpin> AsyncBufRead for OnClose<T> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        self.pinned().poll_fill_buf(cx)
    }

    fn consume(self: Pin<&mut Self>, count: usize) {
        self.pinned().consume(count);
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for OnClose<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.pinned().poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.pinned().poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        (**self).is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pinned().poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.pinned().poll_shutdown(cx)
    }
}

bridge!(AsyncRead for [T: AsyncRead + Unpin] OnClose<T>);
bridge!(AsyncBufRead for [T: AsyncBufRead + Unpin] OnClose<T>);
bridge!(AsyncWrite for [T: AsyncWrite + Unpin] OnClose<T>);
