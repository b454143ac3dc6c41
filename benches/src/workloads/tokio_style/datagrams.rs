//! UDP servers.

use std::convert::Infallible;
use std::io;

use super::portable::echo::buffer_for;
use super::rt::net::UdpSocket;
use crate::listen;

pub async fn udp_echo(message_size: usize) -> io::Result<Infallible> {
    let socket = UdpSocket::from_std(listen::udp()?)?;
    let mut buffer = buffer_for(message_size);
    loop {
        let (length, sender) = socket.recv_from(&mut buffer).await?;
        socket.send_to(&buffer[..length], sender).await?;
    }
}
