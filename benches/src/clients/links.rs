//! Ways to reach a server.

use std::fs::File;
use std::io;
use std::net::{TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::time::Duration;

use super::TIME_LIMIT;
use crate::fixtures;
use crate::listen::ANY_LOOPBACK_PORT;
use crate::worker::Worker;

/// Where a request goes in, and where its reply comes out.
pub struct Link {
    pub requests: File,
    pub replies: File,
}

impl Link {
    fn new(requests: impl Into<OwnedFd>, replies: impl Into<OwnedFd>) -> Self {
        Self { requests: requests.into().into(), replies: replies.into().into() }
    }

    fn duplex(socket: impl Into<OwnedFd>) -> io::Result<Self> {
        let socket = socket.into();
        Ok(Self::new(socket.try_clone()?, socket))
    }
}

/// Opens one link to the server that announced the given address.
pub type Connect = fn(&mut Worker, &str) -> io::Result<Link>;

pub fn tcp(_: &mut Worker, address: &str) -> io::Result<Link> {
    Link::duplex(lasting_stream(address)?)
}

/// In through one connection and out through the next, for servers that join them in pairs.
pub fn tcp_pair(_: &mut Worker, address: &str) -> io::Result<Link> {
    Ok(Link::new(lasting_stream(address)?, lasting_stream(address)?))
}

pub fn udp(_: &mut Worker, address: &str) -> io::Result<Link> {
    let socket = UdpSocket::bind(ANY_LOOPBACK_PORT)?;
    socket.connect(address)?;
    Link::duplex(socket)
}

pub fn unix(_: &mut Worker, path: &str) -> io::Result<Link> {
    Link::duplex(UnixStream::connect(path)?)
}

pub fn unix_datagram(_: &mut Worker, path: &str) -> io::Result<Link> {
    let socket = UnixDatagram::bind(fixtures::fresh_path()?)?;
    socket.connect(path)?;
    Link::duplex(socket)
}

pub fn stdio(server: &mut Worker, _: &str) -> io::Result<Link> {
    let (stdin, stdout) = server.take_stdio()?;
    Ok(Link::new(stdin, stdout))
}

pub fn stream(address: &str) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(TIME_LIMIT))?;
    Ok(stream)
}

/// A stream that outlasts the measurement. It ends with a reset, so as not to fill TIME_WAIT.
pub fn lasting_stream(address: &str) -> io::Result<TcpStream> {
    let stream = stream(address)?;
    rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO))?;
    Ok(stream)
}
