//! Writing. Small writes gather in the outbox and go out together when the pass ends. Large ones go
//! straight to the kernel, behind whatever is queued.

use std::io::{self, IoSlice};
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use phaseloop_executor::driver::{bytes_dequeued, bytes_queued};
use phaseloop_executor::raw::{Cost, spend};

use super::{Buffer, Stream, WriteSide, refuse};
use crate::reactor::{Direction, Interest, Source, reactor};

/// With this much queued, writes wait.
const HIGH_WATER: usize = 64 << 10;
/// From this size on, the copy would cost more than the system call that it might save.
const LARGE: usize = 32 << 10;
const MOST_SLICES: usize = 64;

/// What came of one offer to the kernel.
pub(super) struct Sent {
    made_room: bool,
    beyond_outbox: usize,
    error: Option<io::Error>,
}

impl Stream {
    #[inline]
    pub(super) fn poll_write(
        self: &Rc<Self>,
        cx: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Err(error) = self.check_writable() {
            return refuse(cx, error);
        }
        let total = slices.iter().fold(0, |total: usize, slice| total.saturating_add(slice.len()));
        if total == 0 || self.can_batch(total) {
            ready!(spend(cx, Cost::Copy));
            return Poll::Ready(Ok(self.enqueue(slices, total)));
        }
        self.poll_write_through(cx, slices)
    }

    fn poll_write_through(
        self: &Rc<Self>,
        cx: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(spend(cx, Cost::Syscall));
        let sent = if self.source.may_be_ready(Direction::Write) { self.send(slices) } else { 0 };
        if sent > 0 {
            return Poll::Ready(Ok(sent));
        }
        self.check()?;
        let room =
            if self.transport.has_queue() { HIGH_WATER.saturating_sub(self.queued()) } else { 0 };
        if room > 0 {
            return Poll::Ready(Ok(self.enqueue(slices, room)));
        }
        self.source.park(cx, Direction::Write)?;
        Poll::Pending
    }

