//! Sending and receiving several UDP datagrams in one system call.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::net::SocketAddr;
use std::ops::Range;
use std::{fmt, io};

use socket2::SockAddr;
use tokio::io::ReadBuf;

use super::address::to_ip;
use crate::socket::Socket;

/// Room for any datagram, and for as many as the kernel ever merges.
const SLOT: usize = 64 << 10;
#[cfg(target_os = "linux")]
const MOST_TAKEN_OUT: usize = 1024;

/// One datagram of a batch to send.
#[derive(Clone, Copy, Debug)]
pub struct Datagram<'a> {
    /// What it says.
    pub bytes: &'a [u8],
    /// Where it goes, or `None` for the connected peer.
    pub peer: Option<SocketAddr>,
}

/// Room for [`recv_batch`](super::UdpSocket::recv_batch), and what the last such call received. No
/// datagram is ever cut short.
pub struct RecvBatch {
    /// A slot for each message. Pages that nothing is received into are never touched.
    bytes: Vec<u8>,
    datagrams: Vec<(Range<usize>, SocketAddr)>,
}

impl RecvBatch {
    /// Room for `messages` datagrams, from 1 to 1,024. More arrive where the kernel has merged some.
    pub fn new(messages: usize) -> Self {
        Self { bytes: vec![0; messages.clamp(1, 1024) * SLOT], datagrams: Vec::new() }
    }

    /// Each datagram and its sender, in order of arrival.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], SocketAddr)> {
        self.datagrams.iter().map(|(range, sender)| (&self.bytes[range.clone()], *sender))
    }

    /// The message in this slot is datagrams of `segment` bytes, but for the last.
    fn add(
        &mut self,
        slot: usize,
        length: usize,
        segment: usize,
        sender: SockAddr,
    ) -> io::Result<()> {
        let (sender, start, segment) = (to_ip(sender)?, slot * SLOT, segment.max(1));
        let starts = (start..start + length.max(1)).step_by(segment);
        self.datagrams.extend(starts.map(|at| (at..(at + segment).min(start + length), sender)));
        Ok(())
    }
}

impl fmt::Debug for RecvBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecvBatch").field("datagrams", &self.datagrams.len()).finish()
    }
}

/// A socket's state for batches.
///
/// GRO has the kernel merge datagrams, and only a read that expects it can take them apart again. So
/// lending the descriptor turns it off for good, after taking out what has been merged already.
#[derive(Default)]
pub(super) struct Batching {
    /// Whether GSO and GRO are in use, once that has been decided.
    #[cfg(target_os = "linux")]
    segments: std::cell::Cell<Option<bool>>,
    #[cfg(target_os = "linux")]
    merges: std::cell::Cell<Option<bool>>,
    taken_out: RefCell<VecDeque<io::Result<OwnedDatagram>>>,
}

type OwnedDatagram = (Vec<u8>, SocketAddr);

impl Batching {
    pub(super) fn send(&self, socket: &Socket, datagrams: &[Datagram<'_>]) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        if socket.has_linux_calls() {
            let send =
                |segments| socket.source.with_fd(|fd| super::mmsg::send(fd, datagrams, segments));
            let segments = self
                .segments
                .get()
                .unwrap_or_else(|| socket.source.with_fd(super::mmsg::can_segment).is_ok());
            self.segments.set(Some(segments));
            return match send(segments).map_err(|error| (error.raw_os_error(), error)) {
                // The segments are too large for the route, or its device cannot checksum them.
                Err((Some(code @ (libc::EINVAL | libc::EMSGSIZE | libc::EIO)), _)) if segments => {
                    self.segments.set(Some(code != libc::EIO));
                    send(false)
                }
                sent => sent.map_err(|(_, error)| error),
            };
        }
        let Some(Datagram { bytes, peer }) = datagrams.first() else { return Ok(0) };
        super::datagram::send(socket, bytes, peer.map(SockAddr::from).as_ref()).map(|_| 1)
    }

    pub(super) fn recv(&self, socket: &Socket, batch: &mut RecvBatch) -> io::Result<usize> {
        batch.datagrams.clear();
        #[cfg(target_os = "linux")]
        if socket.has_linux_calls() && self.taken_out() == 0 {
            if self.merges.get().is_none() {
                let turned_on = socket.source.with_fd(|fd| super::mmsg::set_merging(fd, true));
                self.merges.set(Some(turned_on.is_ok()));
            }
            return receive_merged(socket, batch);
        }
        let (length, sender) =
            self.recv_one(socket, &mut ReadBuf::new(&mut batch.bytes[..SLOT]), false)?;
        batch.add(0, length, length, sender).map(|()| 1)
    }

    #[inline]
    pub(super) fn recv_one(
        &self,
        socket: &Socket,
        buf: &mut ReadBuf<'_>,
        peek: bool,
    ) -> io::Result<(usize, SockAddr)> {
        #[cfg(target_os = "linux")]
        if self.merges.get() == Some(true) && self.taken_out() == 0 {
            self.take_out_one(socket)?;
        }
        let mut taken_out = self.taken_out.borrow_mut();
        let Some(next) = taken_out.pop_front() else { return socket.recv_from(buf, peek) };
        let (bytes, sender) = next?;
        let count = bytes.len().min(buf.remaining());
        buf.put_slice(&bytes[..count]);
        peek.then(|| taken_out.push_front(Ok((bytes, sender))));
        Ok((count, sender.into()))
    }

    /// How many datagrams wait here, and no longer in the kernel.
    pub(super) fn taken_out(&self) -> usize {
        self.taken_out.borrow().len()
    }

    /// Somebody else may be about to read the socket.
    #[cfg(target_os = "linux")]
    pub(super) fn stop_merging(&self, socket: &Socket) {
        let set_merging = |on| drop(socket.source.with_fd(|fd| super::mmsg::set_merging(fd, on)));
        // Once it is off, the kernel no longer says how to split what it holds. So it stays on for as
        // long as datagrams arrive faster than they are taken out.
        while self.merges.get() == Some(true) {
            if self.taken_out() >= MOST_TAKEN_OUT {
                return;
            }
            set_merging(false);
            match socket.recv_from(&mut ReadBuf::new(&mut []), true) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                peeked => {
                    set_merging(true);
                    if let Err(error) = peeked.and_then(|_| self.take_out_one(socket)) {
                        self.taken_out.borrow_mut().push_back(Err(error));
                    }
                }
            }
        }
        self.merges.set(Some(false));
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn stop_merging(&self, _: &Socket) {}

    #[cfg(target_os = "linux")]
    fn take_out_one(&self, socket: &Socket) -> io::Result<()> {
        let mut batch = RecvBatch::new(1);
        receive_merged(socket, &mut batch)?;
        let owned = batch.iter().map(|(bytes, sender)| Ok((bytes.into(), sender)));
        self.taken_out.borrow_mut().extend(owned);
        Ok(())
    }
}

#[cfg(target_os = "linux")]
fn receive_merged(socket: &Socket, batch: &mut RecvBatch) -> io::Result<usize> {
    let messages =
        socket.source.with_fd(|fd| super::mmsg::recv(fd, batch.bytes.chunks_mut(SLOT)))?;
    for (slot, message) in messages.into_iter().enumerate() {
        batch.add(
            slot,
            message.length,
            message.segment.unwrap_or(message.length),
            message.sender,
        )?;
    }
    Ok(batch.datagrams.len())
}
