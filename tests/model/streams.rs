//! Streams against a byte-exact model.
//!
//! Several connections on one loop carry bytes both ways, with writes and reads of any size and kind,
//! in every mode, with cancellations, tiny socket buffers, and peers that close early, reset, panic or
//! meet a deadline. A reader gets the bytes that its peer's writes accepted, in order, and sees a clean
//! end only after all of them, and never after a failure.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::os::unix::net::UnixStream as StdUnixStream;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use futures_util::future::{Either, join, join_all, select};
use phaseloop::net::{OwnedReadHalf, OwnedWriteHalf, TcpSocket, UnixStream};
use phaseloop::prelude::*;
use phaseloop::{Phase, TaskGroup, Test, inspect, spawn, yield_now};
use socket2::SockRef;

use crate::common::pattern;
use crate::common::seeds::{any_magnitude, for_each_seed};

const HIGH_WATER: usize = 64 << 10;
const TINY_BUFFER: u32 = 4096;

/// The most reads that one poll phase has finished, on any seed.
static LARGEST_BATCH: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// By turn, how many reads that had to wait were finished in its poll phase.
    static BATCHES: RefCell<BTreeMap<u64, usize>> = RefCell::default();
}

#[test]
fn streams_deliver_exactly_the_bytes_that_they_accepted() {
    for_each_seed(16, |mut rng| {
        Test::new().leak_check(true).run(async {
            let mut conversations = Vec::new();
            for _ in 0..rng.u8(3..10) {
                conversations.push(connect(rng.fork()).await);
            }
            // They start together, so that many are written, and then are ready, in one pass.
            join_all(conversations.into_iter().map(spawn))
                .await
                .into_iter()
                .for_each(Result::unwrap);
            assert_eq!(inspect::metrics().bytes_unsent, 0);
        });
        LARGEST_BATCH.fetch_max(BATCHES.take().into_values().max().unwrap_or(0), Relaxed);
    });
    assert!(LARGEST_BATCH.load(Relaxed) >= 3, "no pass had several connections ready");
}

async fn connect(mut rng: Rng) -> impl Future<Output = ()> {
    let is_tiny = rng.bool();
    if rng.u8(..3) == 0 {
        let (one, other) = StdUnixStream::pair().unwrap();
        let [one, other] = [one, other].map(|socket| {
            if is_tiny {
                SockRef::from(&socket).set_send_buffer_size(TINY_BUFFER as usize).unwrap();
            }
            UnixStream::from_std(socket).unwrap().split()
        });
        return Either::Left(converse(rng, one, other, false, false));
    }
    let [listening, connecting] = [(); 2].map(|()| {
        let socket = TcpSocket::new_v4().unwrap();
        if is_tiny {
            socket.set_send_buffer_size(TINY_BUFFER).unwrap();
            socket.set_recv_buffer_size(TINY_BUFFER).unwrap();
        }
        socket
    });
    listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let listener = listening.listen(1).unwrap();
    let one = connecting.connect(listener.local_addr().unwrap()).await.unwrap();
    let (other, _) = listener.accept().await.unwrap();
    let (one, other, is_client) = if rng.bool() { (one, other, true) } else { (other, one, false) };
    Either::Right(converse(rng, one.split(), other.split(), true, is_client))
}

/// What one side does once it has written its last byte. Its peer always ends politely.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Parting {
    /// Sends the FIN, and reads to the end.
    End,
    /// Closes, whatever is still coming in.
    Close,
    Destroy,
    Reset,
    /// Its task panics, as far as it has got.
    Panic,
    /// Its task meets a deadline, as far as it has got.
    Deadline,
}

type Halves<S> = (OwnedReadHalf<S>, OwnedWriteHalf<S>);

