//! Which public types and futures are `Send`, `Sync` and `Unpin`. A change here breaks users' builds.

use std::cell::Cell;
use std::future::Ready;
use std::marker::{PhantomData, PhantomPinned};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use phaseloop::prelude::*;
use phaseloop::{
    Builder, Closed, Closing, DeadlineExceeded, Drained, Ending, HandleId, JoinError, JoinHandle,
    Loop, LoopError, OnClose, Phase, Remote, RemoteJoinHandle, Server, Spawner, Stopping,
    TaskGroup, Tick, YieldNow, fs, inspect, io, net, phase, process, raw, signal, time,
};

/// An inherent constant wins over a trait's, but exists only if its bound holds.
struct Probe<T>(PhantomData<T>);

trait Lacking {
    const SEND: bool = false;
    const SYNC: bool = false;
    const UNPIN: bool = false;
}

impl<T> Lacking for Probe<T> {}

impl<T: Send> Probe<T> {
    const SEND: bool = true;
}

impl<T: Sync> Probe<T> {
    const SYNC: bool = true;
}

impl<T: Unpin> Probe<T> {
    const UNPIN: bool = true;
}

/// Each type has the named traits, and neither of the others.
macro_rules! assert_exactly {
    ($traits:literal: $($type:ty),+ $(,)?) => {$(
        let has = [Probe::<$type>::SEND, Probe::<$type>::SYNC, Probe::<$type>::UNPIN];
        assert_eq!(names(has), $traits, stringify!($type));
    )+};
}

fn names(has: [bool; 3]) -> String {
    let all = ["Send", "Sync", "Unpin"].into_iter().zip(has);
    all.filter_map(|(name, has)| has.then_some(name)).collect::<Vec<_>>().join(" ")
}

#[test]
fn handles_can_go_anywhere() {
    assert_exactly!("Send Sync Unpin":
        JoinHandle<()>, TaskGroup, Server, OnClose<String>, time::Timer,
        phase::Idle, phase::Prepare, phase::Check, phase::Notify,
        net::TcpListener, net::TcpStream, net::TcpSocket, net::UdpSocket,
        net::UnixListener, net::UnixStream, net::UnixDatagram,
        net::OwnedReadHalf, net::OwnedWriteHalf, net::unix::OwnedReadHalf, net::unix::OwnedWriteHalf,
        io::Stdin, io::Stdout, io::Stderr, io::PipeReader, io::PipeWriter, io::AsyncFd<OwnedFd>,
        io::Tty, io::Resizes, fs::File, fs::FsPoll, fs::FsEvents, fs::ReadDir,
        process::Child, process::ChildStdin, process::ChildStdout, process::ChildStderr,
        signal::Signal, raw::Handle<Rc<()>>, raw::Request,
    );
}

#[test]
fn so_can_leaf_futures() {
    assert_exactly!("Send Sync Unpin":
        Closing, Closed, Tick, Ending, Stopping, Drained, YieldNow, phase::Next,
        RemoteJoinHandle<()>, time::Sleep, time::Interval, time::Timeout<Ready<()>>,
        raw::Deferred, raw::Job<()>,
    );
}

#[test]
fn so_can_errors_ids_settings_and_the_ways_to_a_loop() {
    assert_exactly!("Send Sync Unpin":
        JoinError, LoopError, DeadlineExceeded, time::Elapsed, net::ReuniteError,
        io::StillBuffered<net::TcpStream>, raw::Unreachable,
        HandleId, Phase, time::Instant, inspect::Snapshot, inspect::Metrics,
        fs::OpenOptions, fs::DirBuilder, fs::DirEntry, fs::Change, process::Command,
        Remote, Spawner, phase::NotifySender, raw::StopTrigger,
    );
}

#[test]
fn the_loop_and_its_own_parts_stay_on_their_thread() {
    assert_exactly!("Unpin": Loop, Builder, raw::Link, raw::Drain);
}

#[test]
fn a_generic_handle_is_only_as_free_as_what_it_holds() {
    assert_exactly!("Unpin": JoinHandle<Rc<()>>, OnClose<Rc<()>>, time::Timeout<Ready<Rc<()>>>);
    assert_exactly!("Unpin": RemoteJoinHandle<Rc<()>>, io::AsyncFd<Rc<OwnedFd>>);
    assert_exactly!("Send Unpin": JoinHandle<Cell<u8>>, OnClose<Cell<u8>>);
    assert_exactly!("Send Sync": OnClose<PhantomPinned>, time::Timeout<PhantomPinned>);
    assert_exactly!("Send Sync Unpin": JoinHandle<PhantomPinned>);
}

/// These futures have no names, so it is the compiler that checks them. None is run.
#[test]
fn the_futures_of_async_methods_are_send() {
    fn send<T>(_: impl FnOnce(T) -> Box<dyn Future<Output = io::Result<()>> + Send>) {}
    macro_rules! assert_send {
        ($(|$value:pat_param in $type:ty| $($future:expr),+;)+) => {$(
            send(|$value: $type| Box::new(async move {
                $(let _ = $future.await;)+
                Ok(())
            }));
        )+};
    }

    assert_send! {
        |path in &'static str| fs::read(path), fs::write(path, "text"), fs::metadata(path),
            fs::read_dir(path), fs::File::open(path), fs::File::create(path),
            fs::OpenOptions::new().open(path), fs::FsPoll::start(path, Duration::ZERO),
            net::UnixStream::connect(path);
        |address in &'static str| net::lookup_host(address), net::TcpListener::bind(address),
            net::TcpStream::connect(address), net::UdpSocket::bind(address);
        |listener in net::TcpListener| listener.accept();
        |listener in net::UnixListener| listener.accept();
        |mut stream in net::TcpStream| stream.read(&mut [0]), stream.fill_buf(),
            stream.write_all(b""), stream.peek(&mut [0]), stream.readable(), stream.writable(),
            stream.ready(io::Interest::READABLE);
        |socket in net::UdpSocket| socket.recv_from(&mut [0]), socket.send_to(b"", "127.0.0.1:0");
        |socket in net::UnixDatagram| socket.recv(&mut [0]), socket.send(b"");
        |fd in io::AsyncFd<OwnedFd>| fd.readable(), fd.writable();
        |file in fs::File| file.sync_all(), file.metadata(), file.set_len(0);
        |mut entries in fs::ReadDir| entries.next_entry();
        |mut watcher in fs::FsPoll| watcher.changed();
        |mut command in process::Command| command.output(), command.status();
        |mut child in process::Child| child.wait(), child.kill(), child.wait_with_output();
        |mut listener in signal::Signal| listener.recv(), signal::ctrl_c();
        |mut interval in time::Interval| interval.tick(), time::advance(Duration::ZERO);
    }
}
