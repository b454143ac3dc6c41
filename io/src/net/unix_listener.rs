//! A listening Unix socket.

use std::io;
use std::os::unix::net::{self, SocketAddr};
use std::panic::Location;
use std::path::Path;
use std::task::{Context, Poll};

use phaseloop_executor::raw::expect_loop;
use socket2::{Domain, Type};

use super::UnixStream;
use super::accept::BACKLOG;
use super::address::{from_path, path_of, to_unix};
use super::endpoint::EndpointHandle;
use super::listener::listener;
use super::socket_file::SocketFile;
use crate::socket::{self, Socket};
use crate::stream::Protocol;

/// A listening Unix socket, and a `Stream` of its connections. It is active while it is open.
pub struct UnixListener {
    pub(super) endpoint: EndpointHandle,
}

impl UnixListener {
    /// Listens at `path`, which must not exist. On Linux, a path that starts with a zero byte is an
    /// abstract name.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        expect_loop();
        let address = from_path(path.as_ref())?;
        let socket = Socket::new(socket::open(Domain::UNIX, Type::STREAM)?);
        socket.bind(&address)?;
        let listening = socket.listen(BACKLOG);
        let Self { endpoint } = Self::open(socket);
        endpoint.handle.local().file.set(address.as_pathname().map(SocketFile::at).transpose()?);
        listening.map(|()| Self { endpoint })
    }

    /// [`bind`](Self::bind), to an address.
    #[track_caller]
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        Self::bind(path_of(address))
    }

    /// Takes over a listener, and makes it non-blocking. Its socket file stays its creator's.
    #[track_caller]
    pub fn from_std(listener: net::UnixListener) -> io::Result<Self> {
        Ok(Self::open(Socket::adopt(listener)?))
    }

    #[track_caller]
    pub(super) fn open(socket: Socket) -> Self {
        Self { endpoint: EndpointHandle::listener("UnixListener", Location::caller(), socket) }
    }
}

listener! {
    /// Closes the socket, and removes the file that [`bind`](Self::bind) created unless a duplicate
    /// still listens there.
    UnixListener, net::UnixListener, UnixStream, Protocol::Unix, to_unix => SocketAddr
}
