//! A Unix stream socket.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::SocketAddr;
use std::panic::Location;
use std::path::Path;

use phaseloop_executor::raw::Site;
use socket2::{Domain, Type};

use super::connect::connect;
use super::socket::{new_socket, unix_address};
use super::stream_methods::socket_stream;
use crate::reactor::making_room;
use crate::stream::{StreamEnd, Transport};

/// A Unix stream socket. It is read, written and cancelled as a [`TcpStream`](super::TcpStream) is.
pub struct UnixStream {
    end: StreamEnd,
}

impl UnixStream {
    /// Connects to the listener at `path`, waiting if its backlog is full.
    ///
    /// # Cancelling
    ///
    /// Dropping the future gives up, and closes the socket.
    #[track_caller]
    pub fn connect(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        let (site, peer) = (Location::caller(), unix_address(path.as_ref()));
        async move {
            let connecting = connect(new_socket(Domain::UNIX, Type::STREAM)?, peer?, site);
            Ok(Self::open(site, connecting.await?))
        }
    }

    /// Two streams that are connected to each other.
    #[track_caller]
    pub fn pair() -> io::Result<(Self, Self)> {
        let (left, right) = making_room(std::os::unix::net::UnixStream::pair)?;
        Ok((Self::from_std(left)?, Self::from_std(right)?))
    }

    /// Takes over a connection, and makes it non-blocking.
    #[track_caller]
    pub fn from_std(stream: std::os::unix::net::UnixStream) -> io::Result<Self> {
        let end =
            StreamEnd::adopt("UnixStream", Location::caller(), stream.into(), Transport::Unix);
        end.map(|end| Self { end })
    }

    pub(super) fn open(site: Site, fd: OwnedFd) -> Self {
        Self { end: StreamEnd::open("UnixStream", site, Ok(fd), Transport::Unix) }
    }

    /// Who was at the other end when the connection was made.
    #[cfg(target_os = "linux")]
    pub fn peer_cred(&self) -> io::Result<UCred> {
        self.end.with_fd(|fd| Ok(UCred(rustix::net::sockopt::socket_peercred(fd)?)))
    }
}

socket_stream!(UnixStream, std::os::unix::net::UnixStream, SocketAddr);

/// The credentials of a process.
#[cfg(target_os = "linux")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct UCred(rustix::net::UCred);

#[cfg(target_os = "linux")]
impl UCred {
    /// Its user.
    pub fn uid(&self) -> u32 {
        self.0.uid.as_raw()
    }

    /// Its group.
    pub fn gid(&self) -> u32 {
        self.0.gid.as_raw()
    }

    /// Its process id.
    pub fn pid(&self) -> Option<i32> {
        Some(self.0.pid.as_raw_nonzero().get())
    }
}
