//! A key-value server that speaks enough of the Redis protocol for `redis-cli` and
//! `redis-benchmark`: PING, ECHO, GET, SET, INCR, DEL, SUBSCRIBE, UNSUBSCRIBE, PUBLISH and QUIT.
//!
//! `cargo run --release --example kv_server -- 127.0.0.1:6380`
//!
//! SIGTERM or SIGINT frees the port, and each connection closes once it has no command left to
//! answer. Those still open after 10 s are destroyed, and then the exit code is 1.
//!
//! | Limit | Size | Past it |
//! |---|---|---|
//! | A line, such as an inline command | 64 KiB | An error reply and a close |
//! | A command's arguments | 1,024, and 1 MiB in all | An error reply and a close |
//! | A connection's subscriptions | 1,024, each named in 1 KiB | An error reply |
//! | Messages waiting for a subscriber | 4 MiB | The subscriber is reset |

mod kv;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use phaseloop::Server;
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::signal::{SignalKind, signal};

const GRACE: Duration = Duration::from_secs(10);

#[phaseloop::main]
async fn main() -> ExitCode {
    let address = std::env::args_os().nth(1).unwrap_or_else(|| "127.0.0.1:6380".into());
    match run(&address.to_string_lossy()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("kv_server: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(address: &str) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let listener = TcpListener::bind(address).await.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot listen on {address:?}: {error}"))
    })?;
    println!("listening on {}", listener.local_addr()?);

    let store = kv::Store::default();
    let server = Server::start(listener, async move |mut stream: TcpStream, stopping| {
        match kv::serve(&mut stream, &store, stopping).await? {
            kv::Parting::Orderly => stream.close().await,
            // A close would wait for this peer to read, which is what it has stopped doing.
            kv::Parting::FellBehind => stream.reset().await,
        }
    });

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    server.close().within(GRACE).await
}
