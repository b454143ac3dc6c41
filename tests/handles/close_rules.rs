//! One table of every kind of handle, held to the rules that they all share.

use std::any::Any;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::os::unix::net as std_unix;
use std::process::Stdio;
use std::thread;

use futures_util::future::LocalBoxFuture;
use futures_util::poll;
use phaseloop::fs::{File, FsPoll};
use phaseloop::inspect::{self, HandleState, TaskState};
use phaseloop::io::{AsyncFd, Interest, PipeReader, PipeWriter, Stderr, Stdin, Stdout};
use phaseloop::io::{Resizes, Tty, TtyMode};
use phaseloop::net::{self, TcpListener, TcpStream, UdpSocket};
use phaseloop::net::{UnixDatagram, UnixListener, UnixStream};
use phaseloop::phase::{Check, Idle, Notify, Prepare};
use phaseloop::prelude::*;
use phaseloop::process::{Child, Command};
use phaseloop::signal::{Signal, SignalKind, signal};
use phaseloop::time::{Duration, Timer, timeout};
use phaseloop::{Closed, Closing, HandleId, JoinHandle, Loop, OnClose, Phase, RunMode, Server};
use phaseloop::{TaskGroup, on_close, spawn, turn};

use crate::common::{Log, TIME_LIMIT, alone, connection, open_descriptors, until};
use crate::support::{Scratch, pty};

const HOUR: Duration = Duration::from_secs(3600);

/// The inherent methods that every handle has.
trait AnyHandle: Send + Sync {
    fn close(self: Box<Self>) -> Closing;
    fn closed(&self) -> Closed;
    fn handle_id(&self) -> HandleId;
    fn set_ref(&self, referenced: bool);
    fn is_active(&self) -> bool;
}

macro_rules! any_handle {
    ($($type:ty),*) => {$(
        impl AnyHandle for $type {
            fn close(self: Box<Self>) -> Closing { Close::close(*self) }
            fn closed(&self) -> Closed { Self::closed(self) }
            fn handle_id(&self) -> HandleId { Self::handle_id(self) }
            fn set_ref(&self, referenced: bool) { Self::set_ref(self, referenced) }
            fn is_active(&self) -> bool { Self::is_active(self) }
        }
    )*};
}

any_handle!(Timer, Idle, Prepare, Check, Notify, JoinHandle<()>, TaskGroup, OnClose<()>, Server);
any_handle!(TcpListener, TcpStream, net::OwnedReadHalf, net::OwnedWriteHalf, UdpSocket);
any_handle!(UnixListener, UnixStream, net::unix::OwnedReadHalf, net::unix::OwnedWriteHalf);
any_handle!(UnixDatagram, PipeReader, PipeWriter, Stdin, Stdout, Stderr, AsyncFd<io::PipeReader>);
any_handle!(File, FsPoll, phaseloop::fs::FsEvents, Child, Signal, Tty, Resizes);

/// An open handle, and what it needs around it: a peer, or a directory.
type Specimen = (Box<dyn AnyHandle>, Box<dyn Any>);

struct Row {
    name: &'static str,
    /// Whether it is waiting for something, as `open` leaves it.
    is_active: bool,
    /// Whether its close may have something to finish before it joins the closing queue.
    drains: bool,
    /// The error that its close must give.
    fails_with: Option<ErrorKind>,
    open: fn() -> LocalBoxFuture<'static, io::Result<Specimen>>,
}

macro_rules! table {
    ($($name:literal, $state:ident, $close:ident $(, $error:ident)? => $open:expr;)*) => {
        vec![$(Row {
            name: $name,
            is_active: stringify!($state) == "active",
            drains: stringify!($close) == "drains",
            fails_with: [$(ErrorKind::$error)?].into_iter().next(),
            open: || Box::pin(async {
                let (handle, surroundings) = $open;
                Ok((Box::new(handle) as _, Box::new(surroundings) as _))
            }),
        }),*]
    };
}

/// A handle that needs nothing around it, once `start` has been at it.
fn started<H>(handle: H, start: impl FnOnce(&H)) -> (H, ()) {
    start(&handle);
    (handle, ())
}

fn unix_connection() -> io::Result<(UnixStream, std_unix::UnixStream)> {
    let (ours, peer) = std_unix::UnixStream::pair()?;
    Ok((UnixStream::from_std(ours)?, peer))
}

