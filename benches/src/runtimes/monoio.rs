//! monoio, on io_uring where the kernel allows it.

#[path = "../workloads/portable/mod.rs"]
mod portable;

use std::io;

use monoio::{FusionDriver, RuntimeBuilder};
pub use portable::*;

mod rt {
    use std::io;

    use monoio::buf::IoBuf;
    use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
    pub use monoio::net::{TcpListener, TcpStream};
    pub use monoio::spawn;
    use monoio::task::JoinHandle;
    pub use monoio::time::sleep;

    pub async fn join<T>(task: JoinHandle<T>) -> T {
        task.await
    }

    pub fn detach(future: impl Future + 'static) {
        spawn(future);
    }

    pub async fn receive(stream: &mut TcpStream, buffer: Vec<u8>) -> io::Result<(usize, Vec<u8>)> {
        let (length, buffer) = stream.read(buffer).await;
        Ok((length?, buffer))
    }

    pub async fn send(
        stream: &mut TcpStream,
        buffer: Vec<u8>,
        length: usize,
    ) -> io::Result<Vec<u8>> {
        let (outcome, slice) = stream.write_all(buffer.slice(..length)).await;
        outcome.map(|_| slice.into_inner())
    }
}

pub fn run<T: 'static>(workload: impl Future<Output = io::Result<T>> + 'static) -> io::Result<T> {
    let mut runtime = RuntimeBuilder::<FusionDriver>::new().enable_timer().build()?;
    runtime.block_on(async { rt::spawn(history::before(workload)).await })
}
