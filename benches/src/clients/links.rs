//! Ways to reach a server.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use tokio_rustls::rustls::ClientConnection;

use super::TIME_LIMIT;
use crate::ensure;
use crate::listen::ANY_LOOPBACK_PORT;
use crate::worker::Worker;

/// Where a request goes in, and where its reply comes out.
pub struct Link {
    pub requests: File,
    pub replies: File,
    tls: Option<ClientConnection>,
}

impl Link {
    fn new(requests: impl Into<OwnedFd>, replies: impl Into<OwnedFd>) -> Self {
        Self { requests: requests.into().into(), replies: replies.into().into(), tls: None }
    }

    fn duplex(socket: impl Into<OwnedFd>) -> io::Result<Self> {
        let socket = socket.into();
        Ok(Self::new(socket.try_clone()?, socket))
    }

    /// Over TLS, the request must fit in the socket's buffer.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.requests.write(bytes) };
        tls.writer().write_all(bytes)?;
        tls.write_tls(&mut self.requests)?;
        ensure(!tls.wants_write(), "the request did not fit").map(|()| bytes.len())
    }

    /// Over TLS, this gives 0 if only part of a record has arrived.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let not_the_end = |length| ensure(length > 0, "the server hung up").map(|()| length);
        let Some(tls) = &mut self.tls else { return not_the_end(self.replies.read(buffer)?) };
        not_the_end(tls.read_tls(&mut self.replies)?)?;
        let length = tls.process_new_packets().map_err(io::Error::other)?.plaintext_bytes_to_read();
        tls.reader().read_exact(&mut buffer[..length]).map(|()| length)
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

pub fn tls(_: &mut Worker, address: &str) -> io::Result<Link> {
    let (mut stream, mut tls) = (lasting_stream(address)?, crate::tls::client()?);
    while tls.is_handshaking() || tls.wants_write() {
        tls.complete_io(&mut stream)?;
    }
    Ok(Link { tls: Some(tls), ..Link::duplex(stream)? })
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
