//! Accepting connections, even when descriptors run short.

use std::cell::Cell;
use std::io;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use phaseloop_executor::raw::{Waiters, spawn_internal};
use phaseloop_timers::real_sleep;
use socket2::{SockAddr, SockRef};

use super::socket::SocketState;
use crate::reactor::{Direction, Interest, is_descriptor_shortage, made_room_after};

/// Nothing says when a descriptor has become free, so we try again this often.
const RETRY_AFTER: Duration = Duration::from_millis(20);

/// The kernel's own limit applies, which is 4096 on today's Linux.
pub(super) const BACKLOG: i32 = i32::MAX;

#[derive(Default)]
pub(super) struct Accepting {
    /// Whether a TCP connection may arrive without the listener's `TCP_NODELAY`.
    pub(super) sets_nodelay: Cell<bool>,
    paused: Cell<bool>,
    until_retry: Waiters,
}

impl SocketState {
    pub(super) fn poll_accept(
        self: &Rc<Self>,
        cx: &Context<'_>,
    ) -> Poll<io::Result<(socket2::Socket, SockAddr)>> {
        while !self.accepting.paused.get() {
            // An accept that finds nothing makes and unmakes a whole socket, so asking first is
            // cheaper. It also means that a shortage is met only when a connection is waiting.
            ready!(self.source.poll_ready(cx, Interest::READABLE))?;
            match ready!(self.source.poll_io(cx, Direction::Read, accept)) {
                Ok((socket, peer)) => {
                    if self.accepting.sets_nodelay.get() {
                        // This fails only if the peer has left, which the first read will say.
                        drop(socket.set_tcp_nodelay(true));
                    }
                    return Poll::Ready(Ok((socket, peer)));
                }
                Err(error) if concerns_one_connection(&error) || made_room_after(&error) => {}
                Err(error) if is_shortage(&error) => self.pause_accepting(),
                Err(error) => return Poll::Ready(Err(error)),
            }
        }
        self.accepting.until_retry.park(cx.waker());
        Poll::Pending
    }

    fn pause_accepting(self: &Rc<Self>) {
        self.accepting.paused.set(true);
        let listener = Rc::downgrade(self);
        spawn_internal(async move {
            real_sleep(RETRY_AFTER).await;
            if let Some(listener) = listener.upgrade() {
                listener.accepting.paused.set(false);
                listener.accepting.until_retry.wake_all();
            }
        });
    }
}

fn accept(listener: BorrowedFd<'_>) -> io::Result<(socket2::Socket, SockAddr)> {
    let socket = SockRef::from(&listener);
    #[cfg(target_os = "linux")]
    return socket.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
    #[cfg(not(target_os = "linux"))]
    socket.accept().and_then(|accepted| accepted.0.set_nonblocking(true).map(|()| accepted))
}

/// The errors that accept(2) passes on from a connection which failed while it was waiting.
fn concerns_one_connection(error: &io::Error) -> bool {
    use libc::{ECONNABORTED, ECONNRESET, EHOSTDOWN, EHOSTUNREACH, ENETDOWN, ENETUNREACH, EPROTO};
    matches!(
        error.raw_os_error(),
        Some(
            ECONNABORTED | ECONNRESET | EHOSTDOWN | EHOSTUNREACH | ENETDOWN | ENETUNREACH | EPROTO
        )
    )
}

fn is_shortage(error: &io::Error) -> bool {
    is_descriptor_shortage(error)
        || matches!(error.raw_os_error(), Some(libc::ENOBUFS | libc::ENOMEM))
}
