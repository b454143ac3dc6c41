//! One TCP connection, as programs see it on Linux: bounded buffers, a window, acknowledgements, the
//! two half-closes, and resets.
//!
//! Links deliver segments in the end, so there are no sequence numbers and nothing is sent twice. Each
//! arrival takes the oldest segment that is on its way, which keeps them in order.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr};
use std::rc::{Rc, Weak};
use std::time::Duration;

use phaseloop_executor::driver::loop_local;
use phaseloop_executor::simulation::with_rng;
use phaseloop_timers::Instant;
use rustix::io::Errno;
use tokio::io::ReadBuf;

use super::hosts::Host;
use super::readiness::Registration;
use super::{links, schedule};
use crate::reactor::Ready;

const LARGEST_SEGMENT: usize = 16 << 10;
/// When Linux gives up on a connect, and how soon it first tries again.
const CONNECT_LIMIT: Duration = Duration::from_secs(127);
const RETRY_AFTER: Duration = Duration::from_secs(1);

loop_local! {
    static CONNECTIONS: RefCell<Vec<Weak<RefCell<[Tcb; 2]>>>> = RefCell::new(Vec::new());
}

/// `SO_SNDBUF` and `SO_RCVBUF`.
#[derive(Clone, Copy)]
pub(super) struct Buffers {
    pub(super) send: usize,
    pub(super) receive: usize,
}

/// What a host does with a connection that is asked for.
pub(super) enum Answer {
    /// The function is called when the handshake is complete.
    Accept(Buffers, Box<dyn FnOnce(End)>),
    Refuse,
    /// Its backlog is full.
    Ignore,
}

/// One end of a connection.
#[derive(Clone)]
pub(super) struct End {
    both: Rc<RefCell<[Tcb; 2]>>,
    side: usize,
}

enum Segment {
    Syn(fn(Host, SocketAddr, SocketAddr) -> Answer),
    /// Bytes that have arrived, and how many more there is room for than was last said.
    Ack {
        bytes: usize,
        window: usize,
    },
    /// This many more of the receiver's `bytes` have arrived.
    Data(usize),
    Fin,
    Reset,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    Connecting,
    Established,
    /// The host knows nothing of it, or no longer.
    #[default]
    Closed,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Fin {
    #[default]
    NotAsked,
    Queued,
    Sent,
    Acknowledged,
}

/// What one host keeps: RFC 9293's transmission control block.
struct Tcb {
    host: Host,
    address: SocketAddr,
    buffers: Buffers,
    state: State,
    error: Option<Errno>,
    registration: Option<Rc<Registration>>,
    on_established: Option<Box<dyn FnOnce(End)>>,
    on_the_way_here: VecDeque<Segment>,
    output: Output,
    input: Input,
}

#[derive(Default)]
struct Output {
    unsent: usize,
    unacknowledged: usize,
    window: usize,
    fin: Fin,
}

#[derive(Default)]
struct Input {
    /// All that the peer has written and we have not read, wherever it is. The first have arrived.
    bytes: VecDeque<u8>,
    unread: usize,
    /// Room that has been made since the peer was last told.
    freed: usize,
    has_fin: bool,
    is_shut: bool,
}

impl Tcb {
    fn new(host: Host, address: SocketAddr, buffers: Buffers) -> Self {
        let (state, error, registration, on_established, on_the_way_here, output, input) =
            Default::default();
        Self {
            host,
            address,
            buffers,
            state,
            error,
            registration,
            on_established,
            on_the_way_here,
            output,
            input,
        }
    }

    fn queued(&self) -> usize {
        self.output.unsent + self.output.unacknowledged
    }

    fn can_send(&self) -> bool {
        self.state != State::Closed && self.output.fin == Fin::NotAsked
    }

