//! Peers that behave in set ways, and waits for what they cause.
#![allow(dead_code)]

use std::io::{self, ErrorKind, Read};
use std::net::{self, SocketAddr};
use std::os::fd::AsFd;
use std::pin::pin;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::time::real_sleep;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::{Domain, SockRef, Socket, Type};

use crate::common::{TIME_LIMIT, ms, pattern};

pub(crate) const MIB: usize = 1 << 20;
/// A limit that no test reaches.
pub(crate) const NEVER: Duration = Duration::from_secs(3600);
const SMALL_BUFFER: usize = 16 << 10;

/// Runs a test on a default loop, and fails it if it hangs or gives an error.
pub(crate) fn run(test: impl Future<Output = io::Result<()>>) {
    run_on(phaseloop::Loop::builder(), test);
}

pub(crate) fn run_on(builder: phaseloop::Builder, test: impl Future<Output = io::Result<()>>) {
    builder.block_on(async {
        tokio::select! {
            biased;
            () = real_sleep(TIME_LIMIT) => panic!("the test hung"),
            result = test => result.unwrap(),
        }
    });
}

/// Whether `future` is still pending after the loop has had every chance to finish it.
pub(crate) async fn stays_pending(future: impl Future) -> bool {
    let mut future = pin!(future);
    for _ in 0..10 {
        if poll_once(&mut future).await.is_ready() {
            return false;
        }
        real_sleep(ms(2)).await;
    }
    poll_once(future).await.is_pending()
}

pub(crate) async fn poll_once<F: Future>(future: F) -> Poll<F::Output> {
    let mut future = pin!(future);
    std::future::poll_fn(|cx| Poll::Ready(future.as_mut().poll(cx))).await
}

/// Starts blocking work at once. Unlike a pool job, it neither flushes nor holds a paused clock.
pub(crate) fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    thread::spawn(move || drop(sender.send(work())));
    async { receiver.await.expect("the thread panicked") }
}

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// A blocking client with a small receive buffer, so that it soon pushes back.
pub(crate) fn client(address: SocketAddr) -> net::TcpStream {
    try_client(address).unwrap()
}

pub(crate) fn try_client(address: SocketAddr) -> io::Result<net::TcpStream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_recv_buffer_size(SMALL_BUFFER)?;
    socket.set_read_timeout(Some(TIME_LIMIT))?;
    socket.set_write_timeout(Some(TIME_LIMIT))?;
    // A plain connect with a timeout set is not restarted when another test's child exits.
    socket.connect_timeout(&address.into(), TIME_LIMIT)?;
    Ok(socket.into())
}

/// A connection whose kernel buffers hold little: our end, and a blocking peer.
pub(crate) fn narrow_connection() -> (TcpStream, net::TcpStream) {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    SockRef::from(&listener).set_send_buffer_size(SMALL_BUFFER).unwrap();
    let peer = client(listener.local_addr().unwrap());
    (TcpStream::from_std(listener.accept().unwrap().0).unwrap(), peer)
}

/// A connection with most of a [`backlog`] still queued, since the peer has read nothing.
pub(crate) fn clogged_connection() -> (TcpStream, net::TcpStream) {
    let (stream, peer) = narrow_connection();
    stream.try_write(&backlog()).unwrap();
    assert!(stream.queued_bytes() > MIB / 4);
    (stream, peer)
}

pub(crate) fn backlog() -> Vec<u8> {
    pattern(MIB / 2)
}

/// Reads to the end, pausing after each `chunk`.
pub(crate) fn read_slowly(mut peer: impl Read, chunk: u64, pause: Duration) -> Vec<u8> {
    let mut bytes = Vec::new();
    while peer.by_ref().take(chunk).read_to_end(&mut bytes).unwrap() > 0 {
        thread::sleep(pause);
    }
    bytes
}

#[track_caller]
pub(crate) fn assert_reset(peer: impl Read) {
    read_until_reset(peer);
}

#[track_caller]
pub(crate) fn read_until_reset(mut peer: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    assert_fails(peer.read_to_end(&mut bytes), ErrorKind::ConnectionReset);
    bytes
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: io::Result<T>, kind: ErrorKind) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
}

/// Leaves by sending a reset.
pub(crate) fn vanish(peer: net::TcpStream) {
    SockRef::from(&peer).set_linger(Some(Duration::ZERO)).unwrap();
}

/// Blocks the thread, and so its loop, until `socket` is readable. False if `limit` comes first.
pub(crate) fn becomes_readable(socket: impl AsFd, limit: Duration) -> bool {
    let limit = limit.try_into().unwrap();
    poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&limit)).unwrap() == 1
}

/// Takes every descriptor that the process may open. Only for a test that runs `alone`.
pub(crate) fn hoard_descriptors() -> Vec<std::fs::File> {
    let limit = Rlimit { current: Some(128), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect()
}
