//! Servers' sockets, set up alike for every runtime. Each tells the parent its address.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

use crate::fixtures;

pub const ANY_LOOPBACK_PORT: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 0);

/// The default of 128 overflows when a client opens 1,000 connections, and a retry takes a second.
const BACKLOG: i32 = 4096;

pub fn tcp() -> io::Result<TcpListener> {
    let listener = TcpListener::bind(ANY_LOOPBACK_PORT)?;
    rustix::net::listen(&listener, BACKLOG)?;
    // Accepted sockets inherit the option, which saves every runtime a call for each.
    rustix::net::sockopt::set_tcp_nodelay(&listener, true)?;
    listener.set_nonblocking(true)?;
    println!("{}", listener.local_addr()?);
    Ok(listener)
}

pub fn udp() -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(ANY_LOOPBACK_PORT)?;
    socket.set_nonblocking(true)?;
    println!("{}", socket.local_addr()?);
    Ok(socket)
}

pub fn unix() -> io::Result<UnixListener> {
    let path = fixtures::fresh_path()?;
    let listener = UnixListener::bind(&path)?;
    listener.set_nonblocking(true)?;
    println!("{}", path.display());
    Ok(listener)
}
