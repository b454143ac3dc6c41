//! An axum API with a pool of Redis connections, server-sent events and a WebSocket. On SIGTERM or
//! Ctrl-C it finishes its requests, says goodbye on its sockets, and then closes its pool.
//!
//! `cargo run --features axum --example service -- 127.0.0.1:8080 127.0.0.1:6380`
//!
//! The second address is that of Redis, or of the example `kv_server`.
//!
//! | Route | Does |
//! |---|---|
//! | `POST /hits` | Counts a hit in Redis |
//! | `GET /clock` | Sends an event every second |
//! | `GET /echo` | Echoes on a WebSocket |

use std::convert::Infallible;
use std::io;
use std::process::ExitCode;

use axum::Router;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Extension, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use deadpool::managed::{self, Metrics, Object, RecycleResult};
use futures_util::StreamExt;
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::signal::{SignalKind, signal};
use phaseloop::time::{Duration, interval, timeout};
use phaseloop::{Stopping, on_close, prelude::*};
use tokio::sync::watch;

/// How long each stage of the shutdown gets.
const GRACE: Duration = Duration::from_secs(10);

#[phaseloop::main]
async fn main() -> ExitCode {
    let argument = |index, default: &str| {
        std::env::args_os()
            .nth(index)
            .map_or(default.into(), |it| it.to_string_lossy().into_owned())
    };
    let address = argument(1, "127.0.0.1:8080");
    let failure = match TcpListener::bind(&address).await {
        Err(error) => format!("cannot listen on {address:?}: {error}"),
        Ok(listener) => match serve(listener, argument(2, "127.0.0.1:6380")).await {
            Err(error) => error.to_string(),
            Ok(()) => return ExitCode::SUCCESS,
        },
    };
    eprintln!("service: {failure}");
    ExitCode::FAILURE
}

#[derive(Clone)]
struct Shared {
    pool: Pool,
    /// Each WebSocket holds a receiver, since the server does not wait for upgraded connections.
    sockets: watch::Sender<()>,
}

pub(crate) async fn serve(listener: TcpListener, redis: String) -> io::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // The pool is closed however this function ends: by a return, an error or a panic.
    let pool = Pool::builder(Redis(redis)).max_size(16).build().map_err(io::Error::other)?;
    let pool = on_close(pool, close_pool);

    let sockets = watch::Sender::new(());
    let router = Router::new()
        .route("/hits", post(count_a_hit))
        .route("/clock", get(clock))
        .route("/echo", any(upgrade))
        .with_state(Shared { pool: pool.clone(), sockets: sockets.clone() });
    println!("listening on {}", listener.local_addr()?);
    let server = phaseloop::hyper::serve_tower(listener, router);

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    server.close().within(GRACE).await?;
    timeout(GRACE, sockets.closed()).await?;
    pool.close().within(GRACE).await
}

async fn count_a_hit(State(shared): State<Shared>) -> Result<String, (StatusCode, String)> {
    let unavailable = |why: String| (StatusCode::SERVICE_UNAVAILABLE, format!("Redis: {why}\n"));
    let mut pooled = shared.pool.get().await.map_err(|error| unavailable(error.to_string()))?;
    // A request that is cancelled here must not leave its reply to the next.
    pooled.is_mid_command = true;
    let reply = ask(&mut pooled.stream, "INCR hits")
        .await
        .map_err(|error| unavailable(error.to_string()))?;
    pooled.is_mid_command = false;
    reply
        .strip_prefix(':')
        .map(|count| format!("{count}\n"))
        .ok_or_else(|| unavailable(reply.clone()))
}

/// An endless response has to end by itself, or the server's close would wait for it.
async fn clock(Extension(stopping): Extension<Stopping>) -> impl IntoResponse {
    let event =
        |(count, _): (usize, _)| Ok::<_, Infallible>(Event::default().data(count.to_string()));
    Sse::new(interval(Duration::from_secs(1)).enumerate().map(event).take_until(stopping))
}

async fn upgrade(
    State(shared): State<Shared>,
    Extension(stopping): Extension<Stopping>,
    request: WebSocketUpgrade,
) -> Response {
    let held = shared.sockets.subscribe();
    request.on_upgrade(async |socket| {
        // An error only means that the client has left.
        echo(socket, stopping).await.ok();
        drop(held);
    })
}

async fn echo(mut socket: WebSocket, mut stopping: Stopping) -> Result<(), axum::Error> {
    loop {
        tokio::select! {
            message = socket.recv() => match message.transpose()? {
                Some(message @ (Message::Text(_) | Message::Binary(_))) => socket.send(message).await?,
                Some(_) => {}
                None => return Ok(()),
            },
            () = &mut stopping => {
                let goodbye = CloseFrame { code: close_code::AWAY, reason: "shutting down".into() };
                return socket.send(Message::Close(Some(goodbye))).await;
            }
        }
    }
}

// ---- The pool ----

type Pool = managed::Pool<Redis, Object<Redis>>;

struct Redis(String);

struct Connection {
    stream: TcpStream,
    is_mid_command: bool,
}

impl managed::Manager for Redis {
    type Type = Connection;
    type Error = io::Error;

    async fn create(&self) -> io::Result<Connection> {
        Ok(Connection { stream: TcpStream::connect(&self.0).await?, is_mid_command: false })
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<io::Error> {
        match connection.is_mid_command {
            true => Err(io::Error::other("its last command was not answered").into()),
            false => Ok(()),
        }
    }
}

async fn close_pool(pool: Pool) -> io::Result<()> {
    for Connection { mut stream, .. } in pool.retain(|_, _| false).removed {
        ask(&mut stream, "QUIT").await?;
        stream.close().await?;
    }
    println!("the pool is closed");
    Ok(())
}

/// For the commands whose reply is one line.
async fn ask(stream: &mut TcpStream, command: &str) -> io::Result<String> {
    stream.write_all(format!("{command}\r\n").as_bytes()).await?;
    let mut reply = String::new();
    match stream.read_line(&mut reply).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(reply.trim_end().to_owned()),
    }
}
