//! A close that has to wait: for the outbox, for acknowledgements, or for the peer to stop sending.

use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};
use std::{io, mem};

use phaseloop_executor::driver::next_serial;
use phaseloop_timers::real_sleep;

use super::{Stream, Transport};
use crate::reactor::{Interest, reactor};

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

pub(super) struct Draining {
    pub(super) stream: Rc<Stream>,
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
    pub(super) fn new(stream: Rc<Stream>, discarded_input: bool) -> Self {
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

    pub(super) async fn run(mut self, mut pause: Duration) -> io::Result<()> {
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
    pub(super) fn assess(&mut self) -> Option<Duration> {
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
