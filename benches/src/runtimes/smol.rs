//! smol, on a `LocalExecutor`.

#[path = "../workloads/portable/mod.rs"]
mod portable;

use std::io;

pub use portable::*;

thread_local! {
    static EXECUTOR: smol::LocalExecutor<'static> = const { smol::LocalExecutor::new() };
}

mod rt {
    use std::io;
    use std::time::Duration;

    use smol::io::{AsyncReadExt, AsyncWriteExt};
    use smol::{Async, Task, Timer};

    pub type TcpStream = Async<std::net::TcpStream>;

    /// Only the constructor's name, which the other runtimes agree on.
    pub enum TcpListener {}

    impl TcpListener {
        pub fn from_std(
            listener: std::net::TcpListener,
        ) -> io::Result<Async<std::net::TcpListener>> {
            Async::new(listener)
        }
    }

    pub fn spawn<F: Future + 'static>(future: F) -> Task<F::Output> {
        super::EXECUTOR.with(|executor| executor.spawn(future))
    }

    pub async fn join<T>(task: Task<T>) -> T {
        task.await
    }

    pub fn detach(future: impl Future + 'static) {
        spawn(future).detach();
    }

    pub fn sleep(duration: Duration) -> Timer {
        Timer::after(duration)
    }

    pub async fn receive(
        stream: &mut TcpStream,
        mut buffer: Vec<u8>,
    ) -> io::Result<(usize, Vec<u8>)> {
        Ok((stream.read(&mut buffer).await?, buffer))
    }

    pub async fn send(
        stream: &mut TcpStream,
        buffer: Vec<u8>,
        length: usize,
    ) -> io::Result<Vec<u8>> {
        stream.write_all(&buffer[..length]).await.map(|()| buffer)
    }
}

pub fn run<T: 'static>(workload: impl Future<Output = io::Result<T>> + 'static) -> io::Result<T> {
    EXECUTOR.with(|executor| smol::block_on(executor.run(rt::spawn(history::before(workload)))))
}
