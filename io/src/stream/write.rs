//! Writing, and the FIN that ends it.
//!
//! ```text
//! write ---> the queue ---> the kernel ---> the peer
//!            if asked for   holds a burst
//! ```
//!
//! Both the queue and the kernel are flushed when the pass ends. Bytes wait in the queue only after
//! `set_queueing(true)`, or if they are the rest of a message that `try_write` took whole. While it has
//! any, either the stream is due to be flushed or its socket is watched for room.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;
use phaseloop_executor::raw::{Cost, Flush, current_pass, flush_later, spend};

use super::burst::Burst;
use super::{Protocol, Stream};
use crate::buffer::{Buffer, WRITE_POOL};
use crate::input::refuse;
use crate::reactor::{Direction, EventHandler, Interest, Ready, closed_error};
use crate::socket::{CAN_HOLD, Socket};

/// With this much queued, writes wait.
const HIGH_WATER: usize = 64 << 10;
/// From this size on, a copy into the queue would cost more than the system call that it might save.
const LARGE: usize = 32 << 10;

thread_local! {
    /// What this loop's streams have ever queued, and what they hold now.
    static QUEUED_BYTES: Cell<(u64, usize)> = const { Cell::new((0, 0)) };
}

pub(crate) fn queued_bytes() -> (u64, usize) {
    QUEUED_BYTES.get()
}

pub(crate) fn reset_queued_bytes() {
    QUEUED_BYTES.take();
}

#[derive(Default)]
pub(super) struct Output {
    queue: RefCell<Buffer>,
    side: RefCell<WriteSide>,
    /// What the kernel has taken, in all.
    pub(super) sent: Cell<u64>,
    burst: Cell<Burst>,
    queueing: Cell<bool>,
    unbatched: Cell<bool>,
    /// `TCP_NODELAY`, once we have had to know.
    nodelay: Cell<Option<bool>>,
    is_held: Cell<bool>,
    is_flush_due: Cell<bool>,
    /// A user's own call has found the kernel full, and room in the queue is no use to it.
    awaits_the_kernel: Cell<bool>,
}

#[derive(Default)]
enum WriteSide {
    #[default]
    Open,
    /// The FIN follows the queue, and these wait to hear of it.
    Ending(Vec<oneshot::Sender<io::Result<()>>>),
    Ended,
    /// The descriptor went before the FIN could.
    Destroyed,
}

impl Stream {
    #[inline]
    pub(crate) fn poll_write(
        self: &Rc<Self>,
        cx: &Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Err(error) = self.check_writable() {
            return refuse(cx, error);
        }
        let total = total_len(slices);
        if total == 0 || self.belongs_in_queue(total) {
            ready!(spend(cx, Cost::Copy));
            return Poll::Ready(Ok(self.enqueue(slices, 0..total)));
        }
        ready!(spend(cx, Cost::Syscall));
        let has_room = self.socket.source.may_be_ready(Direction::Write);
        match if has_room { self.send(slices, true) } else { 0 } {
            0 => self.check()?,
            sent => return Poll::Ready(Ok(sent)),
        }
        if self.output.queueing.get() && self.has_room() {
            return Poll::Ready(Ok(self.enqueue(slices, 0..total.min(HIGH_WATER - self.queued()))));
        }
        self.socket.source.park(cx, Interest::WRITABLE)?;
        Poll::Pending
    }

    /// Writes by a call that the queue cannot stand in for, once the queue has gone.
    pub(crate) fn poll_send_with(
        self: &Rc<Self>,
        cx: &Context<'_>,
        send: impl Fn(&Socket) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        if let Err(error) = self.check_writable() {
            return refuse(cx, error);
        }
        if self.queued() > 0 {
            ready!(self.poll_flush(cx))?;
        }
        let sent = ready!(self.socket.source.poll_io(cx, Direction::Write, || send(&self.socket)));
        match sent {
            // Counted as part of a burst, so that the next header is held for its file.
            Ok(1..) => {
                self.count_write();
                self.note_custom_write();
            }
            // Any other error is about what was to be sent, and not about the connection.
            Err(error) if is_connection_error(&error) => {
                self.fail(error);
                return Poll::Ready(self.check().map(|()| 0));
            }
            _ => {}
        }
        Poll::Ready(sent)
    }

