//! Everything is listed once, under its kind, with the line of the program that created it.

use std::future::pending;
use std::os::unix::net as unix;
use std::process::Stdio;
use std::{io, net};

use futures_util::FutureExt;
use futures_util::task::{LocalSpawnExt, SpawnExt};
use phaseloop::fs::{self, File, FsEvents, FsPoll, OpenOptions};
use phaseloop::io::{AsyncFd, Interest, PipeReader, PipeWriter, pipe, stderr, stdin, stdout};
use phaseloop::net::{
    TcpListener, TcpSocket, TcpStream, UdpSocket, UnixDatagram, UnixListener, UnixStream,
    lookup_host,
};
use phaseloop::phase::{Check, Idle, Notify, Prepare};
use phaseloop::process::Command;
use phaseloop::raw::Site;
use phaseloop::signal::{SignalKind, ctrl_c, signal};
use phaseloop::time::{self, Instant, Timer};
use phaseloop::{Remote, Server, Spawner, TaskGroup, inspect, on_close, spawn, spawn_named};

use crate::HOUR;
use crate::common::alone;

/// An id, a kind and a site.
type Entry = (String, &'static str, Site);

fn everything() -> Vec<Entry> {
    let inspect::Snapshot { handles, tasks, requests, .. } = inspect::snapshot();
    let handles = handles.into_iter().map(|it| (it.id.to_string(), it.kind, it.site));
    let tasks = tasks.into_iter().map(|it| (it.id.to_string(), "task", it.site));
    let requests = requests.into_iter().map(|it| (it.id.to_string(), it.kind, it.site));
    handles.chain(tasks).chain(requests).collect()
}

#[track_caller]
fn assert_new(before: &[Entry], kinds: &[&str]) {
    let here = std::panic::Location::caller();
    let mut new = everything();
    new.retain(|entry| !before.contains(entry));
    let new: Vec<_> = new.iter().map(|(_, kind, site)| (*kind, site.file(), site.line())).collect();
    let expected: Vec<_> = kinds.iter().map(|kind| (*kind, here.file(), here.line())).collect();
    assert_eq!(new, expected);
}

/// Evaluates an expression, which must add just these kinds to the listings, all on this line.
macro_rules! lists {
    ($($kind:literal),+ => $create:expr) => {{
        let before = everything();
        let created = $create;
        assert_new(&before, &[$($kind),+]);
        created
    }};
}

/// Polls a future once, and keeps it.
fn started<F: Future>(future: F) -> impl Sized {
    let mut future = Box::pin(future);
    assert!(future.as_mut().now_or_never().is_none());
    future
}

/// Awaits a future, and then the pool's last word on it.
async fn settled<T>(future: impl Future<Output = T>) -> T {
    let output = future.await;
    phaseloop::drained().await;
    output
}

#[phaseloop::test]
async fn the_loops_own_handles() {
    lists!("Timer" => Timer::new());
    lists!("Timer" => Timer::default());
    lists!("Idle", "Prepare", "Check" => (Idle::new(), Prepare::new(), Check::new()));
    lists!("Idle", "Prepare" => (Idle::default(), Prepare::default()));
    lists!("Notify", "Notify" => (Notify::new(), Notify::default()));
    lists!("TaskGroup", "TaskGroup" => (TaskGroup::new(), TaskGroup::default()));
    lists!("OnClose" => on_close((), async |()| Ok(())));
}

#[phaseloop::test]
async fn tasks() {
    let group = TaskGroup::new();
    lists!("task" => spawn(pending::<()>()));
    lists!("task" => spawn_named("named", pending::<()>()));
    lists!("task" => group.spawn(pending::<()>()));
    lists!("task" => Remote::current().spawn(pending::<()>()));
    lists!("task" => Remote::current().spawn_with(pending::<()>));
    lists!("task" => Spawner::current().spawn(pending()).unwrap());
    lists!("task" => Spawner::current().spawn_local(pending()).unwrap());
}

#[phaseloop::test]
async fn sleeps() {
    let later = Instant::now() + HOUR;
    lists!("sleep" => started(time::sleep(HOUR)));
    lists!("sleep" => started(time::sleep_until(later)));
    lists!("timeout" => started(time::timeout(HOUR, pending::<()>())));
    lists!("timeout" => started(time::timeout_at(later, pending::<()>())));
    lists!("interval" => started(async { time::interval_at(later, HOUR).tick().await }));
}

#[phaseloop::test]
async fn pool_jobs() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("file");
    lists!("spawn_blocking" => phaseloop::spawn_blocking(|| {})).await.unwrap();
    // A plain `metadata` may be answered from the cache, with no request.
    lists!("fs::symlink_metadata" => started(fs::symlink_metadata(".")));
    lists!("fs::read_dir" => started(fs::read_dir(".")));
    lists!("lookup_host" => started(lookup_host("localhost:80")));
    lists!("fs::write" => started(fs::write(path, "data")));
    phaseloop::drained().await;
}

