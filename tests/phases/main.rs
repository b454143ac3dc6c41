//! The turn: its phases, the handles that tick in them, and running it from outside.

#[path = "../common/mod.rs"]
mod common;

mod aliveness;
mod async_fd;
mod embedding;
mod next;
mod notify;
mod raw;
mod run_modes;
mod watchers;

use std::os::unix::net::UnixStream;
use std::time::Duration;

use phaseloop::time::Timer;

/// A timer that keeps the loop alive. A poll that waits for it hangs the test.
fn far_timer() -> Timer {
    let timer = Timer::new();
    timer.start(Duration::from_secs(24 * 3600));
    timer
}

fn socket_pair() -> (UnixStream, UnixStream) {
    let (ours, peer) = UnixStream::pair().unwrap();
    ours.set_nonblocking(true).unwrap();
    (ours, peer)
}
