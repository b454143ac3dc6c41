//! Closing a stream without losing what it accepted.
//!
//! A plain close(2) of a TCP socket with unread input sends a reset, which destroys the reply that is
//! still on its way. So from `close()` on, input is discarded. The outbox goes out, then the FIN,
//! and the socket *lingers* until it is safe to close.

use std::future::poll_fn;
use std::io;
use std::mem::{self, MaybeUninit};
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use phaseloop_executor::driver::next_serial;
use phaseloop_executor::raw::{Abort, Cause, Drain, Kind, Patience};
use phaseloop_timers::real_sleep;
use rustix::net::{Shutdown, sockopt};

use super::write::WriteSide;
use super::{Stream, Transport};
use crate::reactor::{Direction, Interest, reactor};
use crate::{net, sys};

/// A peer that never stops sending gets this many reads a turn.
const DISCARDS_AT_ONCE: usize = 16;
/// Nothing tells us of an acknowledgement, so we look, less often the longer nothing has happened.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// How long a socket's close may take. All are in real time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamLimits {
    /// The close gives up after this long without progress.
    pub stall: Duration,
    /// A peer whose input is being discarded counts as done after a pause of this length.
    pub linger_quiet: Duration,
    /// A peer that never pauses is waited for this long.
    pub linger_total: Duration,
}

impl Default for StreamLimits {
    fn default() -> Self {
        Self {
            stall: Duration::from_secs(60),
            linger_quiet: Duration::from_secs(2),
            linger_total: Duration::from_secs(30),
        }
    }
}

impl Kind for Stream {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.source.wake(Direction::Read);
        self.source.wake(Direction::Write);
        self.send_queued();
        let discarded = self.discard_input() || self.has_unread.get();
        // Once the peer has ended, no input can provoke a reset, and close(2) sends the FIN itself.
        let close_says_it_all =
            self.saw_eof.get() && self.queued() == 0 && !self.may_have_copies.get();
        if self.source.is_closed() || self.has_failed() || close_says_it_all {
            return Drain::Now(self.finish());
        }
        self.begin_end();
        let mut draining = Draining::new(self, discarded);
        match draining.assess() {
            Some(pause) => Drain::later(draining.run(pause)),
            None => Drain::Now(draining.stream.finish()),
        }
    }

    fn abort(&self) -> Abort {
        if self.queued() > 0 {
            self.link.fail_quietly();
        }
        self.destroy(false);
        Abort::CancelTasks
    }

    fn patience(&self) -> Patience {
        Patience::Unlimited
    }

    fn details(&self) -> String {
        let ends = self.source.with_fd(|fd| Ok(net::describe(fd))).unwrap_or_default();
        match self.queued() {
            0 => ends,
            queued => format!("{ends}, {queued} bytes queued"),
        }
    }
}

impl Stream {
    /// Closes the descriptor now. The peer is reset if that loses anything, so that it cannot take a
    /// truncated stream for a whole one.
    pub(super) fn destroy(&self, always_reset: bool) {
        let loses_bytes = self.queued() > 0;
        if self.transport == Transport::Tcp && (always_reset || loses_bytes) {
            drop(
                self.source.with_fd(|fd| Ok(sockopt::set_socket_linger(fd, Some(Duration::ZERO))?)),
            );
        } else {
            self.discard_input();
        }
        // A close that was promised these bytes must not succeed.
        if loses_bytes && !self.link.is_open() {
            self.fail(io::Error::new(
                io::ErrorKind::ConnectionAborted,
                "destroyed with bytes unsent",
            ));
        }
        self.discard_outbox();
        if !self.has_ended() {
            drop(self.write_side.replace(WriteSide::Destroyed));
        }
        self.source.close();
    }

    pub(super) fn stop_lingering(&self) {
        self.discard_input();
        self.source.close();
    }

    fn finish(&self) -> io::Result<()> {
        if matches!(*self.write_side.borrow(), WriteSide::Open) {
            self.settle_endings();
        }
        if self.transport == Transport::Unix && !self.saw_eof.get() {
            // Unread input would reset this peer too, but here we can stop more from coming.
            drop(self.source.with_fd(|fd| Ok(rustix::net::shutdown(fd, Shutdown::Both)?)));
            while self.discard_input() {}
        }
        self.source.close();
        self.result()
    }

    /// Reads and drops a bounded amount of input. True if there was any.
    #[inline]
    fn discard_input(&self) -> bool {
        self.transport.is_socket()
            && !self.saw_eof.get()
            && !self.source.is_closed()
            && self.read_and_drop()
    }

    fn read_and_drop(&self) -> bool {
        let mut sink = [MaybeUninit::uninit(); 32 << 10];
        for reads in 0..DISCARDS_AT_ONCE {
            match self
                .source
                .try_io(Direction::Read, |fd| Ok(self.transport.read(fd, &mut sink)?.len()))
            {
                Ok(1..) => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return reads > 0,
                // A peer that has had everything may leave as abruptly as it likes.
                Err(error) if !self.has_ended() || self.unacknowledged() > 0 => self.fail(error),
                Ok(0) | Err(_) => {}
            }
            self.saw_eof.set(true);
            return reads > 0;
        }
        true
    }

