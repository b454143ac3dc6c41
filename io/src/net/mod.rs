//! TCP, UDP and Unix sockets, and servers.
//!
//! When a write returns, the kernel has the bytes, and it sends a burst of them together. So there is
//! no need for a `BufWriter`. Streams are `AsyncBufRead` too, with a buffer only while they hold input.

mod accept;
mod address;
#[cfg(feature = "axum")]
mod axum;
mod backoff;
mod batch;
mod connect;
mod datagram;
mod endpoint;
mod halves;
mod listener;
#[cfg(target_os = "linux")]
mod mmsg;
mod send_file;
mod server;
mod socket_file;
mod tcp_listener;
mod tcp_socket;
mod tcp_stream;
mod udp;
mod unix_datagram;
mod unix_listener;
mod unix_socket;
mod unix_stream;

pub use address::{ToSocketAddrs, lookup_host};
pub use batch::{Datagram, RecvBatch};
pub use halves::{OwnedReadHalf, OwnedWriteHalf, ReadHalf, ReuniteError, WriteHalf};
pub use listener::Listener;
pub use server::Server;
pub use tcp_listener::TcpListener;
pub use tcp_socket::TcpSocket;
pub use tcp_stream::TcpStream;
pub use udp::UdpSocket;
pub use unix_datagram::UnixDatagram;
pub use unix_listener::UnixListener;
pub use unix_socket::UnixSocket;
pub use unix_stream::UnixStream;

/// The halves of a [`TcpStream`], where tokio has them.
pub mod tcp {
    pub use super::{OwnedReadHalf, OwnedWriteHalf, ReadHalf, ReuniteError, WriteHalf};
}

/// What goes with Unix sockets.
pub mod unix {
    pub use std::os::unix::net::SocketAddr;

    pub use super::unix_socket::Permissions;
    pub use super::unix_stream::UCred;
    pub use crate::pipe::fifo as pipe;

    /// The reading half of a [`UnixStream`](super::UnixStream).
    pub type OwnedReadHalf = super::OwnedReadHalf<super::UnixStream>;
    /// The writing half of a [`UnixStream`](super::UnixStream).
    pub type OwnedWriteHalf = super::OwnedWriteHalf<super::UnixStream>;
    /// The reading half of a borrowed [`UnixStream`](super::UnixStream).
    pub type ReadHalf<'a> = super::ReadHalf<'a, super::UnixStream>;
    /// The writing half of a borrowed [`UnixStream`](super::UnixStream).
    pub type WriteHalf<'a> = super::WriteHalf<'a, super::UnixStream>;
    /// The halves given to `reunite` are not of one stream.
    pub type ReuniteError = super::ReuniteError<super::UnixStream>;
}
