//! Connecting a stream socket.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use phaseloop_executor::consume_budget;
use phaseloop_executor::raw::{Cause, Drain, Handle, Kind, Waiters, internal};
use phaseloop_timers::real_sleep;
use socket2::SockAddr;

use super::address::no_address;
use super::socket_file::is_bound;
use crate::reactor::{Interest, closed_error};
use crate::socket::Socket;

/// Nothing says when a Unix socket at the other end has room again, so we try this often.
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(1);
/// How long an address has to itself before the next is tried too, as RFC 8305 recommends.
const HEAD_START: Duration = Duration::from_millis(250);

/// Keeps a socket that is not a stream yet on the loop, so that the future which waits for it is
/// `Send`, and giving up is a plain close with nothing to report.
struct Connecting(RefCell<Option<Socket>>);

impl Kind for Connecting {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        Drain::Now(self.0.take().map_or(Ok(()), |socket| socket.close()))
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        self.0
            .borrow()
            .iter()
            .for_each(|it| it.source.waiters(&mut |_, waiters| each("the answer to its", waiters)));
    }
}

pub(super) async fn connect(
    open: impl FnOnce() -> io::Result<Socket>,
    peer: SockAddr,
) -> io::Result<Socket> {
    let kind = |socket| move |_| Connecting(Some(socket).into());
    let connecting = open()
        .map(|socket| internal(|| Handle::open("connect", Location::caller(), kind(socket))))?;
    let socket = || connecting.get()?.0.borrow().clone().ok_or_else(closed_error);
    consume_budget().await;
    loop {
        let connected = socket()?.connect(&peer);
        match connected {
            Ok(()) => break,
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {
                poll_fn(|cx| socket()?.source.poll_ready(cx, Interest::WRITABLE)).await?;
                socket()?.take_error()?.map_or(Ok(()), Err)?;
                break;
            }
            Err(error) if is_backlog_full(&error, &peer, cfg!(target_os = "linux")) => {
                real_sleep(RETRY_AFTER).await;
            }
            Err(error) => return Err(error),
        }
    }
    connecting.get()?.0.take().ok_or_else(closed_error)
}

/// Elsewhere than on Linux, a full backlog gives the error of a socket that nobody listens on.
fn is_backlog_full(error: &io::Error, peer: &SockAddr, is_linux: bool) -> bool {
    match error.kind() {
        io::ErrorKind::WouldBlock => peer.is_unix(),
        io::ErrorKind::ConnectionRefused if !is_linux => {
            peer.as_pathname().is_some_and(|path| is_bound(path).is_ok_and(|is_bound| is_bound))
        }
        _ => false,
    }
}

/// Gives the first connection to be made, or else the last error. Each attempt starts when the one
/// before has failed or has had its head start, and the two address families take turns.
pub(super) async fn race<T, F: Future<Output = io::Result<T>>>(
    addresses: Vec<SocketAddr>,
    attempt: impl Fn(SocketAddr) -> F,
) -> io::Result<T> {
    if let [only] = addresses[..] {
        return attempt(only).await;
    }
    let (mut untried, mut last_error) = (alternate_families(addresses), no_address());
    let mut attempts: Vec<Pin<Box<F>>> = Vec::new();
    while !attempts.is_empty() || !untried.is_empty() {
        attempts.extend(untried.pop_front().map(|address| Box::pin(attempt(address))));
        let mut head_start =
            real_sleep(if untried.is_empty() { Duration::MAX } else { HEAD_START });
        let ended = poll_fn(|cx| {
            for index in 0..attempts.len() {
                if let Poll::Ready(result) = attempts[index].as_mut().poll(cx) {
                    drop(attempts.remove(index));
                    return Poll::Ready(Some(result));
                }
            }
            Pin::new(&mut head_start).poll(cx).map(|()| None)
        });
        match ended.await {
            Some(Ok(connection)) => return Ok(connection),
            Some(Err(error)) => last_error = error,
            None => {}
        }
    }
    Err(last_error)
}

fn alternate_families(addresses: Vec<SocketAddr>) -> VecDeque<SocketAddr> {
    let first_is_v6 = addresses.first().is_some_and(SocketAddr::is_ipv6);
    let mut seen = [0; 2];
    let mut ranked: Vec<_> = (addresses.into_iter())
        .map(|address| {
            let family = usize::from(address.is_ipv6() != first_is_v6);
            seen[family] += 1;
            ((seen[family], family), address)
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

#[test]
fn elsewhere_a_refusal_means_a_full_backlog_only_while_someone_listens() {
    let path = std::env::temp_dir().join(format!("phaseloop-backlog-{}", std::process::id()));
    let (peer, refused) = (SockAddr::unix(&path).unwrap(), io::ErrorKind::ConnectionRefused.into());
    let listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
    assert!(is_backlog_full(&refused, &peer, false) && !is_backlog_full(&refused, &peer, true));
    drop(listener);
    assert!(!is_backlog_full(&refused, &peer, false));
    std::fs::remove_file(path).unwrap();
}