    /// Bytes that the kernel has yet to be rid of, not counting our FIN.
    fn unacknowledged(&self) -> usize {
        let fin = cfg!(target_os = "linux") && self.transport == Transport::Tcp && self.has_ended();
        self.source.with_fd(sys::bytes_in_send_queue).unwrap_or(0).saturating_sub(fin.into())
    }
}

/// A close that has to wait.
struct Draining {
    stream: Rc<Stream>,
    limits: StreamLimits,
    began: Instant,
    last_input: Option<Instant>,
    last_progress: Instant,
    /// The outbox and the kernel's queue, when last looked at.
    backlog: (usize, usize),
    /// Its key among the sockets that only linger.
    lingering_as: Option<u64>,
}

impl Draining {
    fn new(stream: Rc<Stream>, discarded_input: bool) -> Self {
        let now = Instant::now();
        Self {
            stream,
            limits: reactor().streams.limits,
            began: now,
            last_input: discarded_input.then_some(now),
            last_progress: now,
            backlog: (usize::MAX, usize::MAX),
            lingering_as: None,
        }
    }

    async fn run(mut self, mut pause: Duration) -> io::Result<()> {
        loop {
            self.wait(pause).await;
            if self.stream.discard_input() {
                self.last_input = Some(Instant::now());
            }
            match self.assess() {
                Some(next) => pause = next,
                None => return self.stream.finish(),
            }
        }
    }

    /// How long to wait before looking again, or `None` if it is time to close.
    fn assess(&mut self) -> Option<Duration> {
        let stream = self.stream.clone();
        let all_sent = stream.queued() == 0;
        let may_be_reset = stream.transport == Transport::Tcp && !stream.saw_eof.get();
        if stream.source.is_closed() || stream.has_failed() || all_sent && !may_be_reset {
            return None;
        }
        if !stream.transport.is_socket() {
            return Some(Duration::MAX);
        }

        let (now, backlog) = (Instant::now(), (stream.queued(), stream.unacknowledged()));
        let before = mem::replace(&mut self.backlog, backlog);
        if backlog.0 < before.0 || backlog.1 < before.1 {
            self.last_progress = now;
        }
        let pause = if backlog == (0, 0) {
            self.until_input_is_over(now)
        } else {
            self.until_next_look(now)
        };
        if pause.is_some() && all_sent {
            self.offer_for_eviction();
        }
        pause
    }

    fn until_input_is_over(&self, now: Instant) -> Option<Duration> {
        let until_quiet = self.limits.linger_quiet.saturating_sub(now - self.last_input?);
        let until_limit = self.limits.linger_total.saturating_sub(now - self.began);
        Some(until_quiet.min(until_limit)).filter(|left| !left.is_zero())
    }

    fn until_next_look(&self, now: Instant) -> Option<Duration> {
        let (stalled, limit, unsent) =
            (now - self.last_progress, self.limits.stall, self.stream.queued());
        if stalled < limit {
            return Some((stalled / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).min(limit - stalled));
        }
        if unsent > 0 {
            let message =
                format!("the peer took nothing for {limit:?}, with {unsent} bytes unsent");
            self.stream.failure.replace(Some(io::Error::new(io::ErrorKind::TimedOut, message)));
            self.stream.destroy(true);
        }
        None
    }

    fn offer_for_eviction(&mut self) {
        if self.lingering_as.is_none() {
            let key = *self.lingering_as.insert(next_serial());
            reactor().streams.lingering.borrow_mut().insert(key, Rc::downgrade(&self.stream));
        }
    }

    /// Waits for input, for the outbox to move, or for `pause`.
    async fn wait(&self, pause: Duration) {
        let (stream, source) = (&self.stream, &self.stream.source);
        let (mut pause, mut has_waited) = (pin!(real_sleep(pause)), false);
        poll_fn(|cx| {
            let has_emptied = stream.queued() == 0 && self.backlog.0 > 0;
            if mem::replace(&mut has_waited, true) || has_emptied || source.is_closed() {
                return Poll::Ready(());
            }
            let wanted = Interest::new(
                stream.transport.is_socket() && !stream.saw_eof.get(),
                stream.queued() > 0,
            );
            if let Err(error) =
                wanted.directions().try_for_each(|direction| source.park(cx, direction))
            {
                stream.fail(error);
                return Poll::Ready(());
            }
            pause.as_mut().poll(cx)
        })
        .await;
    }
}

impl Drop for Draining {
    fn drop(&mut self) {
        if let Some(key) = self.lingering_as {
            reactor().streams.lingering.borrow_mut().remove(&key);
        }
    }
}
