//! Accepting connections, even when descriptors run short.

use std::cell::Cell;
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use phaseloop_executor::LoopErrorKind;
use phaseloop_executor::raw::{Reporter, Site};
use socket2::SockAddr;

use super::endpoint::Endpoint;
use crate::eviction::{is_descriptor_shortage, made_room_after, making_room};
use crate::reactor::{Direction, Interest};
use crate::socket::Socket;
use crate::stream::{Origin, Protocol, StreamHandle};

/// Nothing says when a descriptor has become free, so we try again this often.
const RETRY_AFTER: Duration = Duration::from_millis(20);

/// An error that keeps coming is not about one connection. We slow down, and then tell the hook.
const MOST_QUICK_RETRIES: u32 = 16;
const MOST_QUIET_RETRIES: u32 = 64;

/// The kernel's own limit applies, which is 4096 on today's Linux.
pub(super) const BACKLOG: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Accepting {
    /// Whether a TCP connection may arrive without the listener's `TCP_NODELAY`.
    pub(super) sets_nodelay: Cell<bool>,
    pub(super) queueing: Cell<bool>,
    /// How many tries in a row have failed.
    failures: Cell<u32>,
}

/// What an error of accept(2) calls for.
#[derive(Debug, PartialEq, Eq)]
enum Remedy {
    /// It concerned one connection, which has gone.
    TryTheNext,
    /// It may pass, but an immediate retry could meet it for ever.
    Pause,
    GiveUp,
}

impl Endpoint {
    pub(super) fn poll_accept(
        &self,
        cx: &Context<'_>,
        site: Site,
        protocol: Protocol,
    ) -> Poll<io::Result<(StreamHandle, SockAddr)>> {
        let source = &self.socket.source;
        loop {
            ready!(self.backoff.poll(cx));
            // An accept that finds nothing makes and unmakes a whole socket, so asking first is
            // cheaper. It also means that a shortage is met only when a connection is waiting.
            ready!(source.poll_ready(cx, Interest::READABLE))?;
            let accepted = ready!(source.poll_io(cx, Direction::Read, || self.accept()));
            let failures = self.accepting.failures.get();
            self.accepting
                .failures
                .set(accepted.as_ref().map_or(failures.saturating_add(1), |_| 0));
            match accepted {
                Ok((_, peer)) if has_left(&peer, protocol) => {}
                Ok((socket, peer)) => {
                    return Poll::Ready(Ok((self.open_stream(site, socket, protocol), peer)));
                }
                Err(error) if made_room_after(&error) => {}
                Err(error) => match remedy(&error) {
                    Remedy::GiveUp => return Poll::Ready(Err(error)),
                    Remedy::TryTheNext if failures < MOST_QUICK_RETRIES => {}
                    Remedy::TryTheNext if failures == MOST_QUIET_RETRIES => {
                        Reporter::new(LoopErrorKind::Handler, "listener", site).report(error);
                    }
                    Remedy::TryTheNext | Remedy::Pause => self.backoff.start(RETRY_AFTER),
                },
            }
        }
    }

    fn accept(&self) -> io::Result<(Socket, SockAddr)> {
        // macOS drops a connection for each try that lacks a descriptor, so look for one first.
        if self.accepting.failures.get() > 0 {
            making_room(|| self.socket.source.with_fd(|fd| fd.try_clone_to_owned()))?;
        }
        self.socket.accept().map_err(|error| {
            let is_a_stream = self.socket.with_options(socket2::Socket::r#type);
            if is_a_stream.is_ok_and(|kind| kind == socket2::Type::DGRAM) {
                return io::Error::new(io::ErrorKind::InvalidInput, "this is not a stream socket");
            }
            error
        })
    }

    fn open_stream(&self, site: Site, socket: Socket, protocol: Protocol) -> StreamHandle {
        if self.accepting.sets_nodelay.get() {
            // This fails only if the peer has left, which the first read will say.
            drop(socket.with_options(|socket| socket.set_tcp_nodelay(true)));
        }
        let stream = StreamHandle::open(site, socket, protocol, Origin::Accepted);
        if self.accepting.queueing.get() {
            stream.handle.local().set_queueing(true);
        }
        stream
    }
}

/// On macOS, an IPv6 client that has reset its connection arrives with no address.
fn has_left(peer: &SockAddr, protocol: Protocol) -> bool {
    protocol == Protocol::Tcp && peer.len() == 0
}

fn remedy(error: &io::Error) -> Remedy {
    match error.raw_os_error() {
        _ if is_descriptor_shortage(error) => Remedy::Pause,
        Some(libc::ENOBUFS | libc::ENOMEM) => Remedy::Pause,
        // These are all that speak of the listener itself. Linux passes on any of a connection's.
        Some(libc::EBADF | libc::EINVAL | libc::ENOTSOCK | libc::EFAULT) | None => Remedy::GiveUp,
        Some(_) => Remedy::TryTheNext,
    }
}

#[test]
fn a_tcp_client_with_no_address_is_skipped() {
    let nowhere = SockAddr::unix("").unwrap();
    let mut nobody = nowhere.clone();
    #[allow(unsafe_code)]
    // SAFETY: no byte of an address of no length is read.
    unsafe {
        nobody.set_length(0);
    }
    assert!(has_left(&nobody, Protocol::Tcp));
    assert!(!has_left(&nobody, Protocol::Unix) && !has_left(&nowhere, Protocol::Tcp));
}
