//! TCP, UDP and Unix sockets, and servers.
//!
//! When a write returns, the kernel has the bytes, and it sends a burst of them together. So there is
//! no need for a `BufWriter`. Streams are `AsyncBufRead` too, with a buffer only while they hold input.

mod accept;
mod address;
mod backoff;
mod connect;
mod datagram;
mod endpoint;
mod halves;
mod listener;
mod server;
mod socket_file;
mod tcp_listener;
mod tcp_socket;
mod tcp_stream;
mod udp;
mod unix_datagram;
mod unix_listener;
mod unix_stream;

pub use address::{ToSocketAddrs, lookup_host};
pub use halves::{OwnedReadHalf, OwnedWriteHalf, ReuniteError};
pub use listener::Listener;
pub use server::Server;
pub use tcp_listener::TcpListener;
pub use tcp_socket::TcpSocket;
pub use tcp_stream::TcpStream;
pub use udp::UdpSocket;
pub use unix_datagram::UnixDatagram;
pub use unix_listener::UnixListener;
pub use unix_stream::UnixStream;

/// The halves of a [`TcpStream`], where tokio has them.
pub mod tcp {
    pub use super::{OwnedReadHalf, OwnedWriteHalf, ReuniteError};
}

/// What goes with Unix sockets.
pub mod unix {
    pub use std::os::unix::net::SocketAddr;

    pub use super::unix_stream::UCred;

    /// The reading half of a [`UnixStream`](super::UnixStream).
    pub type OwnedReadHalf = super::OwnedReadHalf<super::UnixStream>;
    /// The writing half of a [`UnixStream`](super::UnixStream).
    pub type OwnedWriteHalf = super::OwnedWriteHalf<super::UnixStream>;
}