    fn has_no_more_input(&self) -> bool {
        self.state == State::Closed || self.input.has_fin || self.input.is_shut
    }
}

// ---- What a program does ----

impl End {
    pub(super) fn connect(
        (from, from_address): (Host, SocketAddr),
        (to, to_address): (Host, SocketAddr),
        buffers: Buffers,
        answer: fn(Host, SocketAddr, SocketAddr) -> Answer,
    ) -> Self {
        let both = [Tcb::new(from, from_address, buffers), Tcb::new(to, to_address, buffers)];
        let end = Self { both: Rc::new(both.into()), side: 0 };
        CONNECTIONS.with_borrow_mut(|all| {
            if all.len() == all.capacity() {
                all.retain(|connection| connection.strong_count() > 0);
                all.reserve(all.len());
            }
            all.push(Rc::downgrade(&end.both));
        });
        end.with(|tcb| tcb.state = State::Connecting);
        end.emit(Segment::Syn(answer));
        end.after(CONNECT_LIMIT, |end| {
            end.is(State::Connecting).then(|| end.end(Some(Errno::TIMEDOUT)))
        });
        end
    }

    pub(super) fn register(&self, registration: Rc<Registration>) {
        self.with(|tcb| tcb.registration = Some(registration));
    }

    pub(super) fn local_addr(&self) -> SocketAddr {
        self.with(|tcb| tcb.address)
    }

    /// Even if the connection is over.
    pub(super) fn remote_addr(&self) -> SocketAddr {
        self.peer().local_addr()
    }

    pub(super) fn peer_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.is(State::Established).then(|| self.remote_addr()).ok_or(Errno::NOTCONN)?)
    }

    pub(super) fn take_error(&self) -> Option<Errno> {
        self.with(|tcb| tcb.error.take())
    }

    /// One read in four that could give more gives only some.
    pub(super) fn recv(&self, buf: &mut ReadBuf<'_>, peek: bool) -> io::Result<usize> {
        let count = self.with(|tcb| {
            let mut count = tcb.input.unread.min(buf.remaining());
            if tcb.input.unread == 0 && !tcb.input.has_fin {
                let otherwise = (!tcb.has_no_more_input()).then_some(Errno::AGAIN);
                return tcb.error.take().or(otherwise).map_or(Ok(0), Err);
            } else if count > 1 && !peek {
                count = with_rng(|rng| if rng.u8(..4) == 0 { rng.usize(1..count) } else { count });
            }
            let (front, back) = tcb.input.bytes.as_slices();
            buf.put_slice(&front[..count.min(front.len())]);
            buf.put_slice(&back[..count.saturating_sub(front.len())]);
            if !peek {
                tcb.input.bytes.drain(..count);
                tcb.input.unread -= count;
                tcb.input.freed += count;
            }
            Ok(count)
        })?;
        if self.with(|tcb| tcb.input.freed > tcb.buffers.receive / 2 && !tcb.has_no_more_input()) {
            self.acknowledge(0);
        }
        Ok(count)
    }

    pub(super) fn send(&self, slices: &[IoSlice<'_>], hold: bool) -> io::Result<usize> {
        let room = self.with(|tcb| match tcb.buffers.send.saturating_sub(tcb.queued()) {
            _ if !tcb.can_send() => Err(tcb.error.take().unwrap_or(Errno::PIPE)),
            0 => Err(Errno::AGAIN),
            room => Ok(room),
        })?;
        let count = self.with_peer(|peer| {
            slices.iter().fold(0, |count, slice| {
                let taken = &slice[..slice.len().min(room - count)];
                peer.input.bytes.extend(taken);
                count + taken.len()
            })
        });
        self.with(|tcb| tcb.output.unsent += count);
        if !hold || self.with(|tcb| tcb.output.unsent >= LARGEST_SEGMENT.min(tcb.buffers.send)) {
            self.transmit();
        }
        Ok(count)
    }

    /// `SIOCOUTQ`, in which the FIN counts as a byte.
    pub(super) fn bytes_in_send_queue(&self) -> usize {
        self.with(|tcb| tcb.queued() + usize::from(tcb.output.fin == Fin::Queued))
    }

    pub(super) fn is_cut_off(&self) -> bool {
        let (here, there) = (self.host(), self.peer().host());
        links::is_cut(here, there) || links::is_cut(there, here)
    }

    pub(super) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        if self.is(State::Closed) {
            return Err(Errno::NOTCONN.into());
        }
        self.with(|tcb| {
            tcb.input.is_shut |= how != Shutdown::Write;
            if how != Shutdown::Read {
                tcb.output.fin = tcb.output.fin.max(Fin::Queued);
            }
        });
        self.transmit();
        self.notify();
        Ok(())
    }

    /// With `resets`, as with an `SO_LINGER` of zero.
    pub(super) fn close(&self, resets: bool) {
        let is_done = |tcb: &mut Tcb| tcb.input.has_fin && tcb.output.fin >= Fin::Sent;
        if self.is(State::Connecting) || resets && self.with(is_done) {
            self.end(None);
        } else if resets || self.with(|tcb| tcb.input.unread > 0) {
            self.abort();
        } else {
            drop(self.shutdown(Shutdown::Both));
        }
    }

    /// As poll(2) would say.
    pub(super) fn ready(&self) -> Ready {
        self.with(|tcb| {
            let (has_ended, is_failed) = (tcb.has_no_more_input(), tcb.error.is_some());
            let has_room =
                tcb.state == State::Established && 3 * tcb.queued() <= 2 * tcb.buffers.send;
            Ready::new(has_ended || tcb.input.unread > 0, has_room || !tcb.can_send())
                .with(Ready::ERROR, is_failed)
                .with(Ready::READ_CLOSED, has_ended)
                .with(Ready::WRITE_CLOSED, has_ended && !tcb.can_send())
        })
    }
}

