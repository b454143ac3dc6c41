//! Servers on the libraries that people use, each of which flushes after every message.

use std::convert::Infallible;
use std::io;

use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::broadcast;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_util::codec::{Framed, LinesCodec};

use super::portable::echo::serve;
use super::rt;
use crate::workloads::{GREETING, Library, Writes};
use crate::{listen, tls};

pub async fn server(library: Library, writes: Writes, uses_tls: bool) -> io::Result<Infallible> {
    if !uses_tls {
        return serve(|stream| converse(stream, library, writes)).await;
    }
    let acceptor = tls::acceptor()?;
    serve(|stream| {
        let handshake = acceptor.accept(stream);
        async move { converse(handshake.await.ok()?, library, writes).await }
    })
    .await
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    library: Library,
    writes: Writes,
) -> Option<()> {
    match library {
        Library::Framed => relay(Framed::new(stream, LinesCodec::new()), writes).await,
        Library::Tungstenite => relay(web_socket(stream).await, writes).await,
        Library::Hyper => {
            let mut http = http1::Builder::new();
            http.timer(rt::hyper_timer())
                .auto_date_header(false)
                .pipeline_flush(writes == Writes::HandBatched);
            http.serve_connection(rt::HyperIo::new(stream), service_fn(greet)).await.ok()
        }
        Library::Http2 => http2::Builder::new(Spawner)
            .serve_connection(rt::HyperIo::new(stream), service_fn(greet))
            .await
            .ok(),
    }
}

/// The opening handshake is left out, since it is not what is measured.
async fn web_socket<S: AsyncRead + AsyncWrite + Unpin>(stream: S) -> WebSocketStream<S> {
    WebSocketStream::from_raw_socket(stream, Role::Server, None).await
}

/// Sends each message back.
async fn relay<T, E>(
    mut socket: impl Stream<Item = Result<T, E>> + Sink<T> + Unpin,
    writes: Writes,
) -> Option<()> {
    loop {
        let message = socket.next().await?.ok()?;
        if writes != Writes::HandBatched {
            socket.send(message).await.ok()?;
            continue;
        }
        socket.feed(message).await.ok()?;
        while let Some(next) = socket.next().now_or_never() {
            socket.feed(next?.ok()?).await.ok()?;
        }
        socket.flush().await.ok()?;
    }
}

async fn greet(_: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    Ok(Response::new(Full::from(GREETING)))
}

#[derive(Clone)]
struct Spawner;

impl<F: Future + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, future: F) {
        rt::detach(future);
    }
}

/// Accepts `subscribers` WebSockets, each with a task, and then one whose messages go to them all.
pub async fn broadcast(writes: Writes, subscribers: usize) -> io::Result<Infallible> {
    let (listener, (channel, _)) =
        (rt::TcpListener::from_std(listen::tcp()?)?, broadcast::channel(64));
    for _ in 0..subscribers {
        let (mut socket, mut messages) =
            (web_socket(listener.accept().await?.0).await, channel.subscribe());
        rt::detach(async move {
            while let Ok(message) = messages.recv().await {
                match writes == Writes::HandBatched && !messages.is_empty() {
                    true => socket.feed(message).await.ok()?,
                    false => socket.send(message).await.ok()?,
                }
            }
            Some(())
        });
    }
    let mut publisher = web_socket(listener.accept().await?.0).await;
    while let Some(Ok(message)) = publisher.next().await {
        channel.send(message).map_err(io::Error::other)?;
    }
    std::future::pending().await
}