#[phaseloop::test]
async fn tcp_and_udp() -> io::Result<()> {
    const ANY: &str = "127.0.0.1:0";
    let listener = lists!("TcpListener" => TcpListener::bind(ANY).await?);
    let address = listener.local_addr()?;
    let _client = lists!("TcpStream" => TcpStream::connect(address).await?);
    let _accepted = lists!("TcpStream" => listener.accept().await?);
    lists!("TcpStream" => TcpSocket::new_v4()?.connect(address).await?);
    lists!("TcpStream" => TcpStream::from_std(net::TcpStream::connect(address)?)?);
    lists!("TcpListener" => TcpListener::from_std(net::TcpListener::bind(ANY)?)?);
    let socket = TcpSocket::new_v4()?;
    socket.bind(ANY.parse().unwrap())?;
    let unused = lists!("TcpListener" => socket.listen(1)?);
    lists!("Server" => Server::start(unused, async |_, _| Ok(())));
    lists!("UdpSocket" => UdpSocket::bind(ANY).await?);
    lists!("UdpSocket" => UdpSocket::from_std(net::UdpSocket::bind(ANY)?)?);
    Ok(())
}

#[phaseloop::test]
async fn unix_sockets() -> io::Result<()> {
    let directory = tempfile::tempdir()?;
    let [first, second, third] = ["1", "2", "3"].map(|name| directory.path().join(name));
    let listener = lists!("UnixListener" => UnixListener::bind(&first)?);
    let _client = lists!("UnixStream" => UnixStream::connect(&first).await?);
    lists!("UnixStream" => listener.accept().await?);
    lists!("UnixStream", "UnixStream" => UnixStream::pair()?);
    lists!("UnixStream" => UnixStream::from_std(unix::UnixStream::pair()?.0)?);
    lists!("UnixListener" => UnixListener::from_std(unix::UnixListener::bind(second)?)?);
    lists!("UnixDatagram" => UnixDatagram::bind(third)?);
    lists!("UnixDatagram" => UnixDatagram::unbound()?);
    lists!("UnixDatagram", "UnixDatagram" => UnixDatagram::pair()?);
    lists!("UnixDatagram" => UnixDatagram::from_std(unix::UnixDatagram::unbound()?)?);
    Ok(())
}

#[phaseloop::test]
async fn files() -> io::Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("file");
    let file = lists!("File" => File::create_new(&path).await?);
    let _open = [
        lists!("File" => File::create(&path).await?),
        lists!("File" => File::open(&path).await?),
        lists!("File" => OpenOptions::new().read(true).open(&path).await?),
        lists!("File" => settled(file.try_clone()).await?),
        lists!("File" => File::from_std(tempfile::tempfile()?)),
    ];
    let _poll = lists!("FsPoll" => FsPoll::start(&path, HOUR).await?);
    lists!("FsEvents" => FsEvents::start(&path).await?);
    Ok(())
}

#[phaseloop::test]
async fn pipes_and_descriptors() -> io::Result<()> {
    lists!("PipeReader", "PipeWriter" => pipe()?);
    lists!("PipeReader" => PipeReader::from_std(io::pipe()?.0)?);
    lists!("PipeWriter" => PipeWriter::from_std(io::pipe()?.1)?);
    lists!("Stdin", "Stdout", "Stderr" => (stdin(), stdout(), stderr()));
    lists!("AsyncFd" => AsyncFd::new(io::pipe()?.0)?);
    lists!("AsyncFd" => AsyncFd::with_interest(io::pipe()?.0, Interest::READABLE)?);
    Ok(())
}

#[test]
fn children_and_signals() {
    alone(|| {
        phaseloop::block_on(async {
            let mut cat = Command::new("cat");
            cat.stdin(Stdio::piped());
            lists!("Child", "ChildStdin" => cat.spawn().unwrap()).close().await.unwrap();
            lists!("Signal" => signal(SignalKind::user_defined1()).unwrap());
            lists!("Signal" => started(ctrl_c()));
        });
    });
}