// ---- What the kernel does ----

impl End {
    fn with<R>(&self, use_it: impl FnOnce(&mut Tcb) -> R) -> R {
        use_it(&mut self.both.borrow_mut()[self.side])
    }

    fn with_peer<R>(&self, use_it: impl FnOnce(&mut Tcb) -> R) -> R {
        use_it(&mut self.both.borrow_mut()[1 - self.side])
    }

    fn is(&self, state: State) -> bool {
        self.with(|tcb| tcb.state == state)
    }

    fn host(&self) -> Host {
        self.with(|tcb| tcb.host)
    }

    fn peer(&self) -> Self {
        Self { both: self.both.clone(), side: 1 - self.side }
    }

    fn notify(&self) {
        self.with(|tcb| tcb.registration.iter().for_each(Registration::notify));
    }

    fn after<R>(&self, delay: Duration, action: impl FnOnce(Self) -> R + 'static) {
        let (both, side) = (Rc::downgrade(&self.both), self.side);
        let action = move || drop(both.upgrade().map(|both| action(Self { both, side })));
        schedule::at(Instant::now() + delay, Box::new(action));
    }

    fn emit(&self, segment: Segment) {
        let (peer, size) =
            (self.peer(), if let Segment::Data(bytes) = segment { bytes } else { 0 });
        peer.with(|tcb| tcb.on_the_way_here.push_back(segment));
        links::send_reliably(self.host(), peer.host(), size, Box::new(move || peer.take_one()));
    }

    /// Sends what the window allows.
    pub(super) fn transmit(&self) {
        let next = |Tcb { output, state, .. }: &mut Tcb| {
            let count = output.unsent.min(output.window).min(LARGEST_SEGMENT);
            let is_fin = output.unsent == 0 && output.fin == Fin::Queued;
            (*state == State::Established && (count > 0 || is_fin)).then(|| {
                output.unacknowledged += count.max(1);
                (output.window, output.unsent) = (output.window - count, output.unsent - count);
                output.fin = if is_fin { Fin::Sent } else { output.fin };
                if is_fin { Segment::Fin } else { Segment::Data(count) }
            })
        };
        std::iter::from_fn(|| self.with(next)).for_each(|segment| self.emit(segment));
        if self.with(|tcb| tcb.output.unsent > 0) {
            self.probe_if_forgotten();
        }
    }

    /// A sender that waits keeps asking. That matters only when the answer is a reset.
    fn probe_if_forgotten(&self) {
        let is_alone =
            self.with_peer(|tcb| tcb.state == State::Closed && tcb.on_the_way_here.is_empty());
        if is_alone && self.with(|tcb| tcb.state != State::Closed && tcb.queued() > 0) {
            self.emit(Segment::Data(0));
        }
    }

    fn acknowledge(&self, bytes: usize) {
        self.emit(Segment::Ack {
            bytes,
            window: self.with(|tcb| std::mem::take(&mut tcb.input.freed)),
        });
    }

    fn abort(&self) {
        if !self.is(State::Closed) {
            self.emit(Segment::Reset);
            self.end(Some(Errno::CONNRESET));
        }
    }

