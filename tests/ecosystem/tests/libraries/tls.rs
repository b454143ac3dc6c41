//! tokio-rustls, with `ring`.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use hyper::service::service_fn;
use phaseloop::hyper::serve_connection;
use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::{OnClose, Server, on_close};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::common::{connection, pattern};
use crate::support::{Client, VERSIONS, echo, listen, pair};

type ServerStream = server::TlsStream<TcpStream>;
type ClientStream = client::TlsStream<TcpStream>;

/// A server with a new certificate, and a client that trusts it.
fn identities() -> (TlsAcceptor, Arc<ClientConfig>) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "rustls prefers aws-lc, which takes far longer to build")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let client = ClientConfig::builder_with_provider(ring.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let server = ServerConfig::builder_with_provider(ring)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.into()], identity.signing_key.into());
    (Arc::new(server.unwrap()).into(), Arc::new(client))
}

async fn connect(config: Arc<ClientConfig>, stream: TcpStream) -> io::Result<ClientStream> {
    TlsConnector::from(config).connect("localhost".try_into().unwrap(), stream).await
}

async fn tls_pair() -> (ServerStream, ClientStream) {
    let ((acceptor, config), (ours, theirs)) = (identities(), pair().await);
    tokio::try_join!(acceptor.accept(ours), connect(config, theirs)).unwrap()
}

fn with_close_notify(stream: ServerStream) -> OnClose<ServerStream> {
    on_close(stream, async |mut stream| stream.shutdown().await)
}

async fn read_text(mut stream: ClientStream) -> io::Result<String> {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.map(|_| text)
}

#[phaseloop::test]
async fn a_large_message_arrives_whole() {
    let ((server, mut client), message) = (tls_pair().await, pattern(4 << 20));
    let send = async {
        let mut server = with_close_notify(server);
        server.write_all(&message).await?;
        server.close().await
    };
    let mut received = Vec::new();
    tokio::try_join!(send, client.read_to_end(&mut received)).unwrap();
    assert!(received == message);
}

#[phaseloop::test]
async fn a_plain_drop_looks_like_truncation() {
    let (server, client) = tls_pair().await;
    drop(server);
    assert_eq!(read_text(client).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[phaseloop::test]
async fn on_close_sends_close_notify_on_drop() {
    let (server, client) = tls_pair().await;
    let mut server = with_close_notify(server);
    server.write_all(b"bye").await.unwrap();
    drop(server);
    assert_eq!(read_text(client).await.unwrap(), "bye");
}

#[phaseloop::test]
async fn on_close_sends_close_notify_when_its_task_is_cancelled() {
    let (server, client) = tls_pair().await;
    let mut server = with_close_notify(server);
    let task = phaseloop::spawn(async move { server.read_u8().await });
    phaseloop::yield_now().await;
    task.close().await.unwrap();
    assert_eq!(read_text(client).await.unwrap(), "");
}

#[test]
fn on_close_sends_close_notify_at_teardown() {
    let (acceptor, config) = identities();
    let mut client = None;
    phaseloop::block_on(async {
        let (ours, theirs) = connection();
        let session = rustls::ClientConnection::new(config, "localhost".try_into().unwrap());
        let mut theirs = rustls::StreamOwned::new(session.unwrap(), theirs);
        client = Some(std::thread::spawn(move || {
            let mut text = String::new();
            theirs.read_to_string(&mut text).map(|_| text)
        }));
        let mut server = with_close_notify(acceptor.accept(ours).await.unwrap());
        server.write_all(b"bye").await.unwrap();
        phaseloop::spawn(async move { server.read_u8().await });
    });
    assert_eq!(client.unwrap().join().unwrap().unwrap(), "bye");
}

#[phaseloop::test]
async fn the_alert_of_a_failed_handshake_reaches_the_peer() {
    let ((acceptor, _), (_, stranger), (ours, theirs)) = (identities(), identities(), pair().await);
    let (server, client) = tokio::join!(acceptor.accept(ours), connect(stranger, theirs));
    assert_eq!(client.unwrap_err().kind(), ErrorKind::InvalidData);
    let error = server.unwrap_err().downcast::<rustls::Error>().unwrap();
    assert!(matches!(error, rustls::Error::AlertReceived(_)), "{error}");
}

#[phaseloop::test]
async fn https_is_served_over_both_versions_and_closes_gracefully() {
    let ((acceptor, config), (listener, address)) = (identities(), listen().await);
    let server = Server::start(listener, async move |stream, stopping| {
        serve_connection(acceptor.accept(stream).await?, service_fn(echo), stopping).await
    });
    let (mut clients, body) = (Vec::new(), pattern(1 << 20));
    for version in VERSIONS {
        let stream = connect(config.clone(), TcpStream::connect(address).await.unwrap()).await;
        let mut client = Client::over(stream.unwrap(), version).await;
        assert!(client.fetch("/", body.clone()).await == body);
        clients.push(client);
    }
    server.close().await.unwrap();
    for client in clients {
        client.assert_ends_cleanly().await;
    }
}
