//! Readiness of any descriptor.

use std::cell::Cell;
use std::future::poll_fn;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::Location;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::{fmt, io};

use phaseloop_executor::Tick;
use phaseloop_executor::raw::{
    Cause, Drain, Handle, Kind, Link, Waiters, expect_loop, handle_methods,
};

use crate::eviction::making_room;
use crate::reactor::{EventHandler, Foreign, Interest, Ready, Source};

/// Watches a descriptor that you read and write yourself, which should be non-blocking.
///
/// There are two ways to use it. tokio's is to await [`readable`](Self::readable) or
/// [`writable`](Self::writable). `uv_poll_t`'s is to [`start`](Self::start) it and await each
/// [`tick`](Self::tick). Several can watch one descriptor. The loop only looks at it: it is never
/// copied, read, written or closed.
///
/// # Cancelling
///
/// None of its futures loses anything when it is dropped.
pub struct AsyncFd<T: AsRawFd> {
    handle: Handle<Polled>,
    inner: T,
}

struct Polled {
    link: Link,
    source: Rc<Source>,
    number: RawFd,
    started_for: Cell<Interest>,
    last_tick: Cell<Ready>,
}

impl<T: AsRawFd> AsyncFd<T> {
    /// Takes `inner`. This fails for what cannot be polled, such as a regular file.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn new(inner: T) -> io::Result<Self> {
        Self::with_interest(inner, Interest::READABLE)
    }

    /// [`new`](Self::new), saying what will be waited for first. Either can be waited for later.
    #[track_caller]
    pub fn with_interest(inner: T, interest: Interest) -> io::Result<Self> {
        Ok(Self::try_with_interest(inner, interest)?)
    }

    /// [`new`](Self::new), with an error that gives `inner` back.
    #[track_caller]
    pub fn try_new(inner: T) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::try_with_interest(inner, Interest::READABLE)
    }

    /// [`with_interest`](Self::with_interest), with an error that gives `inner` back.
    #[track_caller]
    pub fn try_with_interest(
        inner: T,
        interest: Interest,
    ) -> Result<Self, AsyncFdRegisterError<T>> {
        match Self::watch(inner.as_raw_fd(), interest) {
            Ok(handle) => Ok(Self { handle, inner }),
            Err(cause) => Err(AsyncFdRegisterError { inner, cause }),
        }
    }

    /// [`try_new`](Self::try_new), by tokio's name for it. Here it is safe.
    #[track_caller]
    pub fn register(inner: T) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::try_new(inner)
    }

    /// [`try_with_interest`](Self::try_with_interest), likewise.
    #[track_caller]
    pub fn register_with_interest(
        inner: T,
        interest: Interest,
    ) -> Result<Self, AsyncFdRegisterError<T>> {
        Self::try_with_interest(inner, interest)
    }

    #[track_caller]
    fn watch(number: RawFd, interest: Interest) -> io::Result<Handle<Polled>> {
        expect_loop();
        let source = making_room(|| Foreign::source(number))?;
        // Only to learn whether it can be polled.
        source.watch(interest)?;
        source.unwatch();
        let (started_for, last_tick) = Default::default();
        let watch = |link| Polled { link, source, number, started_for, last_tick };
        let handle = Handle::open("AsyncFd", Location::caller(), watch);
        let watch = handle.local();
        watch.source.set_handler(&watch);
        Ok(handle)
    }

    /// What it holds.
    pub fn get_ref(&self) -> &T {
        &self.inner
    }

    /// What it holds.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.inner
    }

    /// Closes the handle, and gives back what it held, still open.
    pub fn into_inner(self) -> T {
        self.inner
    }

    /// Ticks in every poll phase in which the descriptor is ready for some of `interest`, which
    /// replaces any earlier one. While a tick has not been taken there are no more.
    pub fn start(&self, interest: Interest) -> io::Result<()> {
        let watch = self.handle.get()?;
        watch.source.watch(interest)?;
        watch.set_started_for(interest);
        Ok(())
    }

    /// Pauses the ticks, and forgets one that nobody has taken.
    #[track_caller]
    pub fn stop(&self) {
        let watch = self.handle.local();
        watch.set_started_for(Interest::EMPTY);
        watch.source.unwatch();
    }

    /// The next tick: true then, or false once the handle is closing.
    pub fn tick(&self) -> Tick {
        self.handle.tick()
    }

    /// What the descriptor was ready for at the last tick.
    #[track_caller]
    pub fn last_tick(&self) -> Ready {
        self.handle.local().last_tick.get()
    }

    /// Calls `operation` if the descriptor is ready for `interest`, and otherwise gives `WouldBlock`. If
    /// `operation` gives that, it no longer counts as ready.
    pub fn try_io<R>(
        &self,
        interest: Interest,
        operation: impl FnOnce(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.handle.get()?.source.try_custom_io_if_ready(interest, || operation(&self.inner))
    }

    /// [`try_io`](Self::try_io), with `&mut T`.
    pub fn try_io_mut<R>(
        &mut self,
        interest: Interest,
        operation: impl FnOnce(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        self.handle.get()?.source.try_custom_io_if_ready(interest, || operation(&mut self.inner))
    }

    /// Calls `operation` until it no longer gives `WouldBlock`, waiting for `interest` in between.
    /// Cancelling it loses nothing.
    pub async fn async_io<R>(
        &self,
        interest: Interest,
        mut operation: impl FnMut(&T) -> io::Result<R>,
    ) -> io::Result<R> {
        loop {
            if let Ok(result) = self.ready(interest).await?.try_io(|this| operation(&this.inner)) {
                return result;
            }
        }
    }

    /// [`async_io`](Self::async_io), with `&mut T`. It is as safe to cancel.
    pub async fn async_io_mut<R>(
        &mut self,
        interest: Interest,
        mut operation: impl FnMut(&mut T) -> io::Result<R>,
    ) -> io::Result<R> {
        loop {
            if let Ok(result) =
                self.ready_mut(interest).await?.try_io(|this| operation(&mut this.inner))
            {
                return result;
            }
        }
    }
}

fn poll_ready(
    handle: &Handle<Polled>,
    cx: &Context<'_>,
    interest: Interest,
) -> Poll<io::Result<Ready>> {
    handle.get()?.source.poll_ready(cx, interest)
}

/// The readiness methods and their guard, once for `&self` and once for `&mut self`.
macro_rules! readiness {
    (
        $guard:ident [$($mut:tt)?]: $ready:ident, $readable:ident, $writable:ident,
        $poll_read:ident, $poll_write:ident
    ) => {
        impl<T: AsRawFd> AsyncFd<T> {
            /// Waits until the descriptor is ready for some of `interest`. Cancelling it loses nothing.
            pub async fn $ready(&$($mut)? self, interest: Interest) -> io::Result<$guard<'_, T>> {
                let handle = &self.handle;
                let ready = poll_fn(|cx| poll_ready(handle, cx, interest)).await?;
                Ok($guard { fd: self, interest, ready, cleared: Ready::EMPTY })
            }

            /// Waits until the descriptor is readable. Cancelling it loses nothing.
            pub async fn $readable(&$($mut)? self) -> io::Result<$guard<'_, T>> {
                self.$ready(Interest::READABLE).await
            }

            /// Waits until the descriptor is writable. Cancelling it loses nothing.
            pub async fn $writable(&$($mut)? self) -> io::Result<$guard<'_, T>> {
                self.$ready(Interest::WRITABLE).await
            }

            /// Polls for the descriptor to be readable.
            pub fn $poll_read(&$($mut)? self, cx: &mut Context<'_>) -> Poll<io::Result<$guard<'_, T>>> {
                let (interest, cleared) = (Interest::READABLE, Ready::EMPTY);
                poll_ready(&self.handle, cx, interest).map_ok(|ready| $guard { fd: self, interest, ready, cleared })
            }

            /// Polls for the descriptor to be writable.
            pub fn $poll_write(&$($mut)? self, cx: &mut Context<'_>) -> Poll<io::Result<$guard<'_, T>>> {
                let (interest, cleared) = (Interest::WRITABLE, Ready::EMPTY);
                poll_ready(&self.handle, cx, interest).map_ok(|ready| $guard { fd: self, interest, ready, cleared })
            }
        }

        /// Says that an [`AsyncFd`] is ready. It counts as ready until an operation would block.
        #[must_use = "use `try_io`, `clear_ready` or `retain_ready`"]
        pub struct $guard<'a, T: AsRawFd> {
            fd: &'a $($mut)? AsyncFd<T>,
            interest: Interest,
            ready: Ready,
            cleared: Ready,
        }

        impl<T: AsRawFd> $guard<'_, T> {
            /// Calls `operation`. If it gives `WouldBlock`, this clears the readiness and fails.
            pub fn try_io<R>(
                &mut self,
                operation: impl FnOnce(&$($mut)? AsyncFd<T>) -> io::Result<R>,
            ) -> Result<io::Result<R>, TryIoError> {
                let interest = Interest::new(self.ready.is_readable(), self.ready.is_writable());
                let result = match self.fd.handle.get() {
                    Ok(watch) => watch.source.try_custom_io(interest, || operation(self.fd)),
                    Err(_) => operation(self.fd),
                };
                if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                    self.clear_ready();
                    return Err(TryIoError(()));
                }
                Ok(result)
            }

            /// Has the next wait ask the kernel again. It is always safe: nothing can be missed.
            pub fn clear_ready(&mut self) {
                self.clear_ready_matching(Ready::ALL);
            }

            /// [`clear_ready`](Self::clear_ready), for one direction only.
            pub fn clear_ready_matching(&mut self, ready: Ready) {
                if let Ok(watch) = self.fd.handle.get() {
                    watch.source.clear_ready(ready & self.ready);
                }
                (self.ready, self.cleared) = (self.ready - ready, self.cleared | ready);
            }

            /// Leaves the descriptor counting as ready, which dropping the guard does too.
            pub fn retain_ready(&mut self) {}

            /// What the descriptor is ready for.
            pub fn ready(&self) -> Ready {
                let in_detail = |it: Rc<Polled>| it.source.in_detail(self.ready, self.interest);
                self.fd.handle.get().map_or(self.ready, in_detail) - self.cleared
            }

            /// The handle.
            pub fn get_ref(&self) -> &AsyncFd<T> {
                self.fd
            }

            /// What the handle holds.
            pub fn get_inner(&self) -> &T {
                &self.fd.inner
            }
        }

        impl<T: AsRawFd> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($guard)).field(&self.ready).finish()
            }
        }
    };
}

