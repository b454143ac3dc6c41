//! hyper's server and client.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;

use futures_util::future::join_all;
use futures_util::stream;
use http_body_util::StreamBody;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{CONNECTION, UPGRADE};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode, Version};
use phaseloop::hyper::{Io, serve};
use phaseloop::net::{TcpStream, UnixListener, UnixStream};
use phaseloop::prelude::*;
use tokio::sync::{Barrier, mpsc};

use crate::common::{Log, on_drop, pattern};
use crate::support::{Client, VERSIONS, body_of, echo, listen, post};

#[phaseloop::test]
async fn one_port_serves_both_versions_and_keeps_connections_alive() {
    let (listener, address) = listen().await;
    let server = serve(listener, service_fn(echo));
    for version in VERSIONS {
        let mut client = Client::connect(address, version).await;
        for text in ["one", "two", "three"] {
            let response = client.send(post("/", text)).await.unwrap();
            assert_eq!(response.version(), version);
            assert_eq!(body_of(response).await, text);
        }
    }
    server.close().await.unwrap();
}

#[phaseloop::test]
async fn a_body_larger_than_every_buffer_streams_both_ways() {
    let (listener, address) = listen().await;
    let _server = serve(listener, service_fn(echo));
    let body = pattern(8 << 20);
    for version in VERSIONS {
        assert!(Client::connect(address, version).await.fetch("/", body.clone()).await == body);
    }
}

#[phaseloop::test]
async fn a_unix_listener_serves_both_versions() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("http");
    let _server = serve(UnixListener::bind(&path).unwrap(), service_fn(echo));
    for version in VERSIONS {
        let mut client = Client::over(UnixStream::connect(&path).await.unwrap(), version).await;
        assert_eq!(client.fetch("/", "local").await, "local");
    }
}

#[phaseloop::test]
async fn pipelined_requests_are_answered_in_order() {
    let (listener, address) = listen().await;
    let _server = serve(listener, service_fn(echo));
    let mut client = TcpStream::connect(address).await.unwrap();
    for (body, connection) in [("<1>", "keep-alive"), ("<2>", "keep-alive"), ("<3>", "close")] {
        let head = format!("POST / HTTP/1.1\r\ncontent-length: 3\r\nconnection: {connection}");
        client.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
    }
    let mut answers = String::new();
    client.read_to_string(&mut answers).await.unwrap();
    let bodies: Vec<_> = answers.split("\r\n\r\n").skip(1).map(|rest| &rest[..3]).collect();
    assert_eq!(bodies, ["<1>", "<2>", "<3>"]);
}

#[phaseloop::test]
async fn the_streams_of_a_connection_run_together_and_need_not_be_send() {
    const STREAMS: usize = 50;
    let (listener, address) = listen().await;
    let all_here = Rc::new(Barrier::new(STREAMS));
    let service = service_fn(move |request| {
        let all_here = all_here.clone();
        async move {
            all_here.wait().await;
            echo(request).await
        }
    });
    let server = serve(listener, service);

    let mut client = Client::connect(address, Version::HTTP_2).await;
    let mut responses = Vec::new();
    for index in 0..STREAMS {
        responses.push(client.start(post("/", index.to_string())).await);
    }
    for (index, response) in join_all(responses).await.into_iter().enumerate() {
        assert_eq!(body_of(response.unwrap().unwrap()).await, index.to_string());
    }
    assert_eq!(server.connections(), 1);
}

#[phaseloop::test]
async fn an_upgraded_connection_outlives_its_server() {
    let (listener, address) = listen().await;
    let switch = async |request: Request<Incoming>| {
        phaseloop::spawn(async {
            let upgraded = Io::new(hyper::upgrade::on(request).await.unwrap());
            let (mut reader, mut writer) = tokio::io::split(upgraded);
            tokio::io::copy(&mut reader, &mut writer).await.unwrap();
        });
        let response = Response::builder().status(101).header(CONNECTION, "upgrade");
        response.header(UPGRADE, "echo").body(String::new())
    };
    let server = serve(listener, service_fn(switch));

    let mut request = post("/", "");
    request.headers_mut().insert(UPGRADE, "echo".parse().unwrap());
    let response = Client::connect(address, Version::HTTP_11).await.send(request).await.unwrap();
    assert_eq!(response.status(), StatusCode::SWITCHING_PROTOCOLS);
    let mut upgraded = Io::new(hyper::upgrade::on(response).await.unwrap());
    server.close().await.unwrap();

    upgraded.write_all(b"still here").await.unwrap();
    upgraded.shutdown().await.unwrap();
    let mut echoed = String::new();
    upgraded.read_to_string(&mut echoed).await.unwrap();
    assert_eq!(echoed, "still here");
}

#[test]
fn an_error_of_the_service_reaches_the_hook_once() {
    for version in VERSIONS {
        let log = Log::default();
        log.hooked().block_on(async {
            let (listener, address) = listen().await;
            let fail = async |_| Err::<Response<String>, _>(io::Error::other("out of biscuits"));
            let server = serve(listener, service_fn(fail));
            Client::connect(address, version).await.send(post("/", "")).await.unwrap_err();
            server.close().await.unwrap();
        });
        let [error] = &log.take()[..] else { panic!("not one report over {version:?}") };
        assert!(error.contains(file!()) && error.ends_with("out of biscuits"), "{error}");
    }
}

