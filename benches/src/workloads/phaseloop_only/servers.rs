//! Servers that use what only phaseloop has.

use std::convert::Infallible;
use std::io;

use phaseloop::fs::File;
use phaseloop::net::{Datagram, RecvBatch, UdpSocket};

use crate::runtimes::phaseloop::{echo, lines, static_files};
use crate::{fixtures, listen};

pub async fn queued_lines() -> io::Result<Infallible> {
    echo::serve(|stream| {
        stream.set_queueing(true);
        lines::echo_lines(stream, |_| false)
    })
    .await
}

pub async fn send_file(size: usize) -> io::Result<Infallible> {
    static_files::server(size, async |path, stream| {
        stream.send_file(&File::open(path).await?, ..).await.map(drop)
    })
    .await
}

/// Answers each datagram with `count` of `size` bytes.
pub async fn datagram_batches(count: usize, size: usize) -> io::Result<Infallible> {
    let (socket, reply) = (UdpSocket::from_std(listen::udp()?)?, fixtures::pattern(count * size));
    let mut batch = Vec::new();
    loop {
        let peer = Some(socket.recv_from(&mut [0; 16]).await?.1);
        batch.extend(reply.chunks(size).map(|bytes| Datagram { bytes, peer }));
        while !batch.is_empty() {
            batch.drain(..socket.send_batch(&batch).await?);
        }
    }
}

pub async fn udp_echo_in_batches() -> io::Result<Infallible> {
    let (socket, mut received) = (UdpSocket::from_std(listen::udp()?)?, RecvBatch::new(32));
    loop {
        socket.recv_batch(&mut received).await?;
        let mut batch: Vec<_> =
            received.iter().map(|(bytes, peer)| Datagram { bytes, peer: Some(peer) }).collect();
        while !batch.is_empty() {
            batch.drain(..socket.send_batch(&batch).await?);
        }
    }
}
