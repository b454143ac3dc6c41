//! An axum `Router`, whose handlers must be `Send`.

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::routing::post;
use futures_util::StreamExt;
use phaseloop::fs::{self, File};
use phaseloop::hyper::serve_tower;
use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::time::{self, Instant};
use phaseloop::{Phase, Server};

use crate::common::{TIME_LIMIT, ms};
use crate::support::{self, Client, VERSIONS, listen};

/// Asks `router` for `path` over each version of HTTP.
async fn assert_answers(router: Router, path: &str, body: &'static str, expected: &str) {
    let (listener, address) = listen().await;
    let server = serve_tower(listener, router);
    for version in VERSIONS {
        assert_eq!(Client::connect(address, version).await.fetch(path, body).await, expected);
    }
    server.close().await.unwrap();
}

#[phaseloop::test]
async fn a_handler_sleeps_and_wakes_in_the_timers_phase() {
    async fn nap(Path(millis): Path<u64>) -> String {
        let start = Instant::now();
        time::timeout(TIME_LIMIT, time::sleep(ms(millis))).await.unwrap();
        assert!(start.elapsed() >= ms(millis));
        format!("{:?}", Phase::current())
    }
    let router = Router::new().route("/nap/{millis}", post(nap));
    assert_answers(router, "/nap/200", "", "Some(Timers)").await;
}

#[phaseloop::test]
async fn a_handler_writes_and_reads_files() {
    async fn store(State(path): State<PathBuf>, text: String) -> Vec<u8> {
        let mut file = File::create(&path).await.unwrap();
        file.write_all(text.as_bytes()).await.unwrap();
        file.close().await.unwrap();
        assert_eq!(fs::metadata(&path).await.unwrap().len(), text.len() as u64);
        fs::read(&path).await.unwrap()
    }
    let directory = tempfile::tempdir().unwrap();
    let router = Router::new().route("/", post(store)).with_state(directory.path().join("note"));
    assert_answers(router, "/", "kept", "kept").await;
}

#[phaseloop::test]
async fn a_handler_looks_up_a_name_and_calls_another_server() {
    async fn ask(State(upstream): State<SocketAddr>) -> String {
        let mut stream = TcpStream::connect(("localhost", upstream.port())).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        stream.close().await.unwrap();
        answer
    }
    let (listener, upstream) = listen().await;
    let _upstream =
        Server::start(listener, async |mut stream, _| stream.write_all(b"upstream").await);
    assert_answers(Router::new().route("/", post(ask)).with_state(upstream), "/", "", "upstream")
        .await;
}

#[phaseloop::test]
async fn a_handler_awaits_tasks_and_pool_jobs() {
    async fn add() -> String {
        let (task, job) = (phaseloop::spawn(async { 40 }), phaseloop::spawn_blocking(|| 2));
        (task.await.unwrap() + job.await.unwrap()).to_string()
    }
    assert_answers(Router::new().route("/", post(add)), "/", "", "42").await;
}

#[phaseloop::test]
async fn a_body_streams_from_an_interval() {
    async fn count() -> Body {
        let ticks = time::interval(ms(1)).take(3).enumerate();
        Body::from_stream(ticks.map(|(index, _)| std::io::Result::Ok(index.to_string())))
    }
    assert_answers(Router::new().route("/", post(count)), "/", "", "012").await;
}

#[phaseloop::test]
async fn an_unknown_route_is_404() {
    let (listener, address) = listen().await;
    let _server = serve_tower(listener, Router::new());
    for version in VERSIONS {
        let response = Client::connect(address, version).await.send(support::post("/", "")).await;
        assert_eq!(response.unwrap().status(), 404);
    }
}
