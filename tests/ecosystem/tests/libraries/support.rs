//! Listeners and an HTTP client for the tests.

use std::convert::Infallible;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response, Version};
use phaseloop::JoinHandle;
use phaseloop::hyper::{Executor, Io, Timer};
use phaseloop::io::{AsyncRead, AsyncWrite};
use phaseloop::net::{TcpListener, TcpStream};

pub(crate) const VERSIONS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Both ends of a connection over loopback.
pub(crate) async fn pair() -> (TcpStream, TcpStream) {
    let (listener, address) = listen().await;
    (TcpStream::connect(address).await.unwrap(), listener.accept().await.unwrap().0)
}

/// A service that streams the request's body back.
pub(crate) async fn echo(request: Request<Incoming>) -> Result<Response<Incoming>, Infallible> {
    Ok(Response::new(request.into_body()))
}

pub(crate) async fn body_of(response: Response<Incoming>) -> Bytes {
    response.into_body().collect().await.unwrap().to_bytes()
}

/// hyper's client, on one connection.
pub(crate) struct Client {
    sender: Sender,
    connection: JoinHandle<hyper::Result<()>>,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Client {
    pub(crate) async fn connect(address: SocketAddr, version: Version) -> Self {
        Self::over(TcpStream::connect(address).await.unwrap(), version).await
    }

    pub(crate) async fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        version: Version,
    ) -> Self {
        if version == Version::HTTP_2 {
            let mut builder = http2::Builder::new(Executor);
            let (sender, connection) =
                builder.timer(Timer).handshake(Io::new(stream)).await.unwrap();
            Self { sender: Sender::Http2(sender), connection: phaseloop::spawn(connection) }
        } else {
            let (sender, connection) = http1::handshake(Io::new(stream)).await.unwrap();
            let connection = phaseloop::spawn(connection.with_upgrades());
            Self { sender: Sender::Http1(sender), connection }
        }
    }

    /// Ready once the request is on its way, with a task that awaits the response's head.
    pub(crate) async fn start(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> JoinHandle<hyper::Result<Response<Incoming>>> {
        match &mut self.sender {
            Sender::Http1(sender) => {
                sender.ready().await.unwrap();
                phaseloop::spawn(sender.send_request(request))
            }
            Sender::Http2(sender) => phaseloop::spawn(sender.send_request(request)),
        }
    }

    pub(crate) async fn send(
        &mut self,
        request: Request<Full<Bytes>>,
    ) -> hyper::Result<Response<Incoming>> {
        self.start(request).await.await.unwrap()
    }

    /// The body of a successful response.
    pub(crate) async fn fetch(&mut self, path: &str, body: impl Into<Bytes>) -> Bytes {
        let response = self.send(post(path, body)).await.unwrap();
        assert_eq!(response.status(), 200);
        body_of(response).await
    }

    /// Waits for the server to end the connection. A server does not stay for the client's own
    /// goodbye, so sending that may meet a broken pipe.
    pub(crate) async fn assert_ends_cleanly(self) {
        if let Err(error) = self.connection.await.unwrap() {
            let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
            assert_eq!(cause.map(io::Error::kind), Some(ErrorKind::BrokenPipe), "{error:?}");
        }
    }
}

pub(crate) fn post(path: &str, body: impl Into<Bytes>) -> Request<Full<Bytes>> {
    Request::post(format!("http://localhost{path}")).body(Full::new(body.into())).unwrap()
}
