//! compio, on io_uring.

#[path = "../workloads/portable/mod.rs"]
mod portable;

use std::io;

pub use portable::*;

mod rt {
    use std::io;

    use compio::buf::{BufResult, IntoInner, IoBuf};
    use compio::io::{AsyncRead, AsyncWriteExt};
    pub use compio::net::{TcpListener, TcpStream};
    pub use compio::runtime::spawn;
    pub use compio::time::sleep;

    pub use crate::runtimes::common::join;

    pub fn detach(future: impl Future + 'static) {
        spawn(future).detach();
    }

    pub async fn receive(stream: &mut TcpStream, buffer: Vec<u8>) -> io::Result<(usize, Vec<u8>)> {
        let BufResult(length, buffer) = stream.read(buffer).await;
        Ok((length?, buffer))
    }

    pub async fn send(
        stream: &mut TcpStream,
        buffer: Vec<u8>,
        length: usize,
    ) -> io::Result<Vec<u8>> {
        let BufResult(outcome, slice) = stream.write_all(buffer.slice(..length)).await;
        outcome.map(|()| slice.into_inner())
    }
}

pub fn run<T: 'static>(workload: impl Future<Output = io::Result<T>> + 'static) -> io::Result<T> {
    compio::runtime::Runtime::new()?
        .block_on(async { rt::join(rt::spawn(history::before(workload))).await })
}
