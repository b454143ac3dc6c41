//! The size of a terminal's window.

use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use phaseloop_executor::raw::handle_methods;

use crate::reactor::closed_error;
use crate::signal::{Signal, SignalKind, signal};

/// The size of a terminal, in characters. Both are 0 if nobody has set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowSize {
    /// The width.
    pub columns: u16,
    /// The height.
    pub rows: u16,
}

impl WindowSize {
    pub(super) fn of(terminal: BorrowedFd<'_>) -> io::Result<Self> {
        let size = rustix::termios::tcgetwinsize(terminal)?;
        Ok(Self { columns: size.ws_col, rows: size.ws_row })
    }
}

/// The changes of a window's size, and a `Stream` of them. It is a listener for SIGWINCH, and so
/// active while it is open.
pub struct Resizes {
    signal: Signal,
    terminal: OwnedFd,
    last: WindowSize,
}

impl Resizes {
    #[track_caller]
    pub(super) fn start(terminal: OwnedFd) -> io::Result<Self> {
        let signal = signal(SignalKind::window_change())?;
        Ok(Self { signal, last: WindowSize::of(terminal.as_fd())?, terminal })
    }

    /// Waits until the size is not the one last given, or at first the one that it started with.
    ///
    /// # Cancelling
    ///
    /// Loses no change.
    pub async fn changed(&mut self) -> io::Result<WindowSize> {
        poll_fn(|cx| self.poll_changed(cx)).await.unwrap_or_else(|| Err(closed_error()))
    }

    fn poll_changed(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<WindowSize>>> {
        while ready!(self.signal.poll_recv(cx)).is_some() {
            let size = WindowSize::of(self.terminal.as_fd())?;
            if std::mem::replace(&mut self.last, size) != size {
                return Poll::Ready(Some(Ok(size)));
            }
        }
        Poll::Ready(None)
    }
}

handle_methods! {
    /// Stops listening.
    impl Resizes => signal.handle
}

impl futures_core::Stream for Resizes {
    type Item = io::Result<WindowSize>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_changed(cx)
    }
}
