//! A listener and the tasks of its connections, which close together.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::panic::Location;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use phaseloop_executor::raw::{
    Cause, Drain, Handle, Kind, Link, Reporter, StopTrigger, Waiters, handle_methods,
    spawn_internal,
};
use phaseloop_executor::{JoinHandle, LoopErrorKind, Stopping};
use phaseloop_timers::timeout;

use super::endpoint::Endpoint;
use super::listener::{Listener, ListenerEndpoint, ListenerParts};
use crate::stream::{Protocol, StreamHandle};

/// Nobody is there to give a dropped server's close a deadline, so its handlers get this long.
const GRACE_WHEN_DROPPED: Duration = Duration::from_secs(1);

/// A listener, and a task for each of its connections.
///
/// A handler that fails or panics ends its own connection only, and the error hook hears of it.
/// If the listener itself breaks, the port is freed, the hook is told, and the close gives the error.
/// [`unref`](Self::unref) applies to the listening; connections keep the loop alive regardless.
pub struct Server {
    handle: Handle<Serving>,
}

struct Serving {
    link: Link,
    listener: Cell<Option<ListenerEndpoint>>,
    accepting: Cell<Option<JoinHandle<()>>>,
    most_connections: Cell<usize>,
    until_fewer: Waiters,
    reporter: Reporter,
    trigger: StopTrigger,
    address: String,
}

impl Server {
    /// Starts accepting. Each connection gets a task that runs `handler`, whose second argument
    /// becomes ready when the server starts to close.
    ///
    /// # Panics
    ///
    /// If `listener` is not of this thread's loop.
    #[track_caller]
    pub fn start<L: Listener>(
        listener: L,
        handler: impl AsyncFn(L::Stream, Stopping) -> io::Result<()> + 'static,
    ) -> Self {
        let (site, ListenerParts { endpoint, wrap }) = (Location::caller(), listener.into_parts());
        let (listener, protocol) = (endpoint.0.handle.local(), endpoint.1);
        listener.link.set_ref(false);
        let handle = Handle::open("Server", site, |link| Serving {
            link,
            listener: Cell::new(Some(endpoint)),
            accepting: Cell::new(None),
            most_connections: Cell::new(usize::MAX),
            until_fewer: Waiters::new(),
            reporter: Reporter::new(LoopErrorKind::Handler, "Server", site),
            trigger: StopTrigger::default(),
            address: listener.details(),
        });
        let (server, handler) = (handle.local(), Rc::new(handler));
        let serve = move |server: &Serving, stream| {
            let (stream, stopping) = (wrap(stream), server.trigger.stopping());
            let (handler, reporter) = (handler.clone(), server.reporter);
            server.link.spawn(site, async move {
                handler(stream, stopping).await.unwrap_or_else(|error| reporter.report(error));
            });
        };
        server.link.set_active(true);
        let accepting = server.clone().accept(listener, protocol, serve);
        server.accepting.set(Some(spawn_internal(accepting)));
        Self { handle }
    }

    /// Stops accepting while there are `limit` connections. Further clients wait in the kernel's
    /// backlog. Without this there is no limit but that on descriptors.
    #[track_caller]
    pub fn max_connections(self, limit: usize) -> Self {
        let server = self.handle.local();
        server.most_connections.set(limit);
        server.until_fewer.wake_all();
        self
    }

    /// Stops accepting, and gives back the listener, whose backlog keeps the clients that are waiting.
    /// The connections go on until the server is closed.
    ///
    /// It is an error if the server no longer has a listener, or if `L` is not its type.
    pub fn take_listener<L: Listener>(&self) -> io::Result<L> {
        let server = self.handle.get()?;
        let refuse = |why| io::Error::new(io::ErrorKind::InvalidInput, why);
        let endpoint =
            server.listener.take().ok_or_else(|| refuse("the server has no listener"))?;
        let link = endpoint.0.handle.link();
        let listener = L::from_endpoint(endpoint).map_err(|endpoint| {
            server.listener.set(Some(endpoint));
            refuse("the server's listener is of another type")
        })?;
        server.accepting.take().inspect(JoinHandle::abort);
        server.link.set_active(false);
        link.set_ref(true);
        Ok(listener)
    }

    /// A future that is ready once the server has started to close.
    #[track_caller]
    pub fn stopping(&self) -> Stopping {
        self.handle.local().trigger.stopping()
    }

    /// How many connections have a handler that is running, or a close that has not finished.
    #[track_caller]
    pub fn connections(&self) -> usize {
        self.handle.local().link.task_count()
    }
}

handle_methods! {
    /// Frees the port at once, tells the handlers to stop, and waits for the last connection's close.
    /// Give it a deadline with [`within`](phaseloop_executor::Closing::within). A handler that awaits
    /// the close of its own server is not waited for.
    ///
    /// If the server is dropped instead, handlers that are still running a second later are
    /// cancelled.
    impl Server => handle
}

impl Serving {
    async fn accept(
        self: Rc<Self>,
        listener: Rc<Endpoint>,
        protocol: Protocol,
        serve: impl Fn(&Self, StreamHandle),
    ) {
        let error = loop {
            let accepted = poll_fn(|cx| {
                ready!(self.poll_fewer_than(cx, self.most_connections.get()));
                listener.poll_accept(cx, self.link.site(), protocol)
            });
            match accepted.await {
                Ok((stream, _)) => serve(&self, stream),
                Err(error) => break error,
            }
        };
        // The listener is broken for good. Clients are better refused than left in its backlog.
        drop(self.listener.take());
        self.link.set_active(false);
        let stopped = || io::Error::new(error.kind(), format!("it has stopped listening: {error}"));
        self.reporter.report(stopped());
        self.link.fail(stopped());
        self.link.error_was_seen();
    }

    fn poll_fewer_than(&self, cx: &Context<'_>, limit: usize) -> Poll<()> {
        if self.link.task_count() < limit {
            return Poll::Ready(());
        }
        self.until_fewer.park(cx.waker());
        Poll::Pending
    }
}

impl Kind for Serving {
    fn close(self: Rc<Self>, cause: Cause) -> Drain {
        self.accepting.take().inspect(JoinHandle::abort);
        let listener = self.listener.take().map(|listener| listener.0.close());
        self.trigger.fire();
        if cause == Cause::Dropped && self.link.task_count() > 0 {
            let server = self.clone();
            spawn_internal(async move {
                let all_gone = poll_fn(|cx| server.poll_fewer_than(cx, 1));
                if timeout(GRACE_WHEN_DROPPED, all_gone).await.is_err() {
                    server.link.time_out_tasks();
                }
            });
        }
        listener.map_or(Drain::DONE, Drain::later)
    }

    fn task_left(&self) {
        self.until_fewer.wake_all();
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        self.trigger.waiters(each);
    }

    fn details(&self) -> String {
        format!("{}, connections: {}", self.address, self.link.task_count())
    }
}
