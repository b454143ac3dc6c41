//! Ending the writing side: the outbox, and then the FIN.

use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use futures_channel::oneshot;
use phaseloop_executor::raw::{Cost, spend};
use rustix::net::Shutdown;

use super::{Stream, Transport};
use crate::reactor::Source;

pub(super) enum WriteSide {
    Open,
    /// The FIN follows the outbox, and these wait to hear of it.
    Ending(Vec<oneshot::Sender<io::Result<()>>>),
    Ended,
    /// The descriptor went before the FIN could.
    Destroyed,
}

impl Stream {
    /// Sends the outbox, and then the FIN.
    pub(crate) fn begin_end(self: &Rc<Self>) {
        if matches!(*self.write_side.borrow(), WriteSide::Open) {
            self.write_side.replace(WriteSide::Ending(Vec::new()));
            self.send_queued();
            self.end_if_sent();
        }
    }

    pub(super) fn end(self: &Rc<Self>) -> Ending {
        self.begin_end();
        if let WriteSide::Ending(waiting) = &mut *self.write_side.borrow_mut() {
            let (sender, receiver) = oneshot::channel();
            waiting.retain(|sender| !sender.is_canceled());
            waiting.push(sender);
            return Ending(receiver);
        }
        Ending::ready(self.check_delivered())
    }

    pub(super) fn end_if_sent(&self) {
        if self.queued() > 0 || !matches!(*self.write_side.borrow(), WriteSide::Ending(_)) {
            return;
        }
        if self.transport == Transport::Pipe {
            self.source.close();
        } else if self.transport.is_socket()
            && let Err(error) = self.source.with_fd(send_fin)
        {
            return self.fail(error);
        }
        self.settle_endings();
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(*self.write_side.borrow(), WriteSide::Ended)
    }

    pub(super) fn settle_endings(&self) {
        if let WriteSide::Ending(waiting) = self.write_side.replace(WriteSide::Ended) {
            let listening = waiting.into_iter().filter(|sender| !sender.is_canceled());
            listening.for_each(|sender| drop(sender.send(self.check())));
        }
    }
}

fn send_fin(socket: std::os::fd::BorrowedFd<'_>) -> io::Result<()> {
    match rustix::net::shutdown(socket, Shutdown::Write) {
        // The connection is over. If that was not by agreement, the socket has the reason.
        Err(rustix::io::Errno::NOTCONN) => Ok(rustix::net::sockopt::socket_error(socket)??),
        result => Ok(result?),
    }
}

/// A half-close that has started. It is ready once the kernel has every queued byte and the FIN:
/// Node's `finish` event.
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
        Pin::new(&mut self.0)
            .poll(cx)
            .map(|result| result.unwrap_or_else(|_| Err(Source::closed_error())))
    }
}
