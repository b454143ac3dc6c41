//! A whole HTTP server in one call.

use std::cell::{Cell, OnceCell};
use std::error::Error;
use std::future::poll_fn;
use std::io;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use crate::io::{AsyncRead, AsyncWrite};
use ::hyper::body::{Body, Incoming};
use ::hyper::service::{Service, service_fn};
use ::hyper::{Request, Response, Version, rt};
use futures_util::TryFutureExt;
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use phaseloop_executor::raw::{Reporter, Site, drop_as_failed};
use phaseloop_executor::{LoopErrorKind, Stopping, TaskGroup};
use phaseloop_timers::sleep;

use super::{Io, Timer};
use crate::net::{Listener, Server};

/// How long a client has to send a request's head, as in hyper's own default.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

type BoxError = Box<dyn Error + Send + Sync>;

/// Serves a hyper service over HTTP/1 and HTTP/2, with upgrades and a 30 s header timeout.
///
/// Closing the [`Server`] lets the requests that have begun finish, and ends idle connections. An
/// HTTP/2 client has to acknowledge that, so give the close a deadline. A connection that has been
/// upgraded belongs to whichever task took it, and is not waited for. An error that the service
/// returns goes to the error hook; a client's bad request does not. If an HTTP/1 response is cut short,
/// as when its body fails, the client is reset.
///
/// Each request has the server's [`Stopping`] among its extensions, by which an endless response can
/// end. With the feature `axum` it has `ConnectInfo` too.
#[track_caller]
pub fn serve<L, S, B>(listener: L, service: S) -> Server
where
    L: Listener,
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: 'static>
        + Clone
        + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let site = Location::caller();
    Server::start(listener, async move |stream, stopping| {
        #[cfg(feature = "axum")]
        let peer = L::peer_addr(&stream).ok().map(axum::extract::ConnectInfo);
        let service = service.clone();
        #[cfg(feature = "axum")]
        let service = service_fn(|mut request: Request<Incoming>| {
            peer.clone().map(|peer| request.extensions_mut().insert(peer));
            service.call(request)
        });
        drive(site, Io::new(stream), service, stopping).await
    })
}

/// [`serve`], for a tower service such as an axum `Router`.
#[track_caller]
pub fn serve_tower<L, S, B>(listener: L, service: S) -> Server
where
    L: Listener,
    S: tower_service::Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>>
        + Clone
        + 'static,
    B: Body<Error: Into<BoxError>> + 'static,
{
    serve(listener, TowerToHyperService::new(service))
}

/// Serves one connection as [`serve`] does, until it ends or `stopping` has wound it down.
///
/// Call it from the handler of a [`Server`] of your own, to put TLS in between or to give the service
/// the peer's address.
///
/// # Cancelling
///
/// Dropping the future drops the stream, and cancels the requests in progress.
#[track_caller]
pub fn serve_connection<T, S, B>(
    stream: T,
    service: S,
    stopping: Stopping,
) -> impl Future<Output = io::Result<()>>
where
    T: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: 'static>,
    B: Body<Error: Into<BoxError>> + 'static,
{
    drive(Location::caller(), Io::new(stream), service, stopping)
}

async fn drive<S, B>(
    site: Site,
    io: Io<impl AsyncRead + AsyncWrite + Send + Unpin + 'static>,
    service: S,
    stopping: Stopping,
) -> io::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>, Future: 'static>,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let latest = Rc::new(Cell::new(None));
    let for_requests = stopping.clone();
    let service = service_fn(|mut request: Request<Incoming>| {
        latest.set(Some(Message::Request));
        request.extensions_mut().insert(for_requests.clone());
        let (version, latest) = (request.version(), latest.clone());
        let response =
            service.call(request).inspect_ok(move |_| latest.set(Some(Message::Response)));
        response.map_err(move |error| {
            let error: BoxError = error.into();
            // Over HTTP/1 the connection fails with it. Over HTTP/2 hyper only resets the stream.
            if version == Version::HTTP_2 {
                Reporter::new(LoopErrorKind::Handler, "Server", site).report(with_cause(&*error));
            }
            error
        })
    });
    let mut builder = auto::Builder::new(StreamTasks::default());
    builder.http1().timer(Timer).header_read_timeout(HEADER_TIMEOUT);
    builder.http2().timer(Timer);
    let mut connection = Box::pin(builder.serve_connection_with_upgrades(io, service));

    // hyper's own timeout is for HTTP/1 only, so it misses a client that sends just HTTP/2's preface.
    let (mut first_request, mut stopping) = (Some(sleep(HEADER_TIMEOUT)), Some(stopping));
    let served = poll_fn(|cx| {
        if stopping.take_if(|stopping| Pin::new(stopping).poll(cx).is_ready()).is_some() {
            connection.as_mut().graceful_shutdown();
        }
        let served = connection.as_mut().poll(cx);
        first_request.take_if(|_| latest.get().is_some());
        match &mut first_request {
            Some(deadline) if served.is_pending() => Pin::new(deadline).poll(cx).map(Ok),
            _ => served,
        }
    });
    let Err(Ok(error)) = served.await.map_err(|error| error.downcast::<::hyper::Error>()) else {
        return Ok(());
    };
    // To an HTTP/1.0 client, an EOF would say that the body is whole.
    if latest.get() == Some(Message::Response) && (error.is_user() || error.is_incomplete_message())
    {
        drop_as_failed(connection);
    }
    if error.is_user() { Err(with_cause(&*error)) } else { Ok(()) }
}

#[derive(Clone, Copy, PartialEq)]
enum Message {
    Request,
    Response,
}

/// hyper's own text says only that the service failed.
fn with_cause(error: &dyn Error) -> io::Error {
    io::Error::other(
        error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")),
    )
}

/// Runs a connection's HTTP/2 streams, which are cancelled with it.
#[derive(Clone, Default)]
struct StreamTasks(Rc<OnceCell<TaskGroup>>);

impl<F: Future + 'static> rt::Executor<F> for StreamTasks {
    fn execute(&self, stream: F) {
        self.0.get_or_init(TaskGroup::new).spawn(stream);
    }
}
