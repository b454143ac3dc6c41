//! The TCP echo server, and the accept loop that other servers share.

use std::convert::Infallible;
use std::io;

use super::rt;
use crate::fixtures::KIB;
use crate::listen;

/// Gives each TCP connection a task that runs `handler`.
pub async fn serve<F>(handler: impl Fn(rt::TcpStream) -> F) -> io::Result<Infallible>
where
    F: Future + 'static,
{
    let listener = rt::TcpListener::from_std(listen::tcp()?)?;
    loop {
        let (stream, _) = listener.accept().await?;
        rt::detach(handler(stream));
    }
}

pub async fn tcp(message_size: usize) -> io::Result<Infallible> {
    serve(|stream| echo(stream, buffer_for(message_size), rt::receive, rt::send)).await
}

/// Has room to spare where it can, since a short read tells a runtime that the socket is drained.
pub fn buffer_for(message_size: usize) -> Vec<u8> {
    vec![0; (2 * message_size).clamp(KIB, 64 * KIB)]
}

/// Sends back what arrives. The two calls are parameters as the runtimes share no stream trait.
pub async fn echo<S>(
    mut stream: S,
    mut buffer: Vec<u8>,
    receive: impl AsyncFn(&mut S, Vec<u8>) -> io::Result<(usize, Vec<u8>)>,
    send: impl AsyncFn(&mut S, Vec<u8>, usize) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    loop {
        buffer = match receive(&mut stream, buffer).await? {
            (0, _) => return Ok(()),
            (length, filled) => send(&mut stream, filled, length).await?,
        };
    }
}
