//! The parts of `rt` that several runtimes can share.
//!
//! Reads and writes pass their buffer by value, since io_uring runtimes need to own it.

use std::fmt::Debug;
use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub async fn join<T>(task: impl Future<Output = Result<T, impl Debug>>) -> T {
    task.await.expect("the task finishes")
}

pub async fn receive(
    stream: &mut (impl AsyncRead + Unpin),
    mut buffer: Vec<u8>,
) -> io::Result<(usize, Vec<u8>)> {
    Ok((stream.read(&mut buffer).await?, buffer))
}

pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    buffer: Vec<u8>,
    length: usize,
) -> io::Result<Vec<u8>> {
    stream.write_all(&buffer[..length]).await?;
    Ok(buffer)
}
