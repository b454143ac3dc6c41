//! A close that has to wait: for the queue, for acknowledgements, or for the peer to stop sending.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;
use std::{io, mem};

use phaseloop_timers::{Instant, real_now, real_sleep};

use super::Stream;
use super::close::Plan;
use crate::eviction::Candidate;
use crate::reactor::Interest;

/// Nothing tells us of an acknowledgement, so we look, less often the longer nothing has happened.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A receiver takes more only when it has read most of its buffer, so a slow one seems to stall. It
/// earns the stall limit once for every this many bytes that it takes, up to four at a time.
const BYTES_FOR_ONE_LIMIT: u64 = 32 << 10;
const MOST_LIMITS: u32 = 4;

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

impl StreamLimits {
    /// The builder's defaults.
    pub const DEFAULT: Self = Self {
        stall: Duration::from_secs(60),
        linger_quiet: Duration::from_secs(2),
        linger_total: Duration::from_secs(30),
    };
}

thread_local! {
    static LIMITS: Cell<StreamLimits> = const { Cell::new(StreamLimits::DEFAULT) };
}

pub(crate) fn set_limits(limits: StreamLimits) {
    LIMITS.set(limits);
}

pub(super) struct Lingering {
    stream: Rc<Stream>,
    plan: Plan,
    began: Instant,
    /// Set once any input has been discarded.
    last_input: Option<Instant>,
    last_progress: Instant,
    /// Until when the peer may just be reading what it has taken.
    may_be_reading_until: Instant,
    /// What the peer had yet to take, when last looked at.
    unacknowledged: u64,
    candidate: Candidate,
}

impl Lingering {
    pub(super) fn new(stream: Rc<Stream>, plan: Plan) -> Self {
        let (now, written) = (real_now(), stream.output.sent.get() + stream.queued() as u64);
        Self {
            plan,
            began: now,
            last_input: stream.has_unread.get().then_some(now),
            last_progress: now,
            may_be_reading_until: now,
            unacknowledged: written.max(stream.unacknowledged().unwrap_or(0) as u64),
            candidate: Candidate::default(),
            stream,
        }
    }

    pub(super) async fn run(mut self) -> io::Result<()> {
        while let Some(pause) = self.next_pause() {
            self.sleep(pause).await;
            if self.stream.discard_input() {
                self.last_input = Some(real_now());
            }
        }
        self.stream.finish(self.plan)
    }

    /// How long to wait before looking again, or `None` if it is time to close.
    fn next_pause(&mut self) -> Option<Duration> {
        let (stream, limits, now) = (self.stream.clone(), LIMITS.get(), real_now());
        if stream.can_finish(self.plan) || self.finds_connection_over() {
            return None;
        }
        let (unacknowledged, unsent) = (stream.unacknowledged(), stream.queued());
        let has_grown =
            self.note_unacknowledged(unacknowledged.unwrap_or(unsent) as u64, now, limits.stall);
        let give_up_at = match (unacknowledged, self.last_input) {
            // A duplicate is writing, so our close will not be the last.
            _ if has_grown && unsent == 0 => now,
            (Some(0), input) => {
                (input? + limits.linger_quiet).min(self.began + limits.linger_total)
            }
            // The kernel cannot say what is acknowledged, so the reset comes after a short pause.
            (None, _) if self.plan == Plan::Reset => self.last_progress + limits.linger_quiet,
            // Giving up costs nothing: the kernel goes on sending.
            (_, None) if unsent == 0 && self.plan != Plan::Reset => {
                self.last_progress + limits.stall
            }
            _ => self.may_be_reading_until.max(self.last_progress + limits.stall),
        };
        if now >= give_up_at {
            if unsent > 0 {
                let stall = limits.stall;
                let why =
                    format!("the peer took nothing for {stall:?}, with {unsent} bytes unsent");
                stream.fail(io::Error::new(io::ErrorKind::TimedOut, why));
                stream.destroy(true);
            } else if unacknowledged > Some(0)
                && (self.last_input.is_some() || stream.socket.is_peer_silent())
            {
                // The kernel goes on trying, but more input or a lasting partition will defeat it.
                let why = "the close gave up before the peer had acknowledged everything";
                stream.link.fail(io::Error::new(io::ErrorKind::TimedOut, why));
                stream.link.error_was_seen();
            }
            return None;
        }
        if unsent == 0 {
            self.candidate
                .offer(Rc::<Stream>::downgrade(&stream), unacknowledged.unwrap_or(usize::MAX));
        }
        let next_look = ((now - self.last_progress) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        Some((give_up_at - now).min(if unacknowledged == Some(0) {
            Duration::MAX
        } else {
            next_look
        }))
    }

    /// Where we do not read, only the socket's state can say so.
    fn finds_connection_over(&self) -> bool {
        let state = (!self.stream.discards_input())
            .then(|| self.stream.socket.source.ready_now().ok())
            .flatten();
        if state.is_some_and(|state| state.is_error()) {
            self.stream.fail(io::ErrorKind::ConnectionReset.into());
        }
        state.is_some_and(|state| state.is_write_closed() && self.stream.queued() == 0)
            || self.stream.has_failed()
    }

    /// True if it has grown.
    fn note_unacknowledged(&mut self, unacknowledged: u64, now: Instant, limit: Duration) -> bool {
        let before = mem::replace(&mut self.unacknowledged, unacknowledged);
        if unacknowledged < before {
            let limits = (before - unacknowledged) as f64 / BYTES_FOR_ONE_LIMIT as f64;
            let most = limit.saturating_mul(MOST_LIMITS);
            let earned = Duration::try_from_secs_f64(limit.as_secs_f64() * limits).unwrap_or(most);
            self.may_be_reading_until =
                (self.may_be_reading_until.max(now) + earned).min(now + most);
            self.last_progress = now;
        }
        unacknowledged > before
    }

    /// Waits for input, for the queue to move, or for `pause`.
    async fn sleep(&self, pause: Duration) {
        let (mut pause, mut has_waited) = (pin!(real_sleep(pause)), false);
        let wanted = Interest::new(self.stream.discards_input(), self.stream.queued() > 0);
        poll_fn(|cx| {
            if mem::replace(&mut has_waited, true) {
                return Poll::Ready(());
            }
            if let Err(error) = self.stream.socket.source.park(cx, wanted) {
                self.stream.fail(error);
                return Poll::Ready(());
            }
            pause.as_mut().poll(cx)
        })
        .await;
    }
}
