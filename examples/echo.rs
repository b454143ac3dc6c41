//! An echo server that awaits the close of every connection.
//!
//! `cargo run --release --example echo -- 127.0.0.1:7000`

use std::io;
use std::process::ExitCode;

use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::prelude::*;

#[phaseloop::main]
async fn main() -> ExitCode {
    let address = std::env::args_os().nth(1).unwrap_or_else(|| "127.0.0.1:7000".into());
    let address = address.to_string_lossy();
    let Err(error) = serve(&address).await;
    eprintln!("echo: cannot listen on {address:?}: {error}");
    ExitCode::FAILURE
}

async fn serve(address: &str) -> io::Result<std::convert::Infallible> {
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept().await?;
        // The only errors are a client's leaving, which concern nobody else.
        phaseloop::spawn(echo(stream));
    }
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    let (mut reader, mut writer) = stream.split();
    // The stream's own buffer is the only one, and an idle connection does not hold it.
    loop {
        let input = reader.fill_buf().await?;
        if input.is_empty() {
            return writer.close().await;
        }
        let echoed = writer.write(input).await?;
        reader.consume(echoed);
    }
}
