//! Asking about a descriptor, and lending one.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use rustix::event::{PollFd, PollFlags, Timespec};
use socket2::{SockAddr, SockRef};

use super::{Direction, Source};

/// Asks the kernel, without waiting.
pub(crate) fn is_ready_now(fd: BorrowedFd<'_>, direction: Direction) -> io::Result<bool> {
    let flags = if direction == Direction::Read { PollFlags::IN } else { PollFlags::OUT };
    let poll = || rustix::event::poll(&mut [PollFd::new(&fd, flags)], Some(&Timespec::default()));
    Ok(rustix::io::retry_on_intr(poll)? > 0)
}

/// A descriptor's addresses, for listings.
pub(super) fn describe(fd: BorrowedFd<'_>) -> String {
    let show = |address: SockAddr| match (address.as_socket(), address.as_pathname()) {
        (Some(address), _) => address.to_string(),
        (_, Some(path)) => path.display().to_string(),
        _ => "unnamed".to_owned(),
    };
    let socket = SockRef::from(&fd);
    match (socket.local_addr().map(show), socket.peer_addr().map(show)) {
        (Ok(local), Ok(peer)) => format!("{local} to {peer}"),
        (Ok(local), Err(_)) => local,
        (Err(_), _) => format!("descriptor {}", fd.as_raw_fd()),
    }
}

/// A handle's share in its descriptor, taken when it is first lent. This keeps the number valid for
/// as long as the handle can be borrowed, whatever becomes of the source or the loop.
#[derive(Default)]
pub(crate) struct Lent(OnceLock<Arc<OwnedFd>>);

impl Lent {
    #[track_caller]
    pub(crate) fn get(&self, source: impl FnOnce() -> Rc<Source>) -> BorrowedFd<'_> {
        let placeholder =
            || Arc::new(std::fs::File::open("/dev/null").expect("a descriptor to lend").into());
        self.0.get_or_init(|| source().share_fd().unwrap_or_else(placeholder)).as_fd()
    }

    pub(crate) fn end(&mut self) {
        self.0.take();
    }
}
