//! A Unix socket that is neither listening nor connected yet.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::panic::Location;
use std::path::Path;

use socket2::{Domain, Type};

use super::address::from_path;
use super::connect::connect;
use super::{UnixDatagram, UnixListener, UnixStream};
use crate::socket::{self, Socket};
use crate::stream::Origin;

/// A Unix socket to bind and set options on, before it listens or connects.
///
/// It is not a handle yet, so it needs no loop and can go to any thread.
#[derive(Debug)]
pub struct UnixSocket(socket2::Socket);

/// The permissions of a socket's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permissions(u32);

impl Permissions {
    /// From chmod(2)'s bits.
    pub fn from_mode(mode: u32) -> Self {
        Self(mode)
    }

    /// Those bits.
    pub fn mode(&self) -> u32 {
        self.0
    }
}

impl UnixSocket {
    /// A stream socket.
    pub fn new_stream() -> io::Result<Self> {
        socket::open(Domain::UNIX, Type::STREAM).map(Self)
    }

    /// A datagram socket.
    pub fn new_datagram() -> io::Result<Self> {
        socket::open(Domain::UNIX, Type::DGRAM).map(Self)
    }

    /// The permissions of the file that [`bind`](Self::bind) will make, less the umask. Only Linux
    /// has this.
    pub fn set_permissions(&self, permissions: Permissions) -> io::Result<()> {
        if self.0.local_addr()?.as_pathname().is_some() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the socket is bound already"));
        }
        Ok(rustix::fs::fchmod(&self.0, rustix::fs::Mode::from_raw_mode(permissions.mode() as _))?)
    }

    /// Binds it to `path`, which must not exist. The file is then the caller's to remove.
    pub fn bind(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.0.bind(&from_path(path.as_ref())?)
    }

    /// Starts listening.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn listen(self, backlog: u32) -> io::Result<UnixListener> {
        let socket = Socket::new(self.of_type(Type::STREAM)?);
        socket.listen(backlog)?;
        Ok(UnixListener::open(socket))
    }

    /// Connects it to the listener at `path`.
    ///
    /// # Cancelling
    ///
    /// Dropping the future gives up, and closes the socket.
    #[track_caller]
    pub fn connect(self, path: impl AsRef<Path>) -> impl Future<Output = io::Result<UnixStream>> {
        let site = Location::caller();
        async move {
            let socket =
                connect(|| self.of_type(Type::STREAM).map(Socket::new), from_path(path.as_ref())?)
                    .await?;
            Ok(UnixStream::open(site, socket, Origin::Connected))
        }
    }

    /// Makes a datagram socket a handle.
    #[track_caller]
    pub fn datagram(self) -> io::Result<UnixDatagram> {
        Ok(UnixDatagram::open(Location::caller(), Socket::new(self.of_type(Type::DGRAM)?)))
    }

    fn of_type(self, wanted: Type) -> io::Result<socket2::Socket> {
        let kind = if wanted == Type::STREAM { "stream" } else { "datagram" };
        let wrong = || io::Error::other(format!("this is not a {kind} socket"));
        (self.0.r#type()? == wanted).then_some(self.0).ok_or_else(wrong)
    }
}

impl AsFd for UnixSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for UnixSocket {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
