//! A listener and the tasks of its connections, which close together.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::os::fd::OwnedFd;
use std::panic::Location;
use std::rc::Rc;
use std::task::ready;
use std::time::Duration;

use phaseloop_executor::driver::report_handler_error;
use phaseloop_executor::raw::{
    Cause, Drain, Handle, Kind, Link, StopTrigger, handle_methods, spawn_internal,
};
use phaseloop_executor::{JoinHandle, Stopping};
use phaseloop_timers::timeout;

use super::listener::{Listener, ListenerParts};
use super::socket::{Socket, SocketState};

/// Nobody is there to give a dropped server's close a deadline, so its handlers get this long.
const GRACE_WHEN_DROPPED: Duration = Duration::from_secs(1);

/// A listener, and a task for each of its connections.
///
/// A handler that fails or panics ends its own connection only, and the error hook hears of it.
/// [`unref`](Self::unref) applies to the listening; connections keep the loop alive regardless.
pub struct Server {
    handle: Handle<Serving>,
}

struct Serving {
    link: Link,
    listener: Cell<Option<Socket>>,
    accepting: Cell<Option<JoinHandle<()>>>,
    most_connections: Cell<usize>,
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
        let (site, ListenerParts { socket, open }) = (Location::caller(), listener.into_parts());
        let listener = socket.handle.local();
        listener.link.set_ref(false);
        let handle = Handle::open("Server", site, |link| Serving {
            link,
            listener: Cell::new(Some(socket)),
            accepting: Cell::new(None),
            most_connections: Cell::new(usize::MAX),
            trigger: StopTrigger::default(),
            address: listener.details(),
        });
        let (server, handler) = (handle.local(), Rc::new(handler));
        let serve = move |server: &Serving, fd| {
            let (stream, stopping, handler) =
                (open(site, fd), server.trigger.stopping(), handler.clone());
            server.link.spawn(site, async move {
                if let Err(error) = handler(stream, stopping).await {
                    report_handler_error(site, error);
                }
            });
        };
        server.link.set_active(true);
        server.accepting.set(Some(spawn_internal(server.clone().accept(listener, serve))));
        Self { handle }
    }

    /// Stops accepting while there are `limit` connections. Further clients wait in the kernel's
    /// backlog. Without this there is no limit but that on descriptors.
    #[track_caller]
    pub fn max_connections(self, limit: usize) -> Self {
        let server = self.handle.local();
        server.most_connections.set(limit);
        server.link.recheck_task_count();
        self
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
    async fn accept(self: Rc<Self>, listener: Rc<SocketState>, serve: impl Fn(&Self, OwnedFd)) {
        let error = loop {
            let accepted = poll_fn(|cx| {
                ready!(self.link.poll_fewer_tasks_than(cx, self.most_connections.get()));
                listener.poll_accept(cx)
            });
            match accepted.await {
                Ok((socket, _)) => serve(&self, socket.into()),
                Err(error) => break error,
            }
        };
        // Only a listener that is broken for good gets here.
        self.link.set_active(false);
        report_handler_error(self.link.site(), error);
    }
}

impl Kind for Serving {
    fn close(self: Rc<Self>, cause: Cause) -> Drain {
        if let Some(accepting) = self.accepting.take() {
            accepting.abort();
        }
        let listener = self.listener.take().map(Socket::close);
        self.trigger.fire();
        if cause == Cause::Dropped && self.link.task_count() > 0 {
            let link = self.link.clone();
            spawn_internal(async move {
                let all_gone = poll_fn(|cx| link.poll_fewer_tasks_than(cx, 1));
                if timeout(GRACE_WHEN_DROPPED, all_gone).await.is_err() {
                    link.cancel_tasks();
                }
            });
        }
        listener.map_or(Drain::DONE, Drain::later)
    }

    fn details(&self) -> String {
        format!("{}, connections: {}", self.address, self.link.task_count())
    }
}
