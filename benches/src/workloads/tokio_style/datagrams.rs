//! Datagram echo servers.

use std::convert::Infallible;
use std::io;

use super::portable::echo::buffer_for;
use super::rt::net::{UdpSocket, UnixDatagram};
use crate::listen;

pub async fn udp_echo(message_size: usize) -> io::Result<Infallible> {
    let socket = UdpSocket::from_std(listen::udp()?)?;
    let mut buffer = buffer_for(message_size);
    loop {
        let (length, sender) = socket.recv_from(&mut buffer).await?;
        socket.send_to(&buffer[..length], sender).await?;
    }
}

pub async fn unix_echo(message_size: usize) -> io::Result<Infallible> {
    let socket = UnixDatagram::from_std(listen::unix_datagram()?)?;
    let mut buffer = buffer_for(message_size);
    loop {
        let (length, sender) = socket.recv_from(&mut buffer).await?;
        let path = sender.as_pathname().ok_or(io::ErrorKind::AddrNotAvailable)?;
        socket.send_to(&buffer[..length], path).await?;
    }
}
