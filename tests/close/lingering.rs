//! A closing socket stays open for as long as closing it could destroy the reply.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net as unix;
use std::thread;

use phaseloop::net::{TcpStream, UnixStream};
use phaseloop::prelude::*;
use phaseloop::{Loop, Phase, turn};

use crate::common::assert_no_spin;
use crate::common::*;
use crate::peers::*;

async fn reply_past_an_unread_byte(let_go: impl FnOnce(TcpStream)) -> std::io::Result<()> {
    let (mut stream, mut peer) = connection();
    peer.write_all(b"?")?;
    stream.readable().await?;
    let reader = on_thread(move || read_slowly(peer, 32 << 10, ms(2)));
    stream.write_all(&pattern(MIB)).await?;
    let closed = stream.closed();
    let_go(stream);
    closed.await?;
    assert!(reader.await == pattern(MIB));
    Ok(())
}

#[test]
fn an_unread_byte_does_not_destroy_a_large_reply() {
    run(reply_past_an_unread_byte(|stream| drop(stream.close())));
}

#[test]
fn a_dropped_stream_lingers_too() {
    run(reply_past_an_unread_byte(drop));
}

#[test]
fn input_that_comes_after_the_close_does_not_destroy_the_reply() {
    run(async {
        let (stream, mut peer) = clogged_connection();
        let closing = stream.close();
        let reader = on_thread(move || {
            let mut reply = Vec::new();
            while (&peer).take(8 << 10).read_to_end(&mut reply).unwrap() == 8 << 10 {
                // Once we have had the whole reply, the other side is free to be gone.
                drop(peer.write_all(b"more?"));
            }
            reply
        });
        closing.await?;
        assert!(reader.await == backlog());
        Ok(())
    });
}

#[test]
fn an_upload_succeeds_though_it_was_answered_early() {
    run_on(Loop::builder().linger_quiet(NEVER), async {
        let (mut stream, mut peer) = connection();
        let uploader = on_thread(move || {
            peer.write_all(&vec![0; 8 * MIB]).unwrap();
            read_all(peer)
        });
        stream.readable().await?;
        stream.write_all(&pattern(200)).await?;
        stream.close().await?;
        assert_eq!(uploader.await, pattern(200));
        Ok(())
    });
}

#[test]
fn an_idle_peer_does_not_hold_up_a_close() {
    run_on(Loop::builder().linger_quiet(NEVER), async {
        let (mut stream, mut peer) = connection();
        // After an exchange the peer delays its acknowledgements, that of our FIN included.
        for _ in 0..20 {
            peer.write_all(b"?")?;
            stream.read_u8().await?;
            stream.write_all(b"!").await?;
            stream.flush().await?;
            peer.read_exact(&mut [0])?;
        }
        peer.write_all(b"?")?;
        stream.read_u8().await?;

        let began = turn();
        stream.close().await?;
        assert_eq!(turn(), began.max(1));
        assert_eq!(read_all(&peer), b"");
        Ok(())
    });
}

#[test]
fn a_peer_that_sent_unread_input_is_waited_for_until_it_ends() {
    run_on(Loop::builder().linger_quiet(NEVER), async {
        let (stream, mut peer) = connection();
        peer.write_all(b"?")?;
        stream.readable().await?;
        stream.try_write(b"!")?;
        let mut closing = stream.close();
        assert!(stays_pending(&mut closing).await);
        assert_no_spin().await;
        peer.shutdown(Shutdown::Write)?;
        closing.await
    });
}

#[test]
fn input_left_in_the_read_buffer_counts_as_unread() {
    run_on(Loop::builder().linger_quiet(NEVER), async {
        let (mut stream, mut peer) = connection();
        peer.write_all(b"first\nsecond")?;
        stream.read_line(&mut String::new()).await?;
        stream.write_all(b"!").await?;
        let mut closing = stream.close();
        assert!(stays_pending(&mut closing).await);
        peer.shutdown(Shutdown::Write)?;
        closing.await
    });
}

#[test]
fn a_peer_that_has_had_everything_may_leave_with_a_reset() {
    run_on(Loop::builder().linger_quiet(NEVER), async {
        let (mut stream, mut peer) = connection();
        peer.write_all(b"?")?;
        stream.readable().await?;
        stream.write_all(b"bye").await?;
        let closing = stream.close();
        assert_eq!(read_all(&peer), b"bye");
        vanish(peer);
        closing.await
    });
}

#[test]
fn a_peer_that_leaves_early_fails_the_close() {
    run(async {
        let (stream, peer) = clogged_connection();
        let closing = stream.close();
        vanish(peer);
        assert_fails(closing.await, ErrorKind::ConnectionReset);
        assert_eq!(Phase::current(), Some(Phase::Closing));
        Ok(())
    });
}

#[test]
fn two_peers_that_close_with_full_queues_both_finish() {
    run(async {
        let (ours, peer) = clogged_connection();
        let theirs = TcpStream::from_std(peer)?;
        theirs.try_write(&pattern(16 * MIB))?;
        assert!(theirs.queued_bytes() > 0);
        tokio::try_join!(ours.close(), theirs.close()).map(drop)
    });
}

#[test]
fn a_unix_stream_with_unread_input_delivers_its_reply_and_an_orderly_end() {
    run(async {
        let (ours, mut peer) = unix::UnixStream::pair()?;
        let stream = UnixStream::from_std(ours)?;
        peer.write_all(b"?")?;
        stream.try_write(&pattern(MIB))?;
        let closing = stream.close();
        let reader = on_thread(move || {
            thread::sleep(ms(10));
            read_all(peer)
        });
        closing.await?;
        assert!(reader.await == pattern(MIB));
        Ok(())
    });
}

#[test]
fn a_unix_stream_does_not_wait_for_its_peer() {
    run_on(Loop::builder().linger_quiet(NEVER), async {
        let (ours, mut peer) = unix::UnixStream::pair()?;
        let mut stream = UnixStream::from_std(ours)?;
        peer.write_all(b"?")?;
        stream.write_all(b"bye").await?;
        stream.close().await?;
        assert_eq!(read_all(&peer), b"bye");
        assert_fails(peer.write_all(b"?"), ErrorKind::BrokenPipe);
        Ok(())
    });
}
