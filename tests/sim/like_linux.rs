//! Tests of sockets and closes, each run on the kernel and in simulations.

use std::io::ErrorKind;
use std::net::Ipv4Addr;

use futures_util::future::join;
use phaseloop::net::{Datagram, RecvBatch, TcpListener, TcpSocket, TcpStream, UdpSocket};
use phaseloop::prelude::*;
use phaseloop::time::{sleep, timeout};
use phaseloop::{DeadlineExceeded, Phase, Server, spawn};

use crate::common::{ms, pattern, rest_of};
use crate::pair;

macro_rules! on_both {
    ($(async fn $name:ident() $body:block)*) => {$(
        mod $name {
            use super::*;

            #[phaseloop::test(timeout = "60s")]
            async fn real() $body

            #[phaseloop::test(seeds = 20)]
            async fn simulated() $body
        }
    )*};
}

/// Writes until the peer takes no more, and gives how much that was.
async fn fill(stream: &mut TcpStream) -> usize {
    let mut total = 0;
    while let Ok(count) = timeout(ms(100), stream.write(&[7; 32 << 10])).await {
        total += count.unwrap();
    }
    total
}

async fn write_until_it_fails(stream: &mut TcpStream) -> ErrorKind {
    loop {
        match stream.write_all(&[0; 4096]).await {
            Ok(()) => sleep(ms(1)).await,
            Err(error) => return error.kind(),
        }
    }
}

