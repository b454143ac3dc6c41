//! Unix streams, listeners and datagrams, and their files.

use std::io::ErrorKind;
use std::net::Shutdown;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net as std_net;
use std::path::PathBuf;
use std::{env, fs};

use futures_util::StreamExt;
use futures_util::future::{join, join_all};
use phaseloop::net::{UnixDatagram, UnixListener, UnixStream};
use phaseloop::prelude::*;
use phaseloop::{Phase, Server, block_on};
use socket2::SockRef;

use crate::common::{alone, pattern};
use crate::support::*;

#[phaseloop::test]
async fn a_listener_of_any_name_serves_and_takes_its_file_with_it() {
    let scratch = Scratch::new();
    for path in awkward_names().into_iter().map(|name| scratch.path(name)) {
        let listener = UnixListener::bind(&path).unwrap();
        assert!(path.metadata().unwrap().file_type().is_socket());
        assert_eq!(listener.local_addr().unwrap().as_pathname(), Some(&*path));
        let mut client = UnixStream::connect(&path).await.unwrap();
        assert_eq!(client.peer_addr().unwrap().as_pathname(), Some(&*path));
        let (mut served, peer) = listener.accept().await.unwrap();
        assert!(peer.is_unnamed());

        let closing = listener.close();
        assert!(!path.exists());
        closing.await.unwrap();
        client.write_u8(1).await.unwrap();
        assert_eq!(served.read_u8().await.unwrap(), 1);
    }
}

#[test]
fn a_drop_a_servers_close_and_teardown_each_remove_the_file() {
    let scratch = Scratch::new();
    let path = scratch.path("socket");
    let _outlives_the_loop = block_on(async {
        // Each bind needs the path to be free again.
        drop(UnixListener::bind(&path).unwrap());
        let server = Server::start(UnixListener::bind(&path).unwrap(), async |_, _| Ok(()));
        server.close().await.unwrap();
        UnixListener::bind(&path).unwrap()
    });
    assert!(!path.exists());
}

#[phaseloop::test]
async fn a_file_that_the_listener_did_not_create_or_has_given_up_is_left() {
    let scratch = Scratch::new();
    let [adopted, given_up, replaced] = ["a", "b", "c"].map(|name| scratch.path(name));
    let listener = UnixListener::from_std(std_net::UnixListener::bind(&adopted).unwrap());
    listener.unwrap().close().await.unwrap();
    let listener = UnixListener::bind(&given_up).unwrap();
    let (closed, _std) = (listener.closed(), listener.into_std().unwrap());
    closed.await.unwrap();

    let listener = UnixListener::bind(&replaced).unwrap();
    fs::remove_file(&replaced).unwrap();
    let _successor = UnixListener::bind(&replaced).unwrap();
    listener.close().await.unwrap();
    assert!(adopted.exists() && given_up.exists() && replaced.exists());
}

#[test]
fn a_relative_path_is_removed_after_a_change_of_directory() {
    alone(|| {
        let (here, elsewhere) = (Scratch::new(), Scratch::new());
        env::set_current_dir(here.root()).unwrap();
        block_on(async {
            let listener = UnixListener::bind("socket").unwrap();
            env::set_current_dir(elsewhere.root()).unwrap();
            listener.close().await.unwrap();
        });
        assert!(!here.path("socket").exists());
    });
}

#[phaseloop::test(leak_check = true)]
async fn a_bad_path_is_an_error_that_creates_and_removes_nothing() {
    let scratch = Scratch::new();
    let bad = [
        (scratch.path("missing/socket"), ErrorKind::NotFound),
        (scratch.path("x".repeat(200)), ErrorKind::InvalidInput),
        (scratch.path("cut\0short"), ErrorKind::InvalidInput),
        (PathBuf::new(), ErrorKind::InvalidInput),
    ];
    for (path, kind) in bad {
        assert_eq!(UnixListener::bind(&path).unwrap_err().kind(), kind, "{path:?}");
        Phase::Prepare.next().await;
        assert_eq!(UnixStream::connect(&path).await.unwrap_err().kind(), kind, "{path:?}");
    }
    let taken = scratch.file("taken", "");
    assert_eq!(UnixListener::bind(&taken).unwrap_err().kind(), ErrorKind::AddrInUse);
    UnixStream::connect(&taken).await.unwrap_err();
    assert_eq!(fs::read_dir(scratch.root()).unwrap().count(), 1);
}

#[cfg(target_os = "linux")]
#[phaseloop::test]
async fn an_abstract_name_works_and_the_peer_is_known() {
    let name = format!("\0{}\0more", Scratch::new().root().display());
    let listener = UnixListener::bind(&name).unwrap();
    let client = UnixStream::connect(&name).await.unwrap();
    let peer = listener.accept().await.unwrap().0.peer_cred().unwrap();
    assert_eq!(peer, client.peer_cred().unwrap());
    assert_eq!(peer.pid(), Some(std::process::id().cast_signed()));
    assert_eq!(peer.uid(), rustix::process::geteuid().as_raw());
    listener.close().await.unwrap();
}

