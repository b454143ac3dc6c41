//! The simulation: that it behaves as Linux does, that it replays, and what it shows of our own closes.

#[path = "../common/mod.rs"]
mod common;

mod closing;
mod determinism;
mod hosts;
mod like_linux;
mod links;
#[cfg(target_os = "linux")]
mod scripts;

use std::io;

use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::time::{Duration, sleep};
use phaseloop::{Server, sim};

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

/// Starts a host that serves port 80.
async fn serve(name: &str, handler: impl AsyncFn(TcpStream) -> io::Result<()> + Clone + 'static) {
    sim::host(name, async move || {
        let (listener, handler) = (TcpListener::bind("0.0.0.0:80").await?, handler.clone());
        let server = Server::start(listener, async move |stream, _| handler(stream).await);
        server.closed().await
    });
    sleep(Duration::from_nanos(1)).await;
}

async fn echo(stream: TcpStream) -> io::Result<()> {
    let (mut reader, mut writer) = stream.into_split();
    phaseloop::io::copy(&mut reader, &mut writer).await.map(drop)
}

/// A connection over loopback: the end that made it, and the other.
async fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (client, listener.accept().await.unwrap().0)
}