on_both! {
    async fn bytes_arrive_whole_and_in_order_and_then_the_end() {
        for queues in [false, true] {
            let ((mut client, mut server), bytes, mut read) = (pair().await, pattern(1 << 20), Vec::new());
            client.set_queueing(queues);
            let write = async {
                for piece in bytes.chunks(5000) {
                    client.write_all(piece).await.unwrap();
                }
                client.close().await.unwrap();
                assert_eq!(Phase::current(), Some(Phase::Closing));
            };
            join(write, server.read_to_end(&mut read)).await.1.unwrap();
            assert!(read == bytes);
        }
    }

    async fn each_end_knows_the_others_address_and_a_read_resumes_in_poll() {
        let (mut client, mut server) = pair().await;
        assert_eq!(client.local_addr().unwrap(), server.peer_addr().unwrap());
        assert_eq!(server.local_addr().unwrap(), client.peer_addr().unwrap());
        let (read, written) = join(async { (server.read_u8().await, Phase::current()) }, client.write_u8(1)).await;
        assert!(written.is_ok() && matches!(read, (Ok(1), Some(Phase::Poll))));
    }

    async fn a_half_close_leaves_the_other_direction_open() {
        let (mut client, mut server) = pair().await;
        client.write_all(b"question").await.unwrap();
        client.end().await.unwrap();
        assert_eq!(rest_of(&mut server).await.unwrap(), "question");
        server.write_all(b"answer").await.unwrap();
        drop(server);
        assert_eq!(rest_of(client).await.unwrap(), "answer");
    }

    async fn a_peer_that_does_not_read_makes_writes_wait_and_loses_nothing() {
        let (mut client, mut server) = pair().await;
        let (written, mut read) = (fill(&mut client).await, Vec::new());
        assert!(written < 32 << 20);
        let (closed, count) = join(client.close(), server.read_to_end(&mut read)).await;
        assert_eq!((closed.ok(), count.ok()), (Some(()), Some(written)));
    }

    async fn a_peek_leaves_its_bytes() {
        let ((mut client, mut server), mut room) = (pair().await, [0; 1]);
        client.write_all(b"ab").await.unwrap();
        drop(client);
        assert_eq!((server.peek(&mut room).await.unwrap(), room), (1, *b"a"));
        assert_eq!(rest_of(&mut server).await.unwrap(), "ab");
    }

    async fn a_port_is_taken_while_it_listens_and_refuses_afterwards() {
        // Below the ephemeral ports, and on an address of its own, so that no other test can take it.
        let address = (Ipv4Addr::new(127, 9, 9, fastrand::u8(1..255)), fastrand::u16(20_000..30_000));
        let listener = TcpListener::bind(address).await.unwrap();
        assert_eq!(TcpListener::bind(address).await.unwrap_err().kind(), ErrorKind::AddrInUse);
        let mut never_accepted = TcpStream::connect(address).await.unwrap();
        listener.close().await.unwrap();
        assert_eq!(never_accepted.read_u8().await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert_eq!(TcpStream::connect(address).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
        assert_eq!(TcpListener::bind("192.0.2.1:0").await.unwrap_err().kind(), ErrorKind::AddrNotAvailable);
    }

    async fn a_full_backlog_makes_a_connect_wait() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (address, listener) = (socket.local_addr().unwrap(), socket.listen(1).unwrap());
        let mut queued = Vec::new();
        let last = loop {
            let mut connecting = Box::pin(TcpStream::connect(address));
            let Ok(stream) = timeout(ms(300), &mut connecting).await else { break connecting };
            queued.push(stream.unwrap());
            sleep(ms(10)).await;
        };
        assert_eq!(queued.len(), 2);
        listener.accept().await.unwrap();
        last.await.unwrap();
    }

    async fn options_can_be_set_and_read_by_any_means() {
        let (client, server) = pair().await;
        assert!(client.nodelay().unwrap() && server.nodelay().unwrap());
        client.set_ttl(9).unwrap();
        socket2::SockRef::from(&server).set_keepalive(true).unwrap();
        assert!(client.ttl().unwrap() == 9 && socket2::SockRef::from(&server).keepalive().unwrap());
    }

    async fn a_close_with_unread_input_and_nothing_written_resets() {
        let (mut client, server) = pair().await;
        client.write_all(b"upload").await.unwrap();
        server.readable().await.unwrap();
        server.close().await.unwrap();
        assert_eq!(client.read_u8().await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        drop(client.close().await);
    }

    async fn a_reply_survives_an_upload_that_is_never_read() {
        let ((client, mut server), reply) = (pair().await, pattern(200_000));
        let ((mut reader, mut writer), mut read) = (client.into_split(), Vec::new());
        let uploading = spawn(async move { writer.write_all(&vec![0; 3 << 20]).await });
        let refuse = async {
            server.write_all(&reply).await.unwrap();
            server.close().await.unwrap();
        };
        let receive = async {
            uploading.await.unwrap().unwrap();
            reader.read_to_end(&mut read).await.unwrap();
        };
        join(refuse, receive).await;
        assert!(read == reply);
    }

    async fn an_abandoned_download_stops_its_sender() {
        let (mut client, mut server) = pair().await;
        client.write_all(b"GET").await.unwrap();
        let abandon = async {
            client.read_u8().await.unwrap();
            client.close().await.unwrap();
        };
        let (kind, ()) = join(write_until_it_fails(&mut server), abandon).await;
        assert!(matches!(kind, ErrorKind::ConnectionReset | ErrorKind::BrokenPipe));
    }

    async fn a_panic_delivers_what_was_written_and_then_resets() {
        let (mut client, mut server) = pair().await;
        let failing = spawn(async move {
            server.write_all(b"half").await.unwrap();
            std::panic::resume_unwind(Box::new(()))
        });
        let mut read = Vec::new();
        assert_eq!(client.read_to_end(&mut read).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert!(read == b"half" && failing.await.is_err_and(|error| error.is_panic()));
    }

    async fn a_servers_deadline_resets_those_that_are_not_done() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = Server::start(listener, async |mut stream, stopping| {
            let is_stubborn = stream.read_u8().await? == 1;
            stream.write_u8(0).await?;
            stopping.await;
            if is_stubborn { std::future::pending().await } else { stream.write_all(b"bye").await }
        });
        let mut clients = Vec::new();
        for is_stubborn in [0, 1] {
            clients.push(TcpStream::connect(address).await.unwrap());
            clients[is_stubborn].write_u8(is_stubborn as u8).await.unwrap();
            clients[is_stubborn].read_u8().await.unwrap();
        }
        let closing = server.close().within(ms(500));
        assert_eq!(rest_of(clients.remove(0)).await.unwrap(), "bye");
        assert_eq!(rest_of(clients.remove(0)).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert!(closing.await.unwrap_err().downcast::<DeadlineExceeded>().unwrap().forced() >= 1);
    }

    async fn a_file_can_be_sent() {
        let ((mut client, server), file) = (pair().await, phaseloop::fs::File::open("Cargo.toml").await.unwrap());
        client.send_file(&file, ..9).await.unwrap();
        drop(client);
        assert_eq!(rest_of(server).await.unwrap(), "[package]");
    }

    async fn datagrams_keep_their_boundaries_and_senders() {
        let (one, other) = (UdpSocket::bind("0.0.0.0:0").await.unwrap(), UdpSocket::bind("127.0.0.1:0").await.unwrap());
        let (to, mut room) = (other.local_addr().unwrap(), [0; 3]);
        let from = (Ipv4Addr::LOCALHOST, one.local_addr().unwrap().port()).into();
        one.send_to(b"cut short", to).await.unwrap();
        assert_eq!((other.recv_from(&mut room).await.unwrap(), room), ((3, from), *b"cut"));
        assert_eq!(one.send_batch(&[Datagram { bytes: b"", peer: Some(to) }]).await.unwrap(), 1);
        let mut batch = RecvBatch::new(2);
        other.recv_batch(&mut batch).await.unwrap();
        assert!(batch.iter().eq([(&b""[..], from)]));
        assert_eq!(one.send_to(&[0; 65_508], to).await.unwrap_err().raw_os_error(), Some(libc::EMSGSIZE));
        assert_eq!(one.send(b"to whom?").await.unwrap_err().raw_os_error(), Some(libc::EDESTADDRREQ));
    }

    async fn a_connected_datagram_socket_hears_of_a_refusal() {
        let (socket, peer) = (UdpSocket::bind("127.0.0.1:0").await.unwrap(), UdpSocket::bind("127.9.9.9:0").await.unwrap());
        socket.connect(peer.local_addr().unwrap()).await.unwrap();
        peer.close().await.unwrap();
        socket.send(b"anyone?").await.unwrap();
        assert_eq!(socket.recv(&mut [0]).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
    }
}