async fn converse<S: 'static>(
    mut rng: Rng,
    one: Halves<S>,
    peer: Halves<S>,
    is_tcp: bool,
    is_client: bool,
) {
    use Parting::{Close, Deadline, Destroy, End, Panic, Reset};
    let parting =
        rng.choice([End, End, End, Close, Close, Destroy, Reset, Panic, Deadline]).unwrap();
    let (out, back) = (Flow::new(&mut rng), Flow::new(&mut rng));
    let (one, peer) = join(
        take_part(rng.fork(), one, &out, &back, parting),
        take_part(rng.fork(), peer, &back, &out, End),
    )
    .await;

    let story = format!("{parting:?} (TCP: {is_tcp}): {one:?}, {peer:?}");
    let peer_got_all = out.received.get() == out.bytes.len();
    match parting {
        End => {
            assert!(one.is_clean() && peer.is_clean(), "{story}");
            assert!(peer_got_all && back.received.get() == back.bytes.len(), "{story}");
        }
        Close => {
            // One that has nothing to protect resets the peer if input goes unread.
            let may_reset = is_client || out.bytes.is_empty();
            assert!(one.wrote.is_ok() && peer_got_all, "{story}");
            assert!(peer.read.is_ok() || may_reset, "{story}");
        }
        Panic => assert!(peer_got_all && (!is_tcp || peer.read.is_err()), "{story}"),
        // A Unix socket has no way to say that it was cut short.
        Destroy => assert!(!is_tcp || peer.read.is_err() || peer_got_all, "{story}"),
        Reset | Deadline => assert!(!is_tcp || peer.read.is_err(), "{story}"),
    }
}

#[derive(Debug)]
struct Outcome {
    wrote: io::Result<()>,
    read: io::Result<()>,
    closed: io::Result<()>,
}

impl Outcome {
    fn is_clean(&self) -> bool {
        self.wrote.is_ok() && self.read.is_ok() && self.closed.is_ok()
    }
}

async fn take_part<S: 'static>(
    mut rng: Rng,
    (mut reader, mut writer): Halves<S>,
    out: &Rc<Flow>,
    back: &Rc<Flow>,
    parting: Parting,
) -> Outcome {
    let (out, back, mut reading_rng) = (out.clone(), back.clone(), rng.fork());
    let reading = spawn(async move { (back.receive(&mut reading_rng, &mut reader).await, reader) });
    let (group, mut deadline_rng) = (TaskGroup::new(), rng.fork());
    let writing = group.spawn(async move {
        writer.set_queueing(rng.bool());
        if let Err(error) = out.send(&mut rng, &mut writer).await {
            assert!(writer.flush().await.is_err(), "a failure must be sticky");
            return Err(error);
        }
        match (parting, rng.u8(..3)) {
            (Parting::End, 0) => writer.end().await,
            (Parting::End, 1) => writer.shutdown().await,
            (Parting::End, _) => Ok(()),
            (Parting::Close, _) => writer.close().await,
            (Parting::Destroy, _) => writer.destroy().await,
            (Parting::Reset, _) => writer.reset().await,
            (Parting::Panic, _) => std::panic::resume_unwind(Box::new("as planned")),
            (Parting::Deadline, _) => std::future::pending().await,
        }
    });
    if parting == Parting::Deadline {
        for _ in 0..any_magnitude(&mut deadline_rng, 6) {
            yield_now().await;
        }
        assert!(group.close().within(std::time::Duration::ZERO).await.is_err());
    }
    let wrote = match writing.await {
        Err(_) if matches!(parting, Parting::Panic | Parting::Deadline) => Ok(()),
        ended => ended.unwrap(),
    };
    let (read, reader) = reading.await.unwrap();
    let closed = reader.close().await;
    assert_eq!(Phase::current(), Some(Phase::Closing));
    assert!(wrote.is_ok() || closed.is_err(), "a close succeeded after {wrote:?}");
    Outcome { wrote, read, closed }
}

/// One direction of a connection.
struct Flow {
    bytes: Vec<u8>,
    accepted: Cell<usize>,
    received: Cell<usize>,
}

impl Flow {
    fn new(rng: &mut Rng) -> Rc<Self> {
        let length = if rng.bool() { rng.usize(..300_000) } else { any_size(rng) - 1 };
        Rc::new(Self { bytes: pattern(length), accepted: Cell::new(0), received: Cell::new(0) })
    }

