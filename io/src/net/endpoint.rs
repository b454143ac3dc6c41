//! A socket that is not a stream: a listener or a datagram socket. It holds nothing back, so its close
//! is immediate.

use std::cell::Cell;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::rc::Rc;

use phaseloop_executor::Closing;
use phaseloop_executor::raw::{Cause, Drain, Handle, Kind, Link, Site, Waiters};

use super::accept::Accepting;
use super::backoff::Backoff;
use super::batch::Batching;
use super::socket_file::SocketFile;
use crate::reactor::Loan;
use crate::socket::Socket;

pub(crate) struct Endpoint {
    pub(super) link: Link,
    pub(super) socket: Socket,
    pub(super) accepting: Accepting,
    pub(super) batching: Batching,
    pub(super) backoff: Rc<Backoff>,
    pub(super) file: Cell<Option<SocketFile>>,
}

/// The half that the user holds.
pub(crate) struct EndpointHandle {
    loan: Loan,
    pub(super) handle: Handle<Endpoint>,
}

impl EndpointHandle {
    #[track_caller]
    fn open(name: &'static str, site: Site, socket: Socket) -> Self {
        let (accepting, batching, backoff, file) = Default::default();
        let endpoint = |link| Endpoint { link, socket, accepting, batching, backoff, file };
        Self { loan: Loan::default(), handle: Handle::open(name, site, endpoint) }
    }

    /// A listener is active for as long as it is open.
    #[track_caller]
    pub(super) fn listener(name: &'static str, site: Site, socket: Socket) -> Self {
        let endpoint = Self::open(name, site, socket);
        endpoint.handle.link().set_active(true);
        endpoint
    }

    /// A datagram socket is active while a receive waits.
    #[track_caller]
    pub(super) fn datagram(name: &'static str, site: Site, socket: Socket) -> Self {
        let endpoint = Self::open(name, site, socket.clone());
        socket.source.activate_while_reading(&endpoint.handle.link());
        endpoint
    }

    #[inline]
    pub(super) fn socket(&self) -> io::Result<Socket> {
        Ok(self.handle.get()?.socket.clone())
    }

    #[track_caller]
    pub(super) fn lend(&self) -> BorrowedFd<'_> {
        self.loan.get(|| {
            let endpoint = self.handle.local();
            endpoint.batching.stop_merging(&endpoint.socket);
            endpoint.socket.source.clone()
        })
    }

    /// Makes the input fit for somebody else to read, and gives how many datagrams are ours alone.
    pub(super) fn share_input(&self) -> io::Result<usize> {
        let endpoint = self.handle.get()?;
        endpoint.batching.stop_merging(&endpoint.socket);
        Ok(endpoint.batching.taken_out())
    }

    /// Gives up the descriptor, and the socket file with it.
    pub(super) fn release(mut self) -> io::Result<OwnedFd> {
        let endpoint = self.handle.get()?;
        self.loan.end();
        endpoint.file.take();
        endpoint.socket.release()
    }

    pub(super) fn close(mut self) -> Closing {
        self.loan.end();
        self.handle.close()
    }
}

impl Kind for Endpoint {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        Drain::Now(match self.file.take() {
            // Only once ours has gone can we see whether a duplicate listens on.
            Some(file) if self.socket.source.was_lent() => {
                self.socket.close().and_then(|()| file.remove_if_unused())
            }
            // The file goes first, since once the socket has, another process may take the path.
            file => file.map_or(Ok(()), SocketFile::remove).and(self.socket.close()),
        })
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        self.socket.source.waiters(each);
    }

    fn details(&self) -> String {
        self.socket.describe()
    }
}

/// Methods that get or set an option, by socket2's method of this name. It is for a type that has
/// `with_options`.
macro_rules! options {
    ($(
        $(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty = $inner:ident;
    )*) => {$(
        $(#[$doc])*
        pub fn $name(&self, $($argument: $type),*) -> std::io::Result<$output> {
            self.with_options(|socket| socket.$inner($($argument),*))
        }
    )*};
}

pub(super) use options;
