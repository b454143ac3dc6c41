//! An HTTP/1 and HTTP/2 server on hyper that finishes its responses before it exits.
//!
//! `cargo run --release --features hyper --example http_server -- 127.0.0.1:8080`

use std::convert::Infallible;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use phaseloop::net::TcpListener;
use phaseloop::signal::{SignalKind, signal};

/// How long the requests that have begun get, after a signal.
const GRACE: Duration = Duration::from_secs(10);

#[phaseloop::main]
async fn main() -> ExitCode {
    let address = std::env::args_os().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
    let address = address.to_string_lossy();
    let failure = match TcpListener::bind(&*address).await {
        Err(error) => format!("cannot listen on {address:?}: {error}"),
        Ok(listener) => match serve_until_signalled(listener).await {
            Err(error) => error.to_string(),
            Ok(()) => return ExitCode::SUCCESS,
        },
    };
    eprintln!("http_server: {failure}");
    ExitCode::FAILURE
}

async fn serve_until_signalled(listener: TcpListener) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    println!("listening on {}", listener.local_addr()?);
    let server = phaseloop::hyper::serve(listener, service_fn(respond));

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    // With nobody listening for it, a second signal ends the process at once.
    drop((terminate, interrupt));
    println!("closing, connections: {}", server.connections());
    server.close().within(GRACE).await
}

async fn respond(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let (status, text) = match request.uri().path() {
        "/" => (StatusCode::OK, "Hello, world!\n"),
        _ => (StatusCode::NOT_FOUND, "Not found\n"),
    };
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    Ok(response)
}