    /// Accepts the whole message or none of it, so the queue can pass its limit by one message.
    pub(crate) fn try_write(self: &Rc<Self>, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.check_writable()?;
        let (total, mut sent) = (total_len(slices), 0);
        if total > 0 && !self.belongs_in_queue(total) {
            sent = self.send(slices, true);
            self.check()?;
            if !self.has_room() {
                return Err(io::ErrorKind::WouldBlock.into());
            }
        }
        Ok(sent + self.enqueue(slices, sent..total))
    }

    /// Whether [`try_write`](Self::try_write) would accept a message.
    fn has_room(&self) -> bool {
        self.queued() < HIGH_WATER
    }

    pub(super) fn is_writable(&self) -> bool {
        let is_full = !self.socket.source.may_be_ready(Direction::Write) && !self.has_failed();
        self.output.awaits_the_kernel.update(|awaits| awaits && is_full);
        self.has_room() && !self.output.awaits_the_kernel.get()
    }

    #[inline]
    pub(crate) fn poll_flush(self: &Rc<Self>, cx: &Context<'_>) -> Poll<io::Result<()>> {
        ready!(spend(cx, if self.queued() > 0 { Cost::Syscall } else { Cost::Copy }));
        if self.queued() > 0 {
            self.send(&[], true);
        }
        if !self.update_burst(Burst::flush) {
            self.push();
        }
        self.check_delivered()?;
        if self.queued() > 0 {
            self.socket.source.park(cx, Interest::WRITABLE)?;
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    pub(crate) fn set_batching(self: &Rc<Self>, on: bool) {
        self.output.unbatched.set(!on);
        self.send_everything();
    }

    pub(crate) fn set_queueing(self: &Rc<Self>, on: bool) {
        self.output.queueing.set(on);
        self.send_everything();
    }

    pub(crate) fn set_nodelay(self: &Rc<Self>, on: bool) -> io::Result<()> {
        self.send_everything();
        self.output.nodelay.take();
        self.socket.with_options(|socket| socket.set_tcp_nodelay(on))
    }

    #[inline]
    fn check_writable(&self) -> io::Result<()> {
        self.check()?;
        if self.is_write_side_open() && self.link.is_open() {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::BrokenPipe, "the stream has been ended or closed"))
    }

    /// Fails if a queue that is empty may be so for any reason but that it was sent.
    fn check_delivered(&self) -> io::Result<()> {
        self.check()?;
        match *self.output.side.borrow() {
            WriteSide::Destroyed => Err(closed_error()),
            _ => Ok(()),
        }
    }

    // ---- To the kernel ----

    /// Offers the kernel the queue and then `more`, in one call. Gives how much of `more` it took.
    #[inline]
    fn send(self: &Rc<Self>, more: &[IoSlice<'_>], may_hold: bool) -> usize {
        let more = &more[more.iter().take_while(|slice| slice.is_empty()).count()..];
        let hold = may_hold && self.count_write();
        let queue = self.output.queue.borrow();
        let send = |slices: &[IoSlice<'_>]| {
            self.socket.source.try_io(Direction::Write, || self.socket.send(slices, hold))
        };
        let (queued, result) = match (queue.bytes(), more) {
            ([], more) => (0, send(more)),
            (queued, []) => (queued.len(), send(&[IoSlice::new(queued)])),
            (queued, more) => (queued.len(), send(&[&[IoSlice::new(queued)], more].concat())),
        };
        drop(queue);
        let sent = match result {
            Ok(sent) => sent,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            Err(error) => {
                self.fail(error);
                return 0;
            }
        };
        if sent > 0 {
            self.output.sent.update(|total| total + sent as u64);
            self.has_read_since_write.update(|has_read| has_read && sent <= queued);
            self.output.is_held.set(hold);
            if hold {
                self.flush_when_pass_ends();
            }
        }
        if queued > 0 {
            self.after_sending_queue(sent.min(queued));
        }
        sent.saturating_sub(queued)
    }

    /// We cannot know how much a user's own call wrote, and the close only needs to know that it did.
    pub(super) fn note_custom_write(&self) {
        self.output.sent.update(|total| total + 1);
        self.has_read_since_write.set(false);
    }

    pub(super) fn note_custom_refusal(&self) {
        self.output.awaits_the_kernel.set(true);
    }

    /// Counts a write, and says whether the kernel should hold it.
    #[inline]
    fn count_write(&self) -> bool {
        CAN_HOLD
            && self.protocol == Protocol::Tcp
            && !self.output.unbatched.get()
            && current_pass().is_some_and(|pass| self.update_burst(|burst| burst.write(pass)))
            && (self.output.is_held.get() || self.has_nodelay())
    }

    #[inline]
    fn update_burst(&self, update: impl FnOnce(&mut Burst) -> bool) -> bool {
        let mut burst = self.output.burst.get();
        let more_will_follow = update(&mut burst);
        self.output.burst.set(burst);
        more_will_follow
    }

    /// A push turns `TCP_NODELAY` on, so it must be on already. A borrower may change it at any time.
    fn has_nodelay(&self) -> bool {
        let known = self.output.nodelay.get().filter(|_| !self.socket.source.was_lent());
        let ask = || self.socket.with_options(socket2::Socket::tcp_nodelay).unwrap_or(false);
        self.output.nodelay.set(Some(known.unwrap_or_else(ask)));
        self.output.nodelay.get() == Some(true)
    }

    pub(super) fn push(&self) {
        if self.output.is_held.take() {
            // This fails only if the connection is over, which the next call will say.
            drop(self.socket.push());
        }
    }

    /// Holds nothing back, as far as the kernel has room.
    pub(super) fn send_everything(self: &Rc<Self>) {
        if self.queued() > 0 {
            self.send(&[], false);
        }
        self.push();
    }

    #[inline]
    fn flush_when_pass_ends(self: &Rc<Self>) {
        if !self.output.is_flush_due.replace(true) {
            flush_later(self.clone());
        }
    }

    // ---- The queue ----

    #[inline]
    pub(crate) fn queued(&self) -> usize {
        self.output.queue.borrow().len()
    }

    #[inline]
    fn belongs_in_queue(&self, size: usize) -> bool {
        self.output.queueing.get()
            && !self.output.unbatched.get()
            && size < LARGE
            && self.queued() + size <= HIGH_WATER
    }

    /// Copies in this part of the slices, and gives its length.
    #[inline]
    fn enqueue(self: &Rc<Self>, slices: &[IoSlice<'_>], part: std::ops::Range<usize>) -> usize {
        if part.is_empty() {
            return 0;
        }
        let mut queue = self.output.queue.borrow_mut();
        if queue.is_empty() {
            *queue = Buffer::holding(WRITE_POOL.take());
        }
        let mut at = 0;
        for slice in slices {
            let within = |offset: usize| offset.saturating_sub(at).min(slice.len());
            queue.push(&slice[within(part.start)..within(part.end)]);
            at += slice.len();
        }
        drop(queue);
        let (ever, now) = QUEUED_BYTES.get();
        QUEUED_BYTES.set((ever + part.len() as u64, now + part.len()));
        self.has_read_since_write.set(false);
        self.flush_when_pass_ends();
        part.len()
    }

    fn after_sending_queue(self: &Rc<Self>, sent: usize) {
        self.dequeue(sent);
        if self.queued() > 0 {
            self.socket.source.expect_to_block(Direction::Write);
            if let Err(error) = self.socket.source.watch(Interest::WRITABLE) {
                return self.fail(error);
            }
        }
        if sent > 0 {
            self.socket.source.wake(Direction::Write);
            self.end_if_sent();
        }
    }

    fn dequeue(&self, count: usize) {
        let (ever, now) = QUEUED_BYTES.get();
        QUEUED_BYTES.set((ever, now - count));
        if let Some(memory) = self.output.queue.borrow_mut().consume(count) {
            WRITE_POOL.give(memory);
        }
    }

    pub(super) fn discard_queue(&self) {
        self.dequeue(self.queued());
    }

    // ---- The FIN ----

    /// Sends the queue, and then the FIN.
    pub(crate) fn begin_end(self: &Rc<Self>) {
        if self.is_write_side_open() {
            self.output.side.replace(WriteSide::Ending(Vec::new()));
            if self.queued() > 0 {
                self.send(&[], false);
            }
            self.end_if_sent();
        }
    }

    pub(crate) fn poll_shutdown(self: &Rc<Self>, cx: &Context<'_>) -> Poll<io::Result<()>> {
        self.begin_end();
        self.poll_flush(cx)
    }

    pub(super) fn end(self: &Rc<Self>) -> Ending {
        self.begin_end();
        if let WriteSide::Ending(waiting) = &mut *self.output.side.borrow_mut() {
            let (sender, receiver) = oneshot::channel();
            waiting.retain(|sender| !sender.is_canceled());
            waiting.push(sender);
            return Ending(receiver);
        }
        Ending::ready(self.check_delivered())
    }

    fn end_if_sent(&self) {
        if self.queued() > 0 || !matches!(*self.output.side.borrow(), WriteSide::Ending(_)) {
            return;
        }
        // The FIN takes what is held along with it.
        self.output.is_held.set(false);
        let failure = match self.socket.shutdown(Shutdown::Write) {
            // The connection is over. If that was not by agreement, the socket has the reason.
            Err(error) if error.kind() == io::ErrorKind::NotConnected => {
                self.socket.take_error().unwrap_or_else(Some)
            }
            result => result.err(),
        };
        failure.map_or_else(|| self.report_end(), |error| self.fail(error));
    }

    #[inline]
    pub(super) fn is_write_side_open(&self) -> bool {
        matches!(*self.output.side.borrow(), WriteSide::Open)
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(*self.output.side.borrow(), WriteSide::Ended)
    }

    /// Tells those who wait for the FIN that it has gone, or why it has not.
    pub(super) fn report_end(&self) {
        if let WriteSide::Ending(waiting) = self.output.side.replace(WriteSide::Ended) {
            let listening = waiting.into_iter().filter(|sender| !sender.is_canceled());
            listening.for_each(|sender| drop(sender.send(self.check())));
        }
    }

    /// There will be no FIN.
    pub(super) fn abandon_output(&self) {
        self.discard_queue();
        if !self.has_ended() {
            drop(self.output.side.replace(WriteSide::Destroyed));
        }
    }
}

fn is_connection_error(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut)
}

#[inline]
fn total_len(slices: &[IoSlice<'_>]) -> usize {
    slices.iter().fold(0, |total: usize, slice| total.saturating_add(slice.len()))
}

impl Flush for Stream {
    fn flush(self: Rc<Self>) {
        self.output.is_flush_due.set(false);
        self.send_everything();
    }
}

impl EventHandler for Stream {
    #[inline]
    fn on_ready(self: Rc<Self>, ready: Ready) -> Interest {
        if ready.is_writable() && self.queued() > 0 {
            self.send(&[], false);
        }
        Interest::new(false, self.queued() > 0)
    }
}

/// A half-close that has started. It is ready once the kernel has every byte and the FIN: Node's
/// `finish` event.
///
/// # Cancelling
///
/// Dropping this stops nothing.
#[derive(Debug)]
pub struct Ending(oneshot::Receiver<io::Result<()>>);

impl Ending {
    pub(super) fn ready(result: io::Result<()>) -> Self {
        let (sender, receiver) = oneshot::channel();
        drop(sender.send(result));
        Self(receiver)
    }
}

impl Future for Ending {
    type Output = io::Result<()>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(spend(cx, Cost::Check));
        Pin::new(&mut self.0).poll(cx).map(|result| result.unwrap_or_else(|_| Err(closed_error())))
    }
}