readiness! {
    AsyncFdReadyGuard []: ready, readable, writable,
    poll_read_ready, poll_write_ready
}

readiness! {
    AsyncFdReadyMutGuard [mut]: ready_mut, readable_mut, writable_mut,
    poll_read_ready_mut, poll_write_ready_mut
}

impl<T: AsRawFd> AsyncFdReadyMutGuard<'_, T> {
    /// The handle.
    pub fn get_mut(&mut self) -> &mut AsyncFd<T> {
        self.fd
    }

    /// What the handle holds.
    pub fn get_inner_mut(&mut self) -> &mut T {
        &mut self.fd.inner
    }
}

/// Why an [`AsyncFd`] could not be made, and what it would have held.
pub struct AsyncFdRegisterError<T> {
    inner: T,
    cause: io::Error,
}

impl<T> AsyncFdRegisterError<T> {
    /// Both of those.
    pub fn into_parts(self) -> (T, io::Error) {
        (self.inner, self.cause)
    }
}

impl<T> fmt::Debug for AsyncFdRegisterError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl<T> fmt::Display for AsyncFdRegisterError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl<T> std::error::Error for AsyncFdRegisterError<T> {}

impl<T> From<AsyncFdRegisterError<T>> for io::Error {
    fn from(error: AsyncFdRegisterError<T>) -> Self {
        error.cause
    }
}