fn every_kind() -> Vec<Row> {
    let mut rows = table! {
        "Timer", active, at_once => started(Timer::new(), |timer| timer.start(HOUR));
        "Timer, stopped", inactive, at_once => (Timer::new(), ());
        "Idle", active, at_once => started(Idle::new(), Idle::start);
        "Prepare", active, at_once => started(Prepare::new(), Prepare::start);
        "Check", active, at_once => started(Check::new(), Check::start);
        "Notify", active, at_once => (Notify::new(), ());
        "JoinHandle", active, drains => (spawn(pending::<()>()), ());
        "TaskGroup", active, drains => started(TaskGroup::new(), |it| drop(it.spawn(it.stopping())));
        "OnClose", inactive, drains => (on_close((), async |()| Ok(())), ());
        "OnClose, failing", inactive, drains, Unsupported => {
            (on_close((), async |()| Err(ErrorKind::Unsupported.into())), ())
        };
        "Server", active, drains => {
            (Server::start(TcpListener::bind("127.0.0.1:0").await?, async |_, _| Ok(())), ())
        };
        "TcpListener", active, at_once => (TcpListener::bind("127.0.0.1:0").await?, ());
        "TcpStream", inactive, drains => connection();
        "TcpStream, with a write queued", inactive, drains => {
            let (mut stream, peer) = connection();
            stream.write_all(b"goodbye").await?;
            (stream, peer)
        };
        "tcp::OwnedReadHalf", inactive, drains => {
            let (stream, peer) = connection();
            (stream.split().0, peer)
        };
        "tcp::OwnedWriteHalf", inactive, drains => {
            let (stream, peer) = connection();
            (stream.split().1, peer)
        };
        "UdpSocket", inactive, at_once => (UdpSocket::bind("127.0.0.1:0").await?, ());
        "UnixListener", active, at_once => {
            let scratch = Scratch::new();
            (UnixListener::bind(scratch.path("socket"))?, scratch)
        };
        "UnixStream", inactive, at_once => unix_connection()?;
        "UnixStream, whose peer has left", inactive, at_once, BrokenPipe => {
            let (mut stream, _) = unix_connection()?;
            stream.set_queueing(true);
            stream.write_all(b"too late").await?;
            (stream, ())
        };
        "unix::OwnedReadHalf", inactive, at_once => {
            let (stream, peer) = unix_connection()?;
            (stream.split().0, peer)
        };
        "unix::OwnedWriteHalf", inactive, at_once => {
            let (stream, peer) = unix_connection()?;
            (stream.split().1, peer)
        };
        "UnixDatagram", inactive, at_once => (UnixDatagram::unbound()?, ());
        "PipeReader", inactive, at_once => {
            let (reader, writer) = io::pipe()?;
            (PipeReader::from_std(reader)?, writer)
        };
        "PipeWriter", inactive, at_once => {
            let (reader, writer) = io::pipe()?;
            (PipeWriter::from_std(writer)?, reader)
        };
        "Stdin", inactive, at_once => (phaseloop::io::stdin(), ());
        "Stdout", inactive, at_once => (phaseloop::io::stdout(), ());
        "Stderr", inactive, at_once => (phaseloop::io::stderr(), ());
        "Tty", inactive, at_once => {
            let (master, terminal) = pty();
            let tty = Tty::new(terminal)?;
            tty.set_mode(TtyMode::Raw)?;
            (tty, master)
        };
        "Signal, of resizes", active, at_once => {
            let (master, terminal) = pty();
            let tty = Tty::new(terminal)?;
            let resizes = tty.resizes()?;
            tty.close().await?;
            (resizes, master)
        };
        "AsyncFd", active, at_once => {
            let (reader, writer) = io::pipe()?;
            let watched = AsyncFd::new(reader)?;
            watched.start(Interest::READABLE)?;
            (watched, writer)
        };
        "File", inactive, drains => {
            let scratch = Scratch::new();
            let mut file = File::create(scratch.path("file")).await?;
            file.write_all(b"goodbye").await?;
            (file, scratch)
        };
        "FsPoll", active, drains => {
            let scratch = Scratch::new();
            (FsPoll::start(scratch.root(), HOUR).await?, scratch)
        };
        "Child", active, drains => (Command::new("cat").stdin(Stdio::piped()).kill_on_drop(true).spawn()?, ());
        "Signal", active, at_once => (signal(SignalKind::user_defined1())?, ());
    };
    if cfg!(target_os = "linux") {
        rows.extend(table! {
            "FsEvents", active, drains => {
                let scratch = Scratch::new();
                (phaseloop::fs::FsEvents::start(scratch.root()).await?, scratch)
            };
            "File, on a full disk", inactive, drains, StorageFull => {
                let mut file = File::create("/dev/full").await?;
                file.write_all(b"no room").await?;
                (file, ())
            };
        });
    }
    rows
}

impl Row {
    /// Rule 8: dropping a `JoinHandle` detaches its task.
    fn closes_on_drop(&self) -> bool {
        self.name != "JoinHandle"
    }

    /// Rules 2 and 4.
    async fn assert_result(&self, close: impl Future<Output = io::Result<()>>) {
        let result = timeout(TIME_LIMIT, close).await.expect("the close hung");
        assert_eq!(Phase::current(), Some(Phase::Closing));
        assert_eq!(result.err().map(|error| error.kind()), self.fails_with);
    }
}