    /// What has been received can still be read, and what was never acknowledged still counts.
    fn end(&self, error: Option<Errno>) {
        let _unaccepted = self.with(|tcb| {
            (tcb.state, tcb.error) = (State::Closed, error);
            tcb.on_established.take()
        });
        self.notify();
    }

    fn take_one(&self) {
        let Some(segment) = self.with(|tcb| tcb.on_the_way_here.pop_front()) else { return };
        match (segment, self.with(|tcb| tcb.state)) {
            (Segment::Syn(answer), _) => self.answer(answer),
            (Segment::Reset, State::Closed) => {}
            (Segment::Reset, State::Connecting) => self.end(Some(Errno::CONNREFUSED)),
            (Segment::Reset, _) => {
                self.end(self.with(|tcb| match (tcb.input.has_fin, tcb.output.fin) {
                    (true, Fin::NotAsked) => Some(Errno::PIPE),
                    _ => Some(Errno::CONNRESET),
                }))
            }
            // After an orderly end, Linux is in TIME-WAIT.
            (_, State::Closed)
                if self.with(|tcb| tcb.input.has_fin && tcb.output.fin == Fin::Acknowledged) => {}
            (_, State::Closed) => self.emit(Segment::Reset),
            (Segment::Ack { bytes, window }, _) => self.take_ack(bytes, window),
            (Segment::Data(_), _) if self.with(|tcb| tcb.input.is_shut && !tcb.can_send()) => {
                self.abort()
            }
            (Segment::Data(bytes), _) => {
                self.with(|tcb| tcb.input.unread += bytes);
                self.acknowledge(bytes);
            }
            (Segment::Fin, _) => {
                self.with(|tcb| tcb.input.has_fin = true);
                self.acknowledge(1);
            }
        }
        if self.with(|tcb| {
            tcb.state != State::Closed && tcb.input.has_fin && tcb.output.fin == Fin::Acknowledged
        }) {
            self.end(None);
        }
        self.notify();
    }

    fn answer(&self, answer: fn(Host, SocketAddr, SocketAddr) -> Answer) {
        match answer(self.host(), self.local_addr(), self.remote_addr()) {
            Answer::Accept(buffers, on_established) => {
                self.with(|tcb| {
                    (tcb.state, tcb.buffers, tcb.on_established) =
                        (State::Connecting, buffers, Some(on_established));
                });
                self.emit(Segment::Ack { bytes: 0, window: buffers.receive });
            }
            Answer::Refuse => self.emit(Segment::Reset),
            Answer::Ignore => self.peer().after(RETRY_AFTER, move |client| {
                client.is(State::Connecting).then(|| client.emit(Segment::Syn(answer)))
            }),
        }
    }

    fn take_ack(&self, bytes: usize, window: usize) {
        let was = self.with(|Tcb { output, state, .. }| {
            output.unacknowledged -= bytes;
            output.window += window;
            if output.fin == Fin::Sent && output.unacknowledged == 0 {
                output.fin = Fin::Acknowledged;
            }
            std::mem::replace(state, State::Established)
        });
        match self.with(|tcb| tcb.on_established.take()) {
            Some(on_established) => on_established(self.clone()),
            None if was == State::Connecting => {
                self.emit(Segment::Ack { bytes: 0, window: self.with(|tcb| tcb.buffers.receive) });
            }
            None => self.transmit(),
        }
    }
}

/// It has crashed, so it sends nothing more, and nothing again that a partition has held up.
pub(super) fn forget_host(host: Host) {
    let all: Vec<_> = CONNECTIONS.with_borrow(|all| all.iter().filter_map(Weak::upgrade).collect());
    let ends = || all.iter().flat_map(|both| [0, 1].map(|side| End { both: both.clone(), side }));
    ends().filter(|end| end.host() == host).for_each(|end| end.end(None));
    for peer in ends().filter(|end| end.host() == host).map(|end| end.peer()) {
        if links::is_cut(host, peer.host()) {
            peer.with(|tcb| tcb.on_the_way_here.clear());
            // It may have been waiting for an answer that was among those.
            if peer.is(State::Connecting) {
                peer.emit(Segment::Data(0));
            }
        }
        peer.probe_if_forgotten();
    }
}

pub(super) fn clear() {
    drop(CONNECTIONS.take());
}
