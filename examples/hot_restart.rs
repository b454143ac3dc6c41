//! An HTTP server that replaces its own process on SIGHUP, and fails no request.
//!
//! `cargo run --example hot_restart --features hyper -- ADDRESS`
//!
//! The address is `HOST:PORT`, or the path of a Unix socket if it has a slash. Each response names the
//! process that gave it. SIGTERM or Ctrl-C stops it.

use std::cell::Cell;
use std::convert::Infallible;
use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;
use std::rc::Rc;
use std::{env, io};

use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::service_fn;
use phaseloop::net::{Listener, TcpListener, UnixListener, UnixStream};
use phaseloop::prelude::*;
use phaseloop::process::Command;
use phaseloop::signal::{SignalKind, signal};
use phaseloop::time::{Duration, sleep, timeout};
use phaseloop::{Server, TaskGroup};

/// Tells a process that its standard input is a socket to the one that it replaces.
const SUCCESSOR: &str = "HOT_RESTART_SUCCESSOR";
/// How long a connection gets to make one more request, whose response tells it to reconnect.
const LAST_CALL: Duration = Duration::from_secs(1);
const DEADLINE: Duration = Duration::from_secs(10);

#[phaseloop::main]
async fn main() -> ExitCode {
    let [address] = &env::args_os().skip(1).collect::<Vec<_>>()[..] else {
        eprintln!("usage: hot_restart HOST:PORT | PATH");
        return ExitCode::from(2);
    };
    let Err(error) = run(address).await else { return ExitCode::SUCCESS };
    eprintln!("hot_restart: {address:?}: {error}");
    ExitCode::FAILURE
}

pub(crate) async fn run(address: &OsStr) -> io::Result<()> {
    let (inherited, predecessor) = take_over().await?.unzip();
    if address.as_encoded_bytes().contains(&b'/') {
        let adopt = |fd: OwnedFd| UnixListener::from_std(fd.into());
        let listener = inherited.map_or_else(|| UnixListener::bind(address), adopt)?;
        println!("listening on {}", address.display());
        // The file belongs to whichever process is the last.
        let is_last = serve(listener, predecessor).await?;
        return if is_last { remove_if_there(address).await } else { Ok(()) };
    }
    let listener = match inherited {
        Some(fd) => TcpListener::from_std(fd.into())?,
        None => TcpListener::bind(&*address.to_string_lossy()).await?,
    };
    println!("listening on {}", listener.local_addr()?);
    serve(listener, predecessor).await.map(drop)
}

/// True if it was told to stop, and false if it has been replaced.
async fn serve<L>(mut listener: L, predecessor: Option<UnixStream>) -> io::Result<bool>
where
    L: Listener + AsFd + 'static,
{
    let mut hangup = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    if let Some(mut predecessor) = predecessor {
        predecessor.write_all(b"!").await?;
    }
    println!("process {} is serving", std::process::id());

    let retiring = TaskGroup::new();
    let is_last = 'serving: loop {
        let is_retiring = Rc::new(Cell::new(false));
        let server = start(listener, is_retiring.clone());
        let mut successor = loop {
            tokio::select! {
                _ = hangup.recv() => match start_successor().await {
                    Ok(successor) => break successor,
                    Err(error) => eprintln!("hot_restart: no new process: {error}"),
                },
                _ = async { tokio::select!(_ = terminate.recv() => {}, _ = interrupt.recv() => {}) } => {
                    server.close().within(DEADLINE).await?;
                    break 'serving true;
                }
            }
        };

        // From here until the successor accepts, clients wait in the kernel's backlog.
        listener = server.take_listener()?;
        is_retiring.set(true);
        retiring.spawn(async {
            sleep(LAST_CALL).await;
            server.close().within(DEADLINE).await
        });
        match hand_over(&listener, &mut successor).await {
            Ok(()) => break false,
            Err(error) => eprintln!("hot_restart: the new process failed: {error}"),
        }
    };
    retiring.close().await.map(|()| is_last)
}

fn start(listener: impl Listener, is_retiring: Rc<Cell<bool>>) -> Server {
    phaseloop::hyper::serve(
        listener,
        service_fn(move |_| {
            let mut response = hyper::Response::new(format!("{}\n", std::process::id()));
            // Closing an idle connection would race with its client's next request.
            if is_retiring.get() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            async { Ok::<_, Infallible>(response) }
        }),
    )
}

/// Runs this program again, and waits until it asks for the listener.
async fn start_successor() -> io::Result<UnixStream> {
    let ((ours, theirs), mut arguments) = (std::os::unix::net::UnixStream::pair()?, env::args_os());
    // By name, since the file may have been replaced by a newer one.
    let program = arguments.next().unwrap_or_default();
    Command::new(program)
        .args(arguments)
        .env(SUCCESSOR, "1")
        .stdin(OwnedFd::from(theirs))
        .spawn()?;
    let mut successor = UnixStream::from_std(ours)?;
    timeout(DEADLINE, successor.read_u8()).await?.map(|_| successor)
}

async fn hand_over(listener: impl AsFd, successor: &mut UnixStream) -> io::Result<()> {
    successor.send_with_fds(b"!", &[listener.as_fd()]).await?;
    timeout(DEADLINE, successor.read_u8()).await?.map(drop)
}

/// The other side of those two.
async fn take_over() -> io::Result<Option<(OwnedFd, UnixStream)>> {
    if env::var_os(SUCCESSOR).is_none() {
        return Ok(None);
    }
    let mut predecessor = UnixStream::from_std(io::stdin().as_fd().try_clone_to_owned()?.into())?;
    predecessor.write_all(b"?").await?;
    let listener = predecessor.recv_with_fds(&mut [0]).await?.1.pop();
    Ok(Some((listener.ok_or(io::ErrorKind::UnexpectedEof)?, predecessor)))
}

/// A listener that bound the path itself has removed it already.
async fn remove_if_there(path: &OsStr) -> io::Result<()> {
    let removed = phaseloop::fs::remove_file(path).await;
    removed
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
