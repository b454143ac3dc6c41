//! Servers that make a small write for each line that they read.

use std::convert::Infallible;
use std::io;

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};

use super::portable::echo::serve;
use super::rt;
use crate::listen;
use crate::workloads::Writes;

/// Echoes each line.
pub async fn server(writes: Writes) -> io::Result<Infallible> {
    match writes {
        Writes::Plain => serve(|stream| echo_lines(rt::buffer_reads(stream), |_| false)).await,
        Writes::HandBatched => {
            serve(|stream| echo_lines(BufReader::new(BufWriter::new(stream)), is_dry)).await
        }
    }
}

async fn echo_lines<S>(mut stream: S, should_flush: impl Fn(&S) -> bool) -> io::Result<()>
where
    S: AsyncBufRead + AsyncWrite + Unpin,
{
    let mut line = Vec::new();
    while stream.read_until(b'\n', &mut line).await? > 0 {
        stream.write_all(&line).await?;
        if should_flush(&stream) {
            stream.flush().await?;
        }
        line.clear();
    }
    Ok(())
}

/// Accepts `subscribers` connections and then a publisher, whose lines go to all of them.
pub async fn broker(writes: Writes, subscribers: usize) -> io::Result<Infallible> {
    let listener = rt::TcpListener::from_std(listen::tcp()?)?;
    let mut audience = Vec::new();
    for _ in 0..subscribers {
        audience.push(listener.accept().await?.0);
    }
    let (publisher, _) = listener.accept().await?;
    // The publisher's reset at the end of the slice is no failure, and the client sees any other.
    let _ = match writes {
        Writes::Plain => fan_out(rt::buffer_reads(publisher), audience, |_| false).await,
        Writes::HandBatched => {
            let audience = audience.into_iter().map(BufWriter::new).collect();
            fan_out(BufReader::new(publisher), audience, is_dry).await
        }
    };
    std::future::pending().await
}

async fn fan_out<P: AsyncBufRead + Unpin>(
    mut publisher: P,
    mut audience: Vec<impl AsyncWrite + Unpin>,
    should_flush: impl Fn(&P) -> bool,
) -> io::Result<()> {
    let mut line = Vec::new();
    while publisher.read_until(b'\n', &mut line).await? > 0 {
        for subscriber in &mut audience {
            subscriber.write_all(&line).await?;
            if should_flush(&publisher) {
                subscriber.flush().await?;
            }
        }
        line.clear();
    }
    Ok(())
}

fn is_dry(reader: &BufReader<impl tokio::io::AsyncRead>) -> bool {
    reader.buffer().is_empty()
}
