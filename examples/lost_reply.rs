//! The same few lines on tokio and on phaseloop, and what each really delivered.
//!
//! `cargo run --release --example lost_reply`
//!
//! tokio does what it documents: its drop is a plain close(2), and it has no async destructor. Each
//! loss can be avoided there by hand. Here there is nothing to remember.

use std::future::pending;
use std::io::{self, Read, Write};
use std::time::Duration;
use std::{net, thread};

use tokio::io::{AsyncWrite, AsyncWriteExt, BufWriter};
use tokio::sync::oneshot;

const REPLY: usize = 1 << 20;
const LINE: &[u8] = b"one of a hundred lines\n";
const LINES: usize = 100;
const GOODBYE: &[u8] = b"goodbye\n";

async fn large_reply(mut stream: impl AsyncWrite + Unpin) -> io::Result<()> {
    stream.write_all(&vec![b'x'; REPLY]).await
}

async fn many_lines(mut stream: impl AsyncWrite + Unpin) -> io::Result<()> {
    for _ in 0..LINES {
        stream.write_all(LINE).await?;
    }
    Ok(())
}

async fn goodbye(mut stream: impl AsyncWrite + Unpin) -> io::Result<()> {
    stream.write_all(GOODBYE).await
}

/// Says that it has started, and never ends.
async fn work(started: oneshot::Sender<()>) {
    started.send(()).expect("the spawner waits");
    pending().await
}

fn main() -> io::Result<()> {
    println!("A 1 MiB reply, to a client that sent one byte more than was read");
    compare(REPLY, b"?", large_reply, large_reply)?;

    println!("Small writes merged into few system calls, and no flush");
    // phaseloop's streams do their own merging. tokio's BufWriter would lose its bytes here too.
    compare(LINES * LINE.len(), b"", |stream| many_lines(BufWriter::new(stream)), many_lines)?;

    println!("A goodbye at the end of a task that is cancelled");
    compare(
        GOODBYE.len(),
        b"",
        async |stream| {
            let (started, has_started) = oneshot::channel();
            let task = tokio::spawn(async {
                work(started).await;
                goodbye(stream).await
            });
            has_started.await.map(|()| task.abort()).map_err(io::Error::other)
        },
        async |stream| {
            let (started, has_started) = oneshot::channel();
            let task = phaseloop::spawn(async {
                let stream = phaseloop::on_close(stream, goodbye);
                work(started).await;
                stream.close().await
            });
            has_started.await.map(|()| task.abort()).map_err(io::Error::other)
        },
    )
}

/// Serves one client on each runtime, as all that a `main` does.
fn compare(
    expected: usize,
    request: &[u8],
    on_tokio: impl AsyncFnOnce(tokio::net::TcpStream) -> io::Result<()>,
    on_phaseloop: impl AsyncFnOnce(phaseloop::net::TcpStream) -> io::Result<()>,
) -> io::Result<()> {
    observe("tokio", expected, request, |socket| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        runtime.block_on(async { on_tokio(tokio::net::TcpStream::from_std(socket)?).await })
    })?;
    observe("phaseloop", expected, request, |socket| {
        phaseloop::block_on(async {
            on_phaseloop(phaseloop::net::TcpStream::from_std(socket)?).await
        })
    })
}

/// Connects a slow client to `serve`, and prints what it got.
fn observe(
    runtime: &str,
    expected: usize,
    request: &[u8],
    serve: impl FnOnce(net::TcpStream) -> io::Result<()>,
) -> io::Result<()> {
    let listener = net::TcpListener::bind("127.0.0.1:0")?;
    let mut client = net::TcpStream::connect(listener.local_addr()?)?;
    client.write_all(request)?;
    let (socket, _) = listener.accept()?;
    socket.set_nonblocking(true)?;

    let reader = thread::spawn(move || read_slowly(client));
    serve(socket)?;
    let (received, end) = reader.join().expect("the reader does not panic");
    println!("  {runtime:<10} {received:>7} of {expected} bytes, then {end}");
    Ok(())
}

fn read_slowly(mut client: net::TcpStream) -> (usize, String) {
    let (mut received, mut buffer) = (0, [0; 32 << 10]);
    loop {
        thread::sleep(Duration::from_millis(5));
        match client.read(&mut buffer) {
            Ok(0) => return (received, "EOF".to_owned()),
            Ok(count) => received += count,
            Err(error) => return (received, error.kind().to_string()),
        }
    }
}