    async fn send<S>(&self, rng: &mut Rng, writer: &mut OwnedWriteHalf<S>) -> io::Result<()> {
        while let rest @ [_, ..] = &self.bytes[self.accepted.get()..] {
            let chunk = &rest[..any_size(rng).min(rest.len())];
            let queued = writer.queued_bytes();
            let count = match rng.u8(..12) {
                0..4 => writer.write(chunk).await?,
                4..6 => give_up_on(rng, writer.write(chunk)).await.unwrap_or(Ok(0))?,
                6..8 => writer.write_vectored(&slices_of(rng, chunk)).await?,
                8..10 => {
                    let count = unless_blocked(writer.try_write(chunk))?;
                    assert!(count.is_none_or(|count| count == chunk.len()), "all or nothing");
                    self.accepted.update(|accepted| accepted + count.unwrap_or(0));
                    writer.writable().await?;
                    continue;
                }
                10 => give_up_on(rng, writer.flush()).await.unwrap_or(Ok(())).map(|()| 0)?,
                _ => {
                    writer.set_batching(rng.u8(..4) > 0);
                    writer.set_queueing(rng.bool());
                    0
                }
            };
            self.accepted.update(|accepted| accepted + count);
            assert!(writer.queued_bytes() <= queued.max(HIGH_WATER), "the queue passed its mark");
            dawdle(rng).await;
        }
        Ok(())
    }

    /// `Ok` is a clean end of the stream.
    async fn receive<S>(&self, rng: &mut Rng, reader: &mut OwnedReadHalf<S>) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 17];
        loop {
            let (room, turn) = (&mut buffer[..any_size(rng)], phaseloop::turn());
            let count = match rng.u8(..10) {
                0..4 => Some(reader.read(room).await?),
                4..6 => give_up_on(rng, reader.read(room)).await.transpose()?,
                6..8 => {
                    let lent = reader.fill_buf().await?;
                    let count = lent.len().min(room.len());
                    room[..count].copy_from_slice(&lent[..count]);
                    reader.consume(count);
                    Some(count)
                }
                8 => {
                    reader.readable().await?;
                    unless_blocked(reader.try_read(room))?
                }
                _ => {
                    let count = reader.peek(room).await?;
                    self.check_next(&room[..count]);
                    None
                }
            };
            if phaseloop::turn() != turn && Phase::current() == Some(Phase::Poll) {
                BATCHES.with_borrow_mut(|all| *all.entry(phaseloop::turn()).or_default() += 1);
            }
            match count {
                Some(0) => return Ok(()),
                Some(count) => {
                    self.check_next(&room[..count]);
                    self.received.update(|received| received + count);
                }
                None => {}
            }
            dawdle(rng).await;
        }
    }

    fn check_next(&self, got: &[u8]) {
        let at = self.received.get();
        assert!(at + got.len() <= self.accepted.get(), "bytes arrived that no write accepted");
        assert!(self.bytes[at..].starts_with(got), "wrong bytes after {at}");
    }
}

fn any_size(rng: &mut Rng) -> usize {
    any_magnitude(rng, 17) as usize + 1
}

/// Some are empty, and there can be more than one system call takes.
fn slices_of<'a>(rng: &mut Rng, mut bytes: &'a [u8]) -> Vec<IoSlice<'a>> {
    let longest = (bytes.len() >> rng.u8(..7)) + 1;
    let mut slices = Vec::new();
    while !bytes.is_empty() {
        let (slice, rest) = bytes.split_at(rng.usize(..=longest).min(bytes.len()));
        slices.push(IoSlice::new(slice));
        bytes = rest;
    }
    slices
}

fn unless_blocked(result: io::Result<usize>) -> io::Result<Option<usize>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

/// Polls `operation`, and drops it in some later phase, even if it has been woken meanwhile.
async fn give_up_on<F: Future>(rng: &mut Rng, operation: F) -> Option<F::Output> {
    let phase = rng.choice(Phase::ALL).unwrap();
    match select(phase.next(), pin!(operation)).await {
        Either::Left(_) => None,
        Either::Right((output, _)) => Some(output),
    }
}

async fn dawdle(rng: &mut Rng) {
    match rng.u8(..8) {
        0 => yield_now().await,
        1 => Phase::Check.next().await,
        _ => {}
    }
}