/// Only the end of the connection marks the end of such a body.
#[test]
fn an_http_1_0_client_gets_an_eof_only_after_a_whole_body() {
    let reset = Err(io::ErrorKind::ConnectionReset);
    for (what_happens, ending, reports) in
        [("it ends", Ok(0), 0), ("it fails", reset, 1), ("the client ends", reset, 0)]
    {
        let log = Log::default();
        log.hooked().block_on(async {
            let (listener, address) = listen().await;
            let (frames, mut queued) = mpsc::unbounded_channel();
            let body = StreamBody::new(stream::poll_fn(move |cx| queued.poll_recv(cx)));
            let response = Rc::new(Cell::new(Some(Response::new(body))));
            let respond = move |_| std::future::ready(response.take().ok_or("a second request"));
            let server = serve(listener, service_fn(respond));

            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_all(b"GET / HTTP/1.0\r\n\r\n").await.unwrap();
            frames.send(Ok(Frame::data(Bytes::from("half;")))).unwrap();
            let mut first_half = Vec::new();
            client.read_until(b';', &mut first_half).await.unwrap();
            assert!(first_half.ends_with(b"\r\n\r\nhalf;"));
            match what_happens {
                "it ends" => drop(frames),
                "it fails" => frames.send(Err("the backend died")).unwrap(),
                _ => client.shutdown().await.unwrap(),
            }
            let read = client.read(&mut [0]).await.map_err(|error| error.kind());
            assert_eq!(read, ending, "{what_happens}");
            server.close().await.unwrap();
        });
        assert_eq!(log.take().len(), reports, "{what_happens}");
    }
}

#[test]
fn a_panic_in_the_service_ends_only_that_request() {
    for version in VERSIONS {
        let log = Log::default();
        log.hooked().block_on(async {
            let (listener, address) = listen().await;
            let fragile = async |request: Request<Incoming>| {
                assert_ne!(request.uri().path(), "/panic");
                echo(request).await
            };
            let server = serve(listener, service_fn(fragile));
            Client::connect(address, version).await.send(post("/panic", "")).await.unwrap_err();
            assert_eq!(Client::connect(address, version).await.fetch("/", "fine").await, "fine");
            server.close().await.unwrap();
        });
        let [error] = &log.take()[..] else { panic!("not one report over {version:?}") };
        assert!(error.contains("panicked"), "{error}");
    }
}

#[test]
fn a_bad_request_gets_400_and_the_hook_hears_nothing() {
    let log = Log::default();
    log.hooked().block_on(async {
        let (listener, address) = listen().await;
        let server = serve(listener, service_fn(echo));
        let mut client = TcpStream::connect(address).await.unwrap();
        client.write_all(b"\x01 not http\r\n\r\n").await.unwrap();
        let mut answer = String::new();
        client.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
        drop(client);
        server.close().await.unwrap();
    });
    assert_eq!(log.take(), [""; 0]);
}

#[phaseloop::test]
async fn a_client_that_leaves_cancels_its_request() {
    for version in VERSIONS {
        let (listener, address) = listen().await;
        let (events, mut event) = mpsc::unbounded_channel();
        let hang = service_fn(move |_| {
            let events = events.clone();
            async move {
                events.send("began").unwrap();
                let _notice = on_drop(|| events.send("cancelled").unwrap());
                std::future::pending::<Result<Response<String>, Infallible>>().await
            }
        });
        let server = serve(listener, hang);

        let mut client = Client::connect(address, version).await;
        let response = client.start(post("/", "")).await;
        assert_eq!(event.recv().await, Some("began"));
        response.abort();
        drop(client);
        assert_eq!(event.recv().await, Some("cancelled"));
        server.close().await.unwrap();
    }
}

#[phaseloop::test]
async fn the_first_reply_does_not_wait_for_the_requests_that_came_with_it() {
    for (connections, each) in [(100, 1), (1, 100)] {
        let (listener, address) = listen().await;
        let connect = |_| {
            let client = std::net::TcpStream::connect(address).unwrap();
            io::Write::write_all(&mut &client, &b"GET / HTTP/1.1\r\n\r\n".repeat(each)).unwrap();
            client.set_nonblocking(true).map(|()| client).unwrap()
        };
        let clients: Rc<[_]> = (0..connections).map(connect).collect();
        let (seen, mut answered_before) = mpsc::unbounded_channel();
        let busy = move |_| {
            std::thread::sleep(crate::common::ms(2));
            seen.send(clients.iter().any(|client| client.peek(&mut [0]).is_ok())).unwrap();
            std::future::ready(Ok::<_, Infallible>(Response::new(String::new())))
        };
        let _server = serve(listener, service_fn(busy));
        assert_eq!(answered_before.recv().await, Some(false));
        for _ in 1..100 {
            assert_eq!(answered_before.recv().await, Some(true));
        }
    }
}
