//! The header timeout, on a paused clock.

use std::convert::Infallible;
use std::time::Duration;

use hyper::service::service_fn;
use hyper::{Response, rt::Timer as _};
use phaseloop::hyper::{Timer, serve};
use phaseloop::net::{UnixListener, UnixStream};
use phaseloop::prelude::*;
use phaseloop::time::{Instant, sleep};

use crate::support::{Client, VERSIONS, post};

const HEADER_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs `client` against a server that answers after `delay`. The socket is a Unix one, on which
/// bytes arrive as they are sent, so that the clock cannot jump past any.
async fn with_server<T>(delay: Duration, client: impl AsyncFnOnce(UnixStream) -> T) -> T {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("http");
    let respond = move |_| async move {
        sleep(delay).await;
        Ok::<_, Infallible>(Response::new(String::from("done")))
    };
    let _server = serve(UnixListener::bind(&path).unwrap(), service_fn(respond));
    client(UnixStream::connect(&path).await.unwrap()).await
}

/// How long the server keeps a client that sends these pieces, each after a pause, and no more.
async fn time_to_hang_up(pieces: &[(u64, &str)]) -> Duration {
    with_server(Duration::ZERO, async |mut stream| {
        let start = Instant::now();
        for (pause, piece) in pieces {
            sleep(Duration::from_secs(*pause)).await;
            stream.write_all(piece.as_bytes()).await.unwrap();
        }
        stream.read_to_end(&mut Vec::new()).await.unwrap();
        start.elapsed()
    })
    .await
}

#[phaseloop::test(start_paused)]
async fn a_silent_client_is_dropped() {
    assert_eq!(time_to_hang_up(&[]).await, HEADER_TIMEOUT);
}

#[phaseloop::test(start_paused)]
async fn a_trickled_head_does_not_extend_the_timeout() {
    let pieces = [(9, "GET / HTTP/1.1\r\n"), (9, "a: 1\r\n"), (9, "b: 2\r\n")];
    assert_eq!(time_to_hang_up(&pieces).await, HEADER_TIMEOUT);
}

#[phaseloop::test(start_paused)]
async fn a_client_that_sends_only_the_http2_preface_is_dropped() {
    assert_eq!(time_to_hang_up(&[(0, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")]).await, HEADER_TIMEOUT);
}

#[phaseloop::test(start_paused)]
async fn each_request_of_a_connection_gets_the_whole_timeout() {
    let request = (20, "GET / HTTP/1.1\r\n\r\n");
    let kept = time_to_hang_up(&[request, request]).await;
    assert_eq!(kept, Duration::from_secs(40) + HEADER_TIMEOUT);
}

#[phaseloop::test(start_paused)]
async fn a_slow_handler_is_not_timed_out() {
    for version in VERSIONS {
        let answer = with_server(HEADER_TIMEOUT * 10, async |stream| {
            Client::over(stream, version).await.send(post("/", "")).await
        });
        assert_eq!(answer.await.unwrap().status(), 200);
    }
}

#[phaseloop::test(start_paused)]
async fn hypers_timer_follows_the_loops_clock() {
    let start = Timer.now();
    let mut nap = Timer.sleep(Duration::from_secs(1));
    Timer.reset(&mut nap, start + Duration::from_secs(3600));
    nap.await;
    assert_eq!(Timer.now() - start, Duration::from_secs(3600));
}
