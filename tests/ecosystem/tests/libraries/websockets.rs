//! tokio-tungstenite.

use futures_util::{SinkExt, StreamExt, TryStreamExt, future};
use hyper::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use phaseloop::hyper::{Io, serve};
use phaseloop::io::{AsyncRead, AsyncWrite};
use phaseloop::net::TcpStream;
use phaseloop::on_close;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::{WebSocketStream, accept_async, client_async};

use crate::common::pattern;
use crate::support::{listen, pair};

type Socket = WebSocketStream<TcpStream>;

async fn connect(stream: TcpStream) -> Socket {
    client_async("ws://localhost/", stream).await.unwrap().0
}

async fn socket_pair() -> (Socket, Socket) {
    let (ours, theirs) = pair().await;
    tokio::join!(async { accept_async(ours).await.unwrap() }, connect(theirs))
}

async fn echo(mut socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>) {
    while let Some(message) = socket.try_next().await.unwrap() {
        if message.is_text() || message.is_binary() {
            socket.send(message).await.unwrap();
        }
    }
}

async fn assert_echoes(mut client: Socket) {
    for message in [Message::text("hello"), Message::binary(pattern(1 << 20))] {
        client.send(message.clone()).await.unwrap();
        assert!(client.try_next().await.unwrap() == Some(message));
    }
    client.send(Message::Ping("there?".into())).await.unwrap();
    assert_eq!(client.try_next().await.unwrap(), Some(Message::Pong("there?".into())));
    client.close(None).await.unwrap();
    assert_eq!(client.try_collect::<Vec<_>>().await.unwrap(), [Message::Close(None)]);
}

#[phaseloop::test]
async fn messages_pings_and_the_closing_handshake_go_through() {
    let (server, client) = socket_pair().await;
    future::join(echo(server), assert_echoes(client)).await;
}

#[phaseloop::test]
async fn a_hyper_upgrade_becomes_a_websocket() {
    let (listener, address) = listen().await;
    let upgrade = async |request: Request<Incoming>| {
        let response = create_response_with_body(&request, String::new);
        phaseloop::spawn(async {
            let upgraded = Io::new(hyper::upgrade::on(request).await.unwrap());
            echo(WebSocketStream::from_raw_socket(upgraded, Role::Server, None).await).await;
        });
        response
    };
    let _server = serve(listener, service_fn(upgrade));
    assert_echoes(connect(TcpStream::connect(address).await.unwrap()).await).await;
}

#[phaseloop::test]
async fn split_halves_work_in_two_tasks() {
    let (server, client) = socket_pair().await;
    phaseloop::spawn(echo(server));
    let (mut sink, stream) = client.split();
    let messages = || (0..500).map(|index| Message::binary(pattern(index * 50)));
    phaseloop::spawn(async move {
        sink.send_all(&mut futures_util::stream::iter(messages().map(Ok))).await.unwrap();
        sink.close().await.unwrap();
    });
    let echoed: Vec<_> = stream.try_collect().await.unwrap();
    assert!(echoed.into_iter().eq(messages().chain([Message::Close(None)])));
}

#[phaseloop::test]
async fn on_close_sends_a_close_frame_on_drop() {
    let (server, mut client) = socket_pair().await;
    drop(on_close(server, async |mut socket| {
        socket.close(None).await.map_err(std::io::Error::other)
    }));
    assert_eq!(client.try_next().await.unwrap(), Some(Message::Close(None)));
}