/// The operation given to `try_io` would have blocked.
#[derive(Debug)]
pub struct TryIoError(());

handle_methods! {
    /// Stops watching, and drops what it holds.
    impl [T: AsRawFd] AsyncFd<T> => handle
}

impl<T: AsRawFd> AsRawFd for AsyncFd<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.inner.as_raw_fd()
    }
}

impl<T: AsRawFd + AsFd> AsFd for AsyncFd<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inner.as_fd()
    }
}

impl Polled {
    fn set_started_for(&self, interest: Interest) {
        self.started_for.set(interest);
        self.link.set_active(!interest.is_empty());
        self.link.forget_tick();
    }
}

impl EventHandler for Polled {
    fn on_ready(self: Rc<Self>, ready: Ready) -> Interest {
        // With nobody taking ticks, more of them would only spin the loop.
        if self.link.pause_if_unclaimed() {
            return Interest::EMPTY;
        }
        let ready = ready & self.started_for.get().answers();
        if !ready.is_empty() {
            self.last_tick.set(ready);
            self.link.tick();
        }
        Interest::new(ready.is_readable(), ready.is_writable())
    }
}

impl Kind for Polled {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.started_for.set(Interest::EMPTY);
        Drain::Now(self.source.close())
    }

    fn resume_ticks(&self) -> io::Result<()> {
        self.source.watch(self.started_for.get())
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        self.source.waiters(each);
    }

    fn details(&self) -> String {
        format!("descriptor {}", self.number)
    }
}