fn is_open(id: HandleId) -> bool {
    let is_open = |state| matches!(state, HandleState::Active | HandleState::Stopped);
    inspect::handles().iter().any(|handle| handle.id == id && is_open(handle.state))
        || inspect::tasks().iter().any(|task| task.id == id && task.state != TaskState::Cancelled)
}

async fn close_acts_when_called(row: &Row, handle: Box<dyn AnyHandle>) {
    let (id, closed) = (handle.handle_id(), handle.closed());
    assert!(is_open(id));
    drop(handle.close());
    assert!(!is_open(id) && !closed.is_closed());
    row.assert_result(closed).await;
}

async fn a_drop_starts_the_same_close(row: &Row, handle: Box<dyn AnyHandle>) {
    let (id, closed) = (handle.handle_id(), handle.closed());
    drop(handle);
    assert!(!is_open(id) && !closed.is_closed());
    row.assert_result(closed).await;
}

async fn so_does_a_drop_on_another_thread(row: &Row, handle: Box<dyn AnyHandle>) {
    let closed = handle.closed();
    thread::spawn(|| drop(handle)).join().unwrap();
    row.assert_result(closed).await;
}

async fn it_is_ready_only_in_the_closing_phase(row: &Row, handle: Box<dyn AnyHandle>) {
    let (mut closed, mut closing) = (handle.closed(), handle.close());
    until(|| closed.is_closed()).await;
    use Phase::{Check, Idle, Pending, Poll, Prepare, Timers};
    for phase in [Timers, Pending, Idle, Prepare, Poll, Check] {
        // The closing phase wakes this task too, but only a poll made in `phase` counts.
        phase.next().await;
        assert_eq!(Phase::current(), Some(phase));
        assert!(
            poll!(&mut closing).is_pending() && poll!(&mut closed).is_pending(),
            "in {phase:?}"
        );
    }
    row.assert_result(closing).await;
    row.assert_result(closed).await;
}

async fn it_has_gone_when_it_is_ready(row: &Row, handle: Box<dyn AnyHandle>) {
    Phase::Check.next().await;
    let (id, began) = (handle.handle_id(), turn());
    row.assert_result(handle.close()).await;
    assert!(row.drains || turn() == began, "it had nothing to finish, and took a turn");
    assert!(inspect::handles().is_empty() && inspect::tasks().iter().all(|task| task.id != id));
}

/// Runs a rule on a new loop, and checks that by its end every descriptor is closed and the error
/// hook has heard nothing.
fn hold_to(row: &Row, rule: impl AsyncFnOnce(&Row, Box<dyn AnyHandle>)) {
    let errors = Log::default();
    errors.hooked().block_on(async {
        let descriptors = open_descriptors();
        let (handle, surroundings) = (row.open)().await.unwrap();
        rule(row, handle).await;
        drop(surroundings);
        assert_eq!(open_descriptors(), descriptors);
    });
    assert_eq!(errors.take(), [""; 0]);
}

/// Rule 4, with the close left to teardown.
fn an_unseen_error_goes_to_the_hook(row: &Row) {
    let errors = Log::default();
    let _surroundings = errors.hooked().block_on(async { (row.open)().await.unwrap().1 });
    assert_eq!(errors.take().len(), usize::from(row.fails_with.is_some()));
}

/// libuv's `ref` test, and a handle that outlives its loop.
fn only_an_active_referenced_handle_keeps_the_loop_alive(row: &Row) {
    let descriptors = open_descriptors();
    let event_loop = Loop::builder().on_error(|_| ()).build().unwrap();
    let (handle, surroundings) = event_loop.block_on((row.open)()).unwrap();
    assert_eq!(handle.is_active(), row.is_active);
    handle.set_ref(false);
    assert!(!event_loop.run(RunMode::Default));
    handle.set_ref(true);
    assert_eq!(event_loop.run(RunMode::NoWait), row.is_active);

    let closed = handle.closed();
    drop(event_loop);
    assert!(closed.is_closed(), "teardown left it open");
    drop((handle, surroundings));
    assert_eq!(open_descriptors(), descriptors);
}

#[test]
fn every_kind_of_handle_keeps_the_close_rules() {
    alone(|| {
        for row in &every_kind() {
            println!("{}", row.name);
            hold_to(row, close_acts_when_called);
            if row.closes_on_drop() {
                hold_to(row, a_drop_starts_the_same_close);
                hold_to(row, so_does_a_drop_on_another_thread);
            }
            hold_to(row, it_is_ready_only_in_the_closing_phase);
            hold_to(row, it_has_gone_when_it_is_ready);
            an_unseen_error_goes_to_the_hook(row);
            only_an_active_referenced_handle_keeps_the_loop_alive(row);
        }
    });
}
