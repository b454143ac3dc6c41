//! Runs phaseloop inside another event loop, which sleeps until either of them has work.
//!
//! The host here is a bare `poll(2)` that stands for a GUI toolkit. For each of its clicks it spawns
//! a task, which uses a socket, a timer and the thread pool.

use std::io::{self, PipeReader, Read, Write};
use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::{Loop, RunMode, Server, prelude::*, time};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(crate) fn main() -> io::Result<()> {
    let event_loop = Loop::new()?;
    let listener = event_loop.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let address = listener.local_addr()?;
    let server = Server::start(listener, async |mut stream, _| {
        let button = stream.read_u8().await?;
        stream.write_u8(button.to_ascii_uppercase()).await
    });

    let mut clicks = Some(start_clicking()?);
    let mut handlers = Vec::new();
    let mut wakeups = 0;
    while clicks.is_some() || !handlers.iter().all(phaseloop::JoinHandle::is_finished) {
        let has_input = wait(&event_loop, clicks.as_ref())?;
        wakeups += 1;
        if let Some(input) = clicks.as_mut().filter(|_| has_input) {
            let mut button = [0];
            match input.read(&mut button)? {
                0 => clicks = None,
                _ => handlers.push(phaseloop::spawn(on_click(button[0], address))),
            }
        }
        event_loop.run(RunMode::NoWait);
    }
    println!("the host woke {wakeups} times");

    event_loop.block_on(async {
        for handler in handlers {
            handler.await??;
        }
        server.close().await
    })
}

/// The host's one wait: for the loop's descriptor, the loop's timeout, or its own input. True if
/// there is input.
fn wait(event_loop: &Loop, input: Option<&PipeReader>) -> io::Result<bool> {
    let mut watched = vec![PollFd::new(event_loop, PollFlags::IN)];
    watched.extend(input.map(|input| PollFd::new(input, PollFlags::IN)));
    rustix::io::retry_on_intr(|| {
        let timeout = event_loop.next_timeout().and_then(|left| Timespec::try_from(left).ok());
        poll(&mut watched, timeout.as_ref())
    })?;
    Ok(watched[1..].iter().any(|input| !input.revents().is_empty()))
}

async fn on_click(button: u8, server: SocketAddr) -> io::Result<()> {
    let mut stream = TcpStream::connect(server).await?;
    stream.write_u8(button).await?;
    let reply = stream.read_u8().await?;
    time::sleep(Duration::from_millis(20)).await;
    let label = phaseloop::spawn_blocking(move || char::from(reply).to_string()).await?;
    println!("button {} says {label}", char::from(button));
    stream.close().await
}

/// A user, who clicks three buttons and leaves.
fn start_clicking() -> io::Result<PipeReader> {
    let (clicks, mut mouse) = io::pipe()?;
    thread::spawn(move || {
        b"abc".iter().try_for_each(|button| {
            thread::sleep(Duration::from_millis(100));
            mouse.write_all(&[*button])
        })
    });
    Ok(clicks)
}
