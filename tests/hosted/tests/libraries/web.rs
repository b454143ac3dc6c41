//! axum, tower-http and reqwest.

use std::convert::Infallible;
use std::net::SocketAddr;

use axum::extract::ws::WebSocketUpgrade;
use axum::extract::{ConnectInfo, Extension};
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::{any, get, post};
use axum::serve::ListenerExt;
use axum::{Router, body::Bytes};
use futures_util::future::try_join_all;
use futures_util::{SinkExt, StreamExt, stream};
use phaseloop::hyper::serve_tower;
use phaseloop::net::{TcpListener, UnixListener, UnixStream};
use phaseloop::{Stopping, prelude::*, spawn};
use tokio_tungstenite::tungstenite::Message;
use tower_http::services::ServeDir;
use tower_http::timeout::TimeoutLayer;

use crate::client;
use crate::common::{TIME_LIMIT, ms, pattern, rest_of};

fn router(files: &std::path::Path) -> Router {
    let echo = async |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |mut socket| {
            while let Some(Ok(message)) = socket.recv().await
                && socket.send(message).await.is_ok()
            {}
        })
    };
    let events = async || {
        let first = stream::iter([Ok::<_, Infallible>(Event::default().data("first"))]);
        Sse::new(first.chain(stream::pending())).keep_alive(KeepAlive::new().interval(ms(10)))
    };
    let too_slow = get(std::future::pending::<()>)
        .layer(TimeoutLayer::with_status_code(StatusCode::REQUEST_TIMEOUT, ms(10)));
    Router::new()
        .route("/echo", post(async |body: Bytes| body))
        .route("/peer", get(async |ConnectInfo(peer): ConnectInfo<SocketAddr>| peer.to_string()))
        .route("/socket", any(echo))
        .route("/events", get(events))
        .route("/slow", too_slow)
        .nest_service("/files", ServeDir::new(files))
}

/// Tries every route on the server that `start` makes of the router.
async fn assert_serves(start: impl AsyncFnOnce(Router) -> SocketAddr) {
    let files = tempfile::tempdir().unwrap();
    std::fs::write(files.path().join("a file"), pattern(300_000)).unwrap();
    let address = start(router(files.path())).await;
    let url = |path| format!("http://{address}/{path}");

    for client in [client(), client().http2_prior_knowledge()] {
        let client = client.timeout(TIME_LIMIT).build().unwrap();
        let get = async |path| client.get(url(path)).send().await.unwrap();
        let bodies = [0, 10, 1 << 20].map(pattern);
        let echo = async |body| client.post(url("echo")).body(body).send().await?.bytes().await;
        assert!(try_join_all(bodies.clone().map(echo)).await.unwrap() == bodies);
        assert!(get("files/a%20file").await.bytes().await.unwrap() == pattern(300_000));
        assert_eq!(get("slow").await.status(), 408);
        let peer: SocketAddr = get("peer").await.text().await.unwrap().parse().unwrap();
        assert!(peer.ip().is_loopback() && peer != address);

        let (mut events, mut text) = (get("events").await, Vec::new());
        while !text.starts_with(b"data: first\n\n:\n\n") {
            text.extend(events.chunk().await.unwrap().unwrap());
        }
    }

    let (mut socket, _) =
        tokio_tungstenite::connect_async(format!("ws://{address}/socket")).await.unwrap();
    for message in [Message::text("hello"), Message::binary(pattern(1 << 20))] {
        socket.send(message.clone()).await.unwrap();
        assert!(socket.next().await.unwrap().unwrap() == message);
    }
}

#[phaseloop::test]
async fn axum_serves_on_tokios_listener() {
    assert_serves(async |router| {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, service).into_future());
        address
    })
    .await;
}

#[phaseloop::test]
async fn axum_serves_on_our_listener() {
    assert_serves(async |router| {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        spawn(axum::serve(listener.tap_io(|_| ()), service).into_future());
        address
    })
    .await;
}

#[phaseloop::test]
async fn our_server_serves_axums_router() {
    let mut server = None;
    assert_serves(async |router| {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        server = Some(serve_tower(listener, router));
        address
    })
    .await;
}

#[phaseloop::test]
async fn axum_serves_on_our_unix_listener_and_shuts_down_gracefully() {
    let folder = tempfile::tempdir().unwrap();
    let (path, (stop, stopped)) = (folder.path().join("socket"), tokio::sync::oneshot::channel());
    let serving =
        axum::serve(UnixListener::bind(&path).unwrap(), Router::new().route("/", get("hi")));
    let server =
        spawn(serving.with_graceful_shutdown(async { stopped.await.unwrap() }).into_future());
    let mut stream = UnixStream::connect(&path).await.unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
    assert!(rest_of(stream).await.unwrap().ends_with("hi"));
    stop.send(()).unwrap();
    server.await.unwrap().unwrap();
}

#[phaseloop::test]
async fn an_endless_response_hears_of_the_close_and_ends_whole() {
    let events = async |Extension(stopping): Extension<Stopping>| {
        Sse::new(stream::pending::<Result<Event, Infallible>>().take_until(stopping))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let server = serve_tower(listener, Router::new().route("/", get(events)));
    let response = client().build().unwrap().get(url).send().await.unwrap();
    let closing = server.close().within(TIME_LIMIT);
    assert_eq!(response.text().await.unwrap(), "");
    closing.await.unwrap();
}

#[phaseloop::test]
async fn reqwests_own_timeout_fires() {
    let never_accepts = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request =
        client().build().unwrap().get(format!("http://{}/", never_accepts.local_addr().unwrap()));
    assert!(request.timeout(ms(20)).send().await.unwrap_err().is_timeout());
}
