//! What a tokio user writes in place of the calls that only phaseloop has.

use std::convert::Infallible;
use std::io;
use std::os::fd::AsRawFd;

use tokio::io::AsyncWriteExt;
use tokio::net::UdpSocket;

use super::rt;
use super::static_files::server;
use crate::workloads::Writes;
use crate::{ensure, fixtures, listen};

/// Answers each datagram with `count` of `size` bytes. By hand, the socket has `UDP_SEGMENT` set.
pub async fn replies(count: usize, size: usize, writes: Writes) -> io::Result<Infallible> {
    let (socket, reply) = (listen::udp()?, fixtures::pattern(count * size));
    let piece = if writes == Writes::HandBatched {
        segment(&socket, size).map(|()| reply.len())?
    } else {
        size
    };
    let socket = UdpSocket::from_std(socket)?;
    loop {
        let (_, sender) = socket.recv_from(&mut [0; 16]).await?;
        for bytes in reply.chunks(piece) {
            socket.send_to(bytes, sender).await?;
        }
    }
}

fn segment(socket: &impl AsRawFd, size: usize) -> io::Result<()> {
    let size = size as libc::c_int;
    // SAFETY: this reads one int.
    let code = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_UDP,
            libc::UDP_SEGMENT,
            (&raw const size).cast(),
            4,
        )
    };
    ensure(code == 0, "this kernel has no UDP_SEGMENT")
}

/// Keeps the runtime from ever sleeping, which is how one busy-polls on tokio.
pub async fn beside_a_yielding_task<F: Future>(workload: F) -> F::Output {
    rt::detach(async {
        loop {
            rt::yield_now().await;
        }
    });
    workload.await
}

/// The fewest trips to the pool that tokio can make: one.
pub async fn by_reading_it_whole(size: usize) -> io::Result<Infallible> {
    server(size, async |path, stream| stream.write_all(&rt::fs::read(path).await?).await).await
}
