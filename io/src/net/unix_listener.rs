//! A listening Unix socket.

use std::future::poll_fn;
use std::io;
use std::os::unix::net::SocketAddr;
use std::panic::Location;
use std::path::Path;
use std::task::{Context, Poll, ready};

use phaseloop_executor::driver::expect_loop;
use phaseloop_executor::raw::Site;
use socket2::{Domain, Type};

use super::UnixStream;
use super::accept::BACKLOG;
use super::listener::listener;
use super::socket::{Socket, forward, new_socket, unix_address};
use super::socket_file::SocketFile;

/// A listening Unix socket, and a `Stream` of its connections. It is active while it is open.
pub struct UnixListener {
    socket: Socket,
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
        let (address, bound) =
            (unix_address(path.as_ref())?, new_socket(Domain::UNIX, Type::STREAM)?);
        bound.bind(&address)?;
        let listening = bound.listen(BACKLOG);
        let socket = Socket::listener("UnixListener", Location::caller(), bound);
        socket.handle.local().file.set(address.as_pathname().map(SocketFile::at).transpose()?);
        listening.map(|()| Self { socket })
    }

    /// Takes over a listener, and makes it non-blocking. Its socket file stays its creator's.
    #[track_caller]
    pub fn from_std(listener: std::os::unix::net::UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self { socket: Socket::listener("UnixListener", Location::caller(), listener) })
    }

    fn poll_accept_from(
        &self,
        cx: &Context<'_>,
        site: Site,
    ) -> Poll<io::Result<(UnixStream, SocketAddr)>> {
        let (socket, _) = ready!(self.socket.handle.get()?.poll_accept(cx))?;
        let stream = UnixStream::open(site, socket.into());
        // A peer that has left already counts as unnamed, and its input can still be read.
        let peer = stream.peer_addr().or_else(|_| SocketAddr::from_pathname(""))?;
        Poll::Ready(Ok((stream, peer)))
    }
}

listener! {
    /// Removes the socket file that [`bind`](Self::bind) created, and closes the socket.
    UnixListener, std::os::unix::net::UnixListener, UnixStream, SocketAddr
}
