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

pub async fn echo_lines<S>(mut stream: S, should_flush: impl Fn(&S) -> bool) -> io::Result<()>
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

pub async fn unix_server() -> io::Result<Infallible> {
    let listener = rt::net::UnixListener::from_std(listen::unix()?)?;
    loop {
        rt::detach(echo_lines(rt::buffer_reads(listener.accept().await?.0), |_| false));
    }
}

fn is_dry(reader: &BufReader<impl tokio::io::AsyncRead>) -> bool {
    reader.buffer().is_empty()
}
