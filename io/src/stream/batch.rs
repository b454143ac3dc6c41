//! A pass's reads in one system call, and its writes in another.
//!
//! The loop owns the buffers, so it can send many outboxes at once. It can also receive, just before
//! it wakes them, for the tasks that are waiting in a read. Whatever is not done here is done by the
//! plain system calls, which are the whole path where there is no io_uring.

use std::cell::{Cell, Ref};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Stream;
use super::buffer::BufferPool;
use super::ring::{Bytes, Ring, Transfer};
use crate::reactor::{Backend, is_descriptor_shortage};

/// Below this many operations, plain calls are as cheap.
const FEWEST: usize = 3;
/// A short program makes no ring, so the choice waits for this many operations.
const WARM_UP: usize = 4096;
/// An operation in a ring has a cost of its own, which is about that of a 150 ns system call. So
/// the ring gains only where they are dearer, as under some mitigations and sandboxes.
const DEAR_SYSCALL: Duration = Duration::from_nanos(250);

pub(super) struct Batcher(Cell<State>);

#[derive(Default)]
enum State {
    /// The choice is made after this many more operations. The descriptor only holds its place, so that
    /// the loop's count of them stays the same.
    Cold(usize, OwnedFd),
    Ready(Box<Ring>),
    /// There would be no gain, or the kernel has refused.
    Declined {
        _place: OwnedFd,
    },
    #[default]
    Off,
}

impl Batcher {
    pub(super) fn new(backend: Backend, any_descriptor: BorrowedFd<'_>) -> io::Result<Self> {
        Ok(Self(Cell::new(match backend {
            Backend::Auto => State::Cold(WARM_UP, any_descriptor.try_clone_to_owned()?),
            Backend::Uring => State::Ready(Ring::new().map_err(|cause| {
                io::Error::new(cause.kind(), format!("io_uring is not available: {cause}"))
            })?),
            Backend::Plain | Backend::Portable => State::Off,
        })))
    }

    /// Counts operations towards the warm-up, and makes the choice when that is over.
    pub(super) fn warm_up(&self, operations: usize) {
        if operations >= FEWEST {
            self.0.set(match self.0.take() {
                State::Cold(left, place) if left > operations => {
                    State::Cold(left - operations, place)
                }
                State::Cold(_, place) => match (syscall_cost() >= DEAR_SYSCALL).then(Ring::new) {
                    Some(Ok(ring)) => State::Ready(ring),
                    Some(Err(error)) if is_descriptor_shortage(&error) => {
                        State::Cold(WARM_UP, place)
                    }
                    _ => State::Declined { _place: place },
                },
                state => state,
            });
        }
    }

    /// Whether this many operations should go through the ring.
    pub(super) fn takes(&self, operations: usize) -> bool {
        let state = self.0.take();
        let is_ready = matches!(state, State::Ready(_));
        self.0.set(state);
        is_ready && operations >= FEWEST
    }

    /// Offers the kernel each stream's outbox.
    pub(super) fn send(&self, streams: &[Rc<Stream>]) {
        let lent: Vec<_> = streams.iter().map(|it| (it.source.fd(), it.outbox.borrow())).collect();
        let results = self.run(lent.iter().map(|(socket, outbox)| {
            let socket = socket.as_ref().filter(|_| !outbox.is_empty());
            socket.map(|socket| (socket.as_fd(), Bytes::Send(outbox.bytes())))
        }));
        drop(lent);
        // Every outbox is brought up to date before any waker, which could write, is called.
        let sent: Vec<_> = streams
            .iter()
            .zip(results)
            .map(|(it, result)| result.map(|result| it.note_sent(result)))
            .collect();
        for (stream, sent) in streams.iter().zip(sent) {
            match sent {
                Some(sent) => stream.follow_up(sent),
                None => stream.send_queued(),
            }
        }
    }

    /// Receives for each stream, as much as its waiting read has asked for.
    pub(super) fn receive(&self, readers: &[(Rc<Stream>, usize)], pool: &BufferPool) {
        let sockets: Vec<Option<Ref<'_, OwnedFd>>> =
            readers.iter().map(|(it, _)| it.source.fd()).collect();
        let mut buffers: Vec<_> = readers.iter().map(|_| pool.take()).collect();
        let wanted = readers.iter().map(|(_, wanted)| *wanted);
        let results = self.run(sockets.iter().zip(&mut buffers).zip(wanted).map(
            |((socket, buffer), wanted)| {
                socket.as_ref().map(|socket| (socket.as_fd(), Bytes::Receive(buffer, wanted)))
            },
        ));
        drop(sockets);
        for (((stream, wanted), bytes), result) in readers.iter().zip(buffers).zip(results) {
            if let Some(unused) = stream.keep_read_ahead(*wanted, bytes, result) {
                pool.give(unused);
            }
        }
    }

    /// Gives a result for each operation that there was and that was tried.
    fn run<'a>(
        &self,
        operations: impl Iterator<Item = Option<(BorrowedFd<'a>, Bytes<'a>)>>,
    ) -> Vec<Option<io::Result<usize>>> {
        let mut transfers: Vec<_> =
            operations.map(|it| it.map(|(socket, bytes)| Transfer { socket, bytes })).collect();
        let mut results: Vec<_> = transfers.iter().map(|_| None).collect();
        self.0.set(match self.0.take() {
            State::Ready(ring) => {
                ring.run(&mut transfers, &mut results).map_or(State::Off, State::Ready)
            }
            state => state,
        });
        results
    }
}

/// What it costs to enter the kernel and do nothing. The best of a few tries leaves out interruptions.
fn syscall_cost() -> Duration {
    const CALLS: u32 = 16;
    let time_some = |_| {
        let started = Instant::now();
        for _ in 0..CALLS {
            std::hint::black_box(rustix::process::getppid());
        }
        started.elapsed() / CALLS
    };
    (0..8).map(time_some).min().unwrap_or_default()
}
