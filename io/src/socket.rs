//! Every call that a stream, a listener or a datagram socket makes on its socket. None of them
//! blocks: waiting is the [`Source`]'s job.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::{Shutdown, SocketAddr};
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use rustix::net::{RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use socket2::{Domain, SockAddr, SockRef, Type};
use tokio::io::ReadBuf;

use crate::eviction::making_room;
use crate::reactor::{Source, uses_linux_calls};
#[cfg(feature = "sim")]
use crate::sim;
use crate::sys::{self, MOST_SLICES};

/// How many descriptors one message can carry, on Linux.
pub(crate) const MOST_RIGHTS: usize = 253;
/// Whether the kernel can hold what is sent until it is pushed.
pub(crate) const CAN_HOLD: bool = cfg!(target_os = "linux");

#[derive(Clone)]
pub(crate) struct Socket {
    pub(crate) source: Rc<Source>,
    /// What takes the calls in place of the kernel.
    #[cfg(feature = "sim")]
    simulated: Option<Rc<sim::Socket>>,
}

/// Returns what this call gives on the simulated socket, if there is one.
macro_rules! simulated {
    ($socket:ident . $($call:tt)+) => {
        #[cfg(feature = "sim")]
        if let Some(simulated) = &$socket.simulated {
            return simulated.$($call)+;
        }
    };
}

/// A new, non-blocking socket that belongs to no loop yet.
pub(crate) fn open(domain: Domain, kind: Type) -> io::Result<socket2::Socket> {
    #[cfg(target_os = "linux")]
    let kind = kind.nonblocking();
    let socket = making_room(|| socket2::Socket::new(domain, kind, None))?;
    #[cfg(not(target_os = "linux"))]
    socket.set_nonblocking(true)?;
    Ok(socket)
}

impl Socket {
    /// `socket` must be non-blocking.
    pub(crate) fn new(socket: impl Into<OwnedFd>) -> Self {
        Self {
            source: Source::new(socket.into()),
            #[cfg(feature = "sim")]
            simulated: None,
        }
    }

    /// [`new`](Self::new), for an IP socket that has not been used. In a simulation it only holds the
    /// options, and `address` is what it was bound to there.
    pub(crate) fn ip(socket: socket2::Socket, address: Option<SocketAddr>) -> io::Result<Self> {
        #[cfg(feature = "sim")]
        if sim::is_running() {
            if socket.local_addr()?.as_socket().is_some_and(|real| real.port() != 0) {
                return Err(sim::escape("this socket was bound outside it"));
            }
            return sim::Socket::open(socket, address).map(Self::simulated);
        }
        match address {
            None => Ok(Self::new(socket)),
            Some(_) => Err(io::Error::other("this socket was bound in a simulation")),
        }
    }

    #[cfg(feature = "sim")]
    fn simulated((source, socket): sim::Opened) -> Self {
        Self { source, simulated: Some(socket) }
    }

    /// Takes over a socket that may be blocking.
    pub(crate) fn adopt(socket: impl Into<OwnedFd>) -> io::Result<Self> {
        let socket = Self::new(socket);
        #[cfg(feature = "sim")]
        if sim::is_running() && !socket.local_addr()?.is_unix() {
            return Err(sim::escape("a socket from std is a real one"));
        }
        socket.with_options(|it| it.set_nonblocking(true)).map(|()| socket)
    }

    #[inline]
    fn call<T>(&self, call: impl FnOnce(&socket2::Socket) -> io::Result<T>) -> io::Result<T> {
        self.source.with_fd(|fd| call(&SockRef::from(&fd)))
    }

    /// Gets or sets an option.
    pub(crate) fn with_options<T>(
        &self,
        use_them: impl FnOnce(&socket2::Socket) -> io::Result<T>,
    ) -> io::Result<T> {
        simulated!(self.with_options(use_them));
        self.call(use_them)
    }

    // ---- Making connections ----

    pub(crate) fn bind(&self, address: &SockAddr) -> io::Result<()> {
        simulated!(self.bind(address));
        self.call(|socket| socket.bind(address))
    }

    pub(crate) fn listen(&self, backlog: u32) -> io::Result<()> {
        simulated!(self.listen(backlog));
        self.call(|socket| socket.listen(backlog.try_into().unwrap_or(i32::MAX)))
    }

    pub(crate) fn accept(&self) -> io::Result<(Self, SockAddr)> {
        simulated!(self.accept().map(|(socket, peer)| (Self::simulated(socket), peer)));
        #[cfg(target_os = "linux")]
        return self
            .call(|socket| socket.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC))
            .map(|(socket, peer)| (Self::new(socket), peer));
        #[cfg(not(target_os = "linux"))]
        self.call(socket2::Socket::accept)
            .and_then(|(socket, peer)| Ok((Self::adopt(socket)?, peer)))
    }

    pub(crate) fn connect(&self, peer: &SockAddr) -> io::Result<()> {
        simulated!(self.connect(peer));
        self.call(|socket| socket.connect(peer))
    }

    pub(crate) fn local_addr(&self) -> io::Result<SockAddr> {
        simulated!(self.local_addr());
        self.call(socket2::Socket::local_addr)
    }

    pub(crate) fn peer_addr(&self) -> io::Result<SockAddr> {
        simulated!(self.peer_addr());
        self.call(socket2::Socket::peer_addr)
    }

    pub(crate) fn take_error(&self) -> io::Result<Option<io::Error>> {
        simulated!(self.take_error());
        self.call(socket2::Socket::take_error)
    }

    // ---- Moving bytes ----

    #[inline]
    pub(crate) fn recv(&self, buf: &mut ReadBuf<'_>, peek: bool) -> io::Result<usize> {
        simulated!(self.recv(buf, peek));
        let flags = if peek { RecvFlags::PEEK } else { RecvFlags::empty() };
        self.source.with_fd(|fd| sys::recv(fd, buf, flags))
    }

    pub(crate) fn recv_from(
        &self,
        buf: &mut ReadBuf<'_>,
        peek: bool,
    ) -> io::Result<(usize, SockAddr)> {
        simulated!(self.recv_from(buf, peek));
        self.source.with_fd(|fd| sys::recv_from(fd, buf, peek))
    }

    /// With `hold`, the kernel has the bytes but waits for more, or for a [`push`](Self::push).
    #[inline]
    pub(crate) fn send(&self, slices: &[IoSlice<'_>], hold: bool) -> io::Result<usize> {
        simulated!(self.send(slices, hold));
        let (flags, slices) = (send_flags(hold), &slices[..slices.len().min(MOST_SLICES)]);
        self.source.with_fd(|fd| match slices {
            [bytes] => Ok(rustix::net::send(fd, bytes, flags)?),
            _ => Ok(rustix::net::sendmsg(fd, slices, &mut SendAncillaryBuffer::default(), flags)?),
        })
    }

    pub(crate) fn send_to(&self, bytes: &[u8], peer: &SockAddr) -> io::Result<usize> {
        simulated!(self.send_to(bytes, peer));
        self.call(|it| it.send_to_with_flags(bytes, peer, send_flags(false).bits().cast_signed()))
    }

    /// Also gives the descriptors that came with the bytes, and whether any more were lost.
    #[inline]
    pub(crate) fn recv_with_rights(
        &self,
        buf: &mut ReadBuf<'_>,
    ) -> io::Result<(usize, Vec<OwnedFd>, bool)> {
        // With room to spare for credentials, which a user's own option can add.
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_RIGHTS + 128))];
        self.source.with_fd(|fd| sys::recv_with_rights(fd, buf, &mut room))
    }

    /// How many bytes the peer's first sends make that fit whole into `buf`. An error if none does.
    pub(crate) fn peek_whole_sends(&self, buf: &mut ReadBuf<'_>) -> io::Result<usize> {
        self.source.with_fd(|fd| sys::peek_whole_sends(fd, buf))
    }

    /// Peeks, and says whether descriptors come with those bytes or with later ones.
    pub(crate) fn peek_for_rights(&self, buf: &mut ReadBuf<'_>) -> io::Result<(usize, bool)> {
        let (count, _, has_rights) =
            self.source.with_fd(|fd| sys::recv_with_rights(fd, buf, &mut []))?;
        Ok((count, has_rights))
    }

    pub(crate) fn send_with_rights(
        &self,
        bytes: &[u8],
        rights: &[BorrowedFd<'_>],
    ) -> io::Result<usize> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_RIGHTS))];
        let mut control = SendAncillaryBuffer::new(&mut room);
        assert!(rights.is_empty() || control.push(SendAncillaryMessage::ScmRights(rights)));
        self.source.with_fd(|fd| {
            Ok(rustix::net::sendmsg(fd, &[IoSlice::new(bytes)], &mut control, send_flags(false))?)
        })
    }

    /// Whether sendfile(2), sendmmsg(2) and recvmmsg(2) can be used.
    pub(crate) fn has_linux_calls(&self) -> bool {
        #[cfg(feature = "sim")]
        if self.simulated.is_some() {
            return false;
        }
        uses_linux_calls()
    }

    pub(crate) fn send_file(&self, file: BorrowedFd<'_>, range: Range<u64>) -> io::Result<usize> {
        let (mut offset, count) = (range.start, (range.end - range.start) as usize);
        #[cfg(target_os = "linux")]
        return self
            .source
            .with_fd(|fd| Ok(rustix::fs::sendfile(fd, file, Some(&mut offset), count)?));
        #[cfg(not(target_os = "linux"))]
        unreachable!("{:?} needs Linux's calls", (file, &mut offset, count))
    }

    /// Sends what the kernel holds, which is a side effect of setting `TCP_NODELAY`.
    pub(crate) fn push(&self) -> io::Result<()> {
        simulated!(self.push());
        self.with_options(|socket| socket.set_tcp_nodelay(true))
    }

    /// What the peer has yet to acknowledge. On Linux a FIN counts as one byte.
    pub(crate) fn bytes_in_send_queue(&self) -> io::Result<usize> {
        simulated!(self.bytes_in_send_queue());
        self.source.with_fd(sys::bytes_in_send_queue)
    }

    /// Whether the peer's host has stopped answering, and is not just slow to read.
    pub(crate) fn is_peer_silent(&self) -> bool {
        simulated!(self.is_peer_silent());
        self.source.with_fd(sys::is_peer_silent).unwrap_or(false)
    }

    // ---- Ending ----

    pub(crate) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        simulated!(self.shutdown(how));
        self.call(|socket| socket.shutdown(how))
    }

    pub(crate) fn release(&self) -> io::Result<OwnedFd> {
        #[cfg(feature = "sim")]
        if self.simulated.is_some() {
            return Err(sim::escape("std has only real sockets"));
        }
        self.source.release()
    }

    pub(crate) fn close(&self) -> io::Result<()> {
        #[cfg(feature = "sim")]
        self.simulated.iter().for_each(|simulated| simulated.close());
        self.source.close()
    }

    /// Closes it so that a TCP peer's next read or write fails.
    pub(crate) fn reset(&self) -> io::Result<()> {
        // This fails only if the connection is over already.
        drop(self.with_options(|socket| socket.set_linger(Some(Duration::ZERO))));
        self.close()
    }

    /// Its addresses, for listings.
    pub(crate) fn describe(&self) -> String {
        let show = |address: SockAddr| match (address.as_socket(), address.as_pathname()) {
            (Some(address), _) => address.to_string(),
            (_, Some(path)) => path.display().to_string(),
            _ => "unnamed".to_owned(),
        };
        let ends = [self.local_addr(), self.peer_addr()].into_iter().flatten();
        ends.map(show).collect::<Vec<_>>().join(" to ")
    }
}

#[inline]
fn send_flags(hold: bool) -> SendFlags {
    #[cfg(target_os = "linux")]
    return SendFlags::NOSIGNAL | if hold { SendFlags::MORE } else { SendFlags::empty() };
    // There, `socket2` sets `SO_NOSIGPIPE` instead.
    #[cfg(not(target_os = "linux"))]
    {
        debug_assert!(!hold);
        SendFlags::empty()
    }
}
