//! A server, a client and a watched file, with the turn and phase of everything that happens.
//!
//! `cargo run --release --example tour`

use std::fmt::Display;
use std::io;
use std::time::Duration;

use phaseloop::fs::{self, FsPoll};
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::{Phase, prelude::*, time};

fn note(event: impl Display) {
    let phase = Phase::current().map_or("-", Phase::name);
    println!("turn {:>2}  {phase:<7}  {event}", phaseloop::turn());
}

#[phaseloop::main]
async fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    note(format_args!("server: listening on {address}"));
    let server = phaseloop::spawn(serve_one(listener));

    time::sleep(Duration::from_millis(1)).await;
    note("client: slept for 1 ms");
    talk(TcpStream::connect(address).await?).await?;
    server.await??;

    watch_a_file().await?;

    Phase::Check.next().await;
    note("done");
    Ok(())
}

async fn serve_one(listener: TcpListener) -> io::Result<()> {
    let (mut stream, peer) = listener.accept().await?;
    note(format_args!("server: accepted {peer}"));
    let mut name = String::new();
    stream.read_line(&mut name).await?;
    note(format_args!("server: read {name:?}"));

    // Two writes, one system call, and no flush.
    stream.write_all(b"hello, ").await?;
    stream.write_all(name.as_bytes()).await?;
    stream.close().await?;
    note("server: connection closed");
    listener.close().await?;
    note("server: listener closed");
    Ok(())
}

async fn talk(mut stream: TcpStream) -> io::Result<()> {
    stream.write_all(b"world\n").await?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await?;
    note(format_args!("client: read {reply:?}, then the end of the stream"));
    stream.close().await?;
    note("client: connection closed");
    Ok(())
}

async fn watch_a_file() -> io::Result<()> {
    let path = std::env::temp_dir().join(format!("phaseloop-tour-{}", std::process::id()));
    let mut file = fs::File::create_new(&path).await?;
    let mut watcher = FsPoll::start(&path, Duration::from_millis(10)).await?;
    note("watcher: has its baseline");

    file.write_all(b"a change").await?;
    file.close().await?;
    note("file: written and closed");

    let change = watcher.changed().await?;
    let before = change.previous.map_or(0, |previous| previous.len());
    note(format_args!(
        "watcher: the file changed, from {before} to {} bytes",
        change.current.len()
    ));
    watcher.close().await?;
    note("watcher: closed");
    fs::remove_file(path).await
}