#[cfg(target_os = "linux")]
#[phaseloop::test]
async fn many_clients_wait_their_turn_at_a_full_backlog() {
    let scratch = Scratch::new();
    let mut listener = UnixListener::bind(scratch.path("socket")).unwrap();
    SockRef::from(&listener).listen(1).unwrap();
    let clients = join_all((0..20).map(async |number| {
        let mut client = UnixStream::connect(scratch.path("socket")).await.unwrap();
        client.write_u8(number).await.unwrap();
    }));
    let served = listener.by_ref().take(20).then(async |it| it.unwrap().read_u8().await.unwrap());
    let (_, mut numbers) = join(clients, served.collect::<Vec<_>>()).await;
    numbers.sort();
    assert!(numbers.into_iter().eq(0..20));
}

#[phaseloop::test]
async fn a_client_that_was_never_accepted_sees_the_server_close() {
    let scratch = Scratch::new();
    let listener = UnixListener::bind(scratch.path("socket")).unwrap();
    let mut client = UnixStream::connect(scratch.path("socket")).await.unwrap();
    listener.close().await.unwrap();
    let ending = client.read_u8().await.unwrap_err().kind();
    assert!([ErrorKind::ConnectionReset, ErrorKind::UnexpectedEof].contains(&ending));
}

#[phaseloop::test]
async fn a_close_with_unread_input_still_gives_the_whole_reply_and_a_clean_end() {
    let ((mut server, mut client), reply) = (UnixStream::pair().unwrap(), pattern(1 << 20));
    client.write_all(b"never read").await.and(client.flush().await).unwrap();
    let replying = async {
        server.write_all(&reply).await?;
        server.close().await
    };
    let mut read = Vec::new();
    let (closed, ended) = join(replying, client.read_to_end(&mut read)).await;
    closed.and(ended).unwrap();
    assert!(read == reply);
}

#[phaseloop::test]
async fn a_datagram_names_its_sender_and_a_close_leaves_the_file() {
    let scratch = Scratch::new();
    let (left_path, right_path) = (scratch.path("left"), scratch.path("right"));
    let [left, right] = [&left_path, &right_path].map(|path| UnixDatagram::bind(path).unwrap());
    left.send_to(b"ping", &right_path).await.unwrap();
    let (size, sender) = right.recv_from(&mut [0; 8]).await.unwrap();
    assert_eq!((size, sender.as_pathname()), (4, Some(&*left_path)));

    right.connect(&left_path).unwrap();
    right.send(b"pong!").await.unwrap();
    assert_eq!(left.recv(&mut [0; 8]).await.unwrap(), 5);
    right.shutdown(Shutdown::Write).unwrap();
    assert_eq!(right.send(b"").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
    left.close().await.unwrap();
    assert!(left_path.exists());
}

#[cfg(target_os = "linux")]
#[phaseloop::test]
async fn a_datagram_waits_for_a_full_receiver_connected_or_not() {
    let scratch = Scratch::new();
    let path = scratch.path("receiver");
    let receiver = UnixDatagram::bind(&path).unwrap();
    for is_connected in [false, true] {
        let sender = UnixDatagram::unbound().unwrap();
        while sender.try_send_to(b"filler", &path).is_ok() {}
        let mut sending = Box::pin(async {
            match is_connected {
                true => sender.connect(&path).and(sender.send(b"last").await),
                false => sender.send_to(b"last", &path).await,
            }
        });
        assert_waits(&mut sending).await;
        let draining = async { while receiver.recv(&mut [0; 8]).await.unwrap() != 4 {} };
        assert_eq!(join(sending, draining).await.0.unwrap(), 4);
    }
}

#[phaseloop::test]
async fn a_socket_is_set_up_before_it_listens_or_connects() -> std::io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    use phaseloop::net::{UnixSocket, UnixStream};
    let folder = tempfile::tempdir()?;
    let (path, socket) = (folder.path().join("socket"), UnixSocket::new_stream()?);
    socket.set_permissions(phaseloop::net::unix::Permissions::from_mode(0o600))?;
    socket.bind(&path)?;
    assert_eq!(path.metadata()?.permissions().mode() & 0o777, 0o600);
    let listener = socket.listen(8)?;
    UnixSocket::new_stream()?.connect(&path).await?.write_u8(1).await?;
    UnixStream::connect_addr(&listener.local_addr()?).await?.write_u8(2).await?;
    for expected in [1, 2] {
        assert_eq!(listener.accept().await?.0.read_u8().await?, expected);
    }
    assert!(UnixSocket::new_datagram()?.listen(8).is_err());
    assert!(UnixSocket::new_stream()?.datagram().is_err());
    Ok(())
}
