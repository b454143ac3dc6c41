//! Byte streams other than the TCP echo: bulk, relays, Unix sockets, pipes and stdio.

use std::convert::Infallible;
use std::io;
use std::rc::Rc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::portable::echo::{buffer_for, echo, serve};
use super::rt;
use crate::sample::Sample;
use crate::{ensure, fixtures, listen, slice};

/// Answers each byte with `total` bytes, in writes of `write_size`.
pub async fn bulk(write_size: usize, total: usize) -> io::Result<Infallible> {
    async fn answer(mut stream: rt::TcpStream, reply: Rc<[u8]>, size: usize) -> io::Result<()> {
        while stream.read(&mut [0; 16]).await? > 0 {
            for chunk in reply.chunks(size) {
                stream.write_all(chunk).await?;
            }
        }
        Ok(())
    }
    let reply: Rc<[u8]> = fixtures::pattern(total).into();
    serve(|stream| answer(stream, reply.clone(), write_size)).await
}

pub async fn copy() -> io::Result<Infallible> {
    serve_pairs(|mut from, mut to| async move { rt::io::copy(&mut from, &mut to).await }).await
}

pub async fn proxy() -> io::Result<Infallible> {
    serve_pairs(|mut a, mut b| async move { rt::io::copy_bidirectional(&mut a, &mut b).await })
        .await
}

/// Joins connections two by two. The client holds both far ends, so no third process needs a core.
async fn serve_pairs<F>(relay: impl Fn(rt::TcpStream, rt::TcpStream) -> F) -> io::Result<Infallible>
where
    F: Future + 'static,
{
    let listener = rt::TcpListener::from_std(listen::tcp()?)?;
    loop {
        rt::detach(relay(listener.accept().await?.0, listener.accept().await?.0));
    }
}

pub async fn unix_echo(message_size: usize) -> io::Result<Infallible> {
    let listener = rt::net::UnixListener::from_std(listen::unix()?)?;
    loop {
        let (stream, _) = listener.accept().await?;
        rt::detach(echo(stream, buffer_for(message_size), rt::receive, rt::send));
    }
}

/// Copies stdin to stdout, which are both pipes.
pub async fn stdio_echo(message_size: usize) -> io::Result<Infallible> {
    println!("ready");
    let stdio = tokio::io::join(rt::io::stdin(), rt::io::stdout());
    let send_now = async |stdio: &mut tokio::io::Join<_, _>, buffer, length| {
        let buffer = rt::send(stdio, buffer, length).await?;
        stdio.flush().await.map(|()| buffer)
    };
    echo(stdio, buffer_for(message_size), rt::receive, send_now).await?;
    std::future::pending().await
}

/// One task writes messages into a pipe, and another reads them.
pub async fn pipe(message_size: usize) -> io::Result<Sample> {
    const BATCH: usize = 64;
    let (mut reader, mut writer) = rt::pipe()?;
    let message = fixtures::pattern(message_size);
    let (expected, mut received) = (message.clone(), vec![0; message_size]);
    rt::detach(async move { while writer.write_all(&message).await.is_ok() {} });
    slice::repeat(BATCH, async || {
        for _ in 0..BATCH {
            reader.read_exact(&mut received).await?;
            ensure(received == expected, "wrong bytes")?;
        }
        Ok(())
    })
    .await
}