    /// Accepts all of `bytes` or none, so the outbox can pass the high-water mark by one message.
    pub(super) fn try_write(self: &Rc<Self>, bytes: &[u8]) -> io::Result<usize> {
        self.check_writable()?;
        let at_once = !bytes.is_empty() && !self.can_batch(bytes.len());
        let sent = if at_once { self.send(&[IoSlice::new(bytes)]) } else { 0 };
        self.check()?;
        if at_once && self.queued() >= HIGH_WATER {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        Ok(sent + self.enqueue(&[IoSlice::new(&bytes[sent..])], usize::MAX))
    }

    /// Ready when [`try_write`](Self::try_write) would not give `WouldBlock`.
    pub(super) fn poll_writable(self: &Rc<Self>, cx: &Context<'_>) -> Poll<io::Result<()>> {
        if self.queued() < HIGH_WATER {
            return spend(cx, Cost::Copy).map(Ok);
        }
        self.source.park(cx, Direction::Write)?;
        Poll::Pending
    }

    pub(super) fn poll_flush(self: &Rc<Self>, cx: &Context<'_>) -> Poll<io::Result<()>> {
        ready!(spend(cx, if self.queued() > 0 { Cost::Syscall } else { Cost::Copy }));
        self.send_queued();
        self.check_delivered()?;
        if self.queued() > 0 {
            self.source.park(cx, Direction::Write)?;
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn set_batching(self: &Rc<Self>, on: bool) {
        self.batching.set(on);
        self.send_queued();
    }

    #[inline]
    pub(super) fn queued(&self) -> usize {
        self.outbox.borrow().len()
    }

    #[inline]
    fn can_batch(&self, size: usize) -> bool {
        self.batching.get() && size < LARGE && self.queued() + size <= HIGH_WATER
    }

    #[inline]
    fn check_writable(&self) -> io::Result<()> {
        self.check()?;
        match *self.write_side.borrow() {
            WriteSide::Open if self.link.is_open() => Ok(()),
            _ => Err(io::Error::new(
                io::ErrorKind::BrokenPipe,
                "the stream has been ended or closed",
            )),
        }
    }

    /// Fails if an outbox that is empty may be so for any reason but that it was sent.
    pub(super) fn check_delivered(&self) -> io::Result<()> {
        self.check()?;
        match *self.write_side.borrow() {
            WriteSide::Destroyed => Err(Source::closed_error()),
            _ => Ok(()),
        }
    }

    // ---- The outbox ----

    /// Copies in up to `most` bytes, and says how many.
    #[inline]
    fn enqueue(self: &Rc<Self>, slices: &[IoSlice<'_>], most: usize) -> usize {
        let mut outbox = self.outbox.borrow_mut();
        let before = outbox.len();
        for slice in slices.iter().filter(|slice| !slice.is_empty()) {
            if outbox.is_empty() {
                *outbox = Buffer::holding(reactor().streams.write_buffers.take());
            }
            let room = most - (outbox.len() - before);
            outbox.push(&slice[..slice.len().min(room)]);
        }
        let added = outbox.len() - before;
        drop(outbox);
        bytes_queued(added);
        if before == 0 && added > 0 {
            reactor().streams.send_when_pass_ends(self);
        }
        added
    }

    pub(super) fn send_queued(self: &Rc<Self>) {
        if self.queued() > 0 {
            self.send(&[]);
        }
    }

    /// Offers the kernel the outbox and then `more`, in one call. Gives how much of `more` it took.
    fn send(self: &Rc<Self>, more: &[IoSlice<'_>]) -> usize {
        let outbox = self.outbox.borrow();
        let write = |slices: &[IoSlice<'_>]| {
            self.source.try_io(Direction::Write, |fd| self.transport.write(fd, slices))
        };
        let more = &more[more.iter().take_while(|slice| slice.is_empty()).count()..];
        let more = &more[..more.len().min(MOST_SLICES)];
        let written = match (outbox.bytes(), more) {
            ([], more) => write(more),
            (queued, []) => write(&[IoSlice::new(queued)]),
            (queued, more) => write(&[&[IoSlice::new(queued)], more].concat()),
        };
        drop(outbox);
        let sent = self.note_sent(written);
        let beyond_outbox = sent.beyond_outbox;
        self.follow_up(sent);
        beyond_outbox
    }

    /// Takes what the kernel took out of the outbox. This wakes nobody.
    pub(super) fn note_sent(&self, written: io::Result<usize>) -> Sent {
        let (written, error) = match written {
            Ok(written) => (written, None),
            Err(error) => (0, Some(error).filter(|it| it.kind() != io::ErrorKind::WouldBlock)),
        };
        let from_outbox = written.min(self.queued());
        if from_outbox > 0 {
            self.dequeue(from_outbox);
        }
        Sent { made_room: from_outbox > 0, beyond_outbox: written - from_outbox, error }
    }

    pub(super) fn follow_up(self: &Rc<Self>, sent: Sent) {
        if let Some(error) = sent.error {
            return self.fail(error);
        }
        if self.queued() > 0 {
            self.source.clear_ready(Interest::WRITABLE);
            if let Err(error) = self.source.watch(Interest::WRITABLE) {
                return self.fail(error);
            }
        }
        if sent.made_room {
            self.source.wake(Direction::Write);
            self.end_if_sent();
        }
    }

    pub(super) fn send_at_exit(&self) {
        if let Some(outbox) = self.outbox.try_borrow().ok().filter(|outbox| !outbox.is_empty()) {
            drop(
                self.source.with_fd(|fd| self.transport.write(fd, &[IoSlice::new(outbox.bytes())])),
            );
        }
    }

    #[inline]
    fn dequeue(&self, count: usize) {
        bytes_dequeued(count);
        if let Some(memory) = self.outbox.borrow_mut().consume(count) {
            reactor().streams.write_buffers.give(memory);
        }
    }

    pub(super) fn discard_outbox(&self) {
        self.dequeue(self.queued());
    }
}
