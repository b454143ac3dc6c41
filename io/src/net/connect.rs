//! Connecting a stream socket.

use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use phaseloop_executor::raw::{Site, internal};
use phaseloop_timers::real_sleep;
use socket2::{SockAddr, SockRef};

use super::socket::Socket;
use crate::reactor::{Interest, pay_for_a_syscall};

/// Nothing says when a Unix socket at the other end has room again, so we try this often.
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(1);

pub(super) async fn connect(
    socket: socket2::Socket,
    peer: SockAddr,
    site: Site,
) -> io::Result<OwnedFd> {
    pay_for_a_syscall().await;
    loop {
        match socket.connect(&peer) {
            Ok(()) => return Ok(socket.into()),
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => break,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && peer.is_unix() => {
                real_sleep(RETRY_AFTER).await;
            }
            Err(error) => return Err(error),
        }
    }
    // Not yet a stream, so that giving up is a plain close with nothing to report.
    let connecting = internal(|| Socket::open("connect", site, socket));
    poll_fn(|cx| connecting.poll_ready(cx, Interest::WRITABLE)).await?;
    match connecting.with_fd(|fd| SockRef::from(&fd).take_error())? {
        Some(error) => Err(error),
        None => connecting.into_fd(),
    }
}
