//! A socket that is not a stream: a listener, a datagram socket, or one that is still connecting.
//! It queues nothing, so its close is immediate.

use std::cell::Cell;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::task::{Context, Poll};

use phaseloop_executor::Closing;
use phaseloop_executor::raw::{Cause, Drain, Handle, Kind, Link, Site};
use socket2::{Domain, SockAddr, Type};

use super::socket_file::SocketFile;
use crate::reactor::{Direction, Interest, Lent, Ready, Source, making_room};

/// The half that the user holds.
pub(crate) struct Socket {
    /// Ahead of the handle, so that a drop ends the loan before it starts the close.
    lent: Lent,
    pub(super) handle: Handle<SocketState>,
}

pub(crate) struct SocketState {
    pub(super) link: Link,
    pub(super) source: Rc<Source>,
    pub(super) accepting: super::accept::Accepting,
    pub(super) file: Cell<Option<SocketFile>>,
}

/// A new, non-blocking socket.
pub(super) fn new_socket(domain: Domain, kind: Type) -> io::Result<socket2::Socket> {
    #[cfg(target_os = "linux")]
    let kind = kind.nonblocking();
    let socket = making_room(|| socket2::Socket::new(domain, kind, None))?;
    #[cfg(not(target_os = "linux"))]
    socket.set_nonblocking(true)?;
    Ok(socket)
}

/// The address of a Unix socket: a path, or after a zero byte, an abstract name.
pub(super) fn unix_address(path: &Path) -> io::Result<SockAddr> {
    let refuse = |why| Err(io::Error::new(io::ErrorKind::InvalidInput, why));
    match path.as_os_str().as_bytes() {
        // Linux would make up a name for the one, and use only the start of the other.
        [] => refuse("a socket's path cannot be empty"),
        [1..=u8::MAX, rest @ ..] if rest.contains(&0) => {
            refuse("a socket's path cannot have a zero byte in it")
        }
        _ => SockAddr::unix(path),
    }
}

impl Socket {
    /// `fd` must be non-blocking.
    #[track_caller]
    pub(super) fn open(name: &'static str, site: Site, fd: impl Into<OwnedFd>) -> Self {
        let source = Source::new(fd.into());
        let state = |link| SocketState {
            link,
            source,
            accepting: Default::default(),
            file: Cell::new(None),
        };
        Self { lent: Lent::default(), handle: Handle::open(name, site, state) }
    }

    /// A listener is active for as long as it is open.
    #[track_caller]
    pub(super) fn listener(name: &'static str, site: Site, fd: impl Into<OwnedFd>) -> Self {
        let socket = Self::open(name, site, fd);
        socket.handle.link().set_active(true);
        socket
    }

    /// A datagram socket is active while a receive waits.
    #[track_caller]
    pub(super) fn datagram(name: &'static str, site: Site, fd: impl Into<OwnedFd>) -> Self {
        let socket = Self::open(name, site, fd);
        let state = socket.handle.local();
        state.source.activate_while_reading(&state.link);
        socket
    }

    pub(super) fn with_fd<T>(
        &self,
        use_it: impl FnOnce(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.handle.get()?.source.with_fd(use_it)
    }

    #[inline]
    pub(super) fn try_io<T>(
        &self,
        direction: Direction,
        operation: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.handle.get()?.source.try_io(direction, operation)
    }

    #[inline]
    pub(super) fn poll_io<T>(
        &self,
        cx: &Context<'_>,
        direction: Direction,
        operation: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> Poll<io::Result<T>> {
        self.handle.get()?.source.poll_io(cx, direction, operation)
    }

    pub(super) fn poll_ready(
        &self,
        cx: &Context<'_>,
        interest: Interest,
    ) -> Poll<io::Result<Ready>> {
        self.handle.get()?.source.poll_ready(cx, interest)
    }

    pub(super) fn try_custom_io<T>(
        &self,
        interest: Interest,
        operation: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        self.handle.get()?.source.try_custom_io(interest, operation)
    }

    #[track_caller]
    pub(super) fn lend_fd(&self) -> BorrowedFd<'_> {
        self.lent.get(|| self.handle.local().source.clone())
    }

    /// Gives up the descriptor, and the socket file with it.
    pub(super) fn into_fd(mut self) -> io::Result<OwnedFd> {
        let state = self.handle.get()?;
        self.lent.end();
        state.file.take();
        state.source.release().ok_or_else(Source::closed_error)
    }

    pub(super) fn close(mut self) -> Closing {
        self.lent.end();
        self.handle.close()
    }
}

impl Kind for SocketState {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        // The file goes first, since once the socket has, another process may take the path.
        let removed = self.file.take().map_or(Ok(()), SocketFile::remove);
        self.source.close();
        Drain::Now(removed)
    }

    fn details(&self) -> String {
        self.source.describe()
    }
}

/// Methods that are std's, or socket2's, of the same name, on the descriptor of a field.
macro_rules! forward {
    (
        $field:ident as $std:ty;
        $($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*
    ) => {$(
        $(#[$doc])*
        pub fn $name(&self, $($argument: $type),*) -> std::io::Result<$output> {
            self.$field.with_fd(|fd| $crate::sys::view(fd, |it: &$std| it.$name($($argument),*)))
        }
    )*};
}

pub(super) use forward;
