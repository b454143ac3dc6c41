//! The half-close, and the abrupt closes.

use std::io::{ErrorKind, Write};
use std::rc::Rc;

use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::{Phase, spawn, turn};

use crate::common::*;
use crate::peers::*;

#[test]
fn an_end_acts_when_it_is_called_and_reading_goes_on() {
    run(async {
        let (mut stream, mut peer) = connection();
        stream.write_all(b"request").await?;
        drop(stream.end());
        assert_eq!(read_all(&peer), b"request");
        assert_fails(stream.write_all(b"more").await, ErrorKind::BrokenPipe);
        assert_fails(stream.try_write(b"more"), ErrorKind::BrokenPipe);
        peer.write_all(b"!")?;
        assert_eq!(stream.read_u8().await?, b'!');
        stream.close().await
    });
}

#[test]
fn every_end_is_answered_after_the_writes_and_before_the_close() {
    run(async {
        let (mut stream, peer) = clogged_connection();
        let (mut first, second) = (stream.end(), stream.end());
        assert!(stays_pending(&mut first).await && stays_pending(stream.shutdown()).await);
        let (closed, closing) = (stream.closed(), stream.close());
        let reader = on_thread(move || read_all(peer));
        tokio::try_join!(first, second)?;
        assert!(!closed.is_closed());
        closing.await?;
        assert!(reader.await == backlog());
        Ok(())
    });
}

#[test]
fn both_sides_can_shut_down_at_once() {
    run(async {
        let (ours, theirs) = connection();
        let converse = async |mut stream: TcpStream, text: &str| {
            stream.write_all(text.as_bytes()).await?;
            stream.shutdown().await?;
            let mut heard = String::new();
            stream.read_to_string(&mut heard).await?;
            stream.shutdown().await?;
            stream.close().await.map(|()| heard)
        };
        let heard =
            tokio::try_join!(converse(ours, "a"), converse(TcpStream::from_std(theirs)?, "b"))?;
        assert_eq!(heard, ("b".into(), "a".into()));
        Ok(())
    });
}

#[test]
fn a_destroy_that_discards_resets_the_peer_and_resolves_in_the_next_closing_pass() {
    run(async {
        let (stream, peer) = clogged_connection();
        Phase::Check.next().await;
        let (began, ending) = (turn(), stream.end());
        stream.destroy().await?;
        assert_eq!((turn(), Phase::current()), (began, Some(Phase::Closing)));
        assert_reset(peer);
        assert_fails(ending.await, ErrorKind::ConnectionAborted);
        assert_eq!(phaseloop::inspect::metrics().bytes_unsent, 0);
        Ok(())
    });
}

#[test]
fn a_destroy_that_discards_nothing_is_an_orderly_end_and_a_reset_never_is() {
    run(async {
        let ((mut destroyed, first), (reset, second)) = (connection(), connection());
        destroyed.write_all(b"sent").await?;
        destroyed.flush().await?;
        tokio::try_join!(destroyed.destroy(), reset.reset())?;
        assert_eq!(read_all(first), b"sent");
        assert_reset(second);
        Ok(())
    });
}

#[test]
fn a_destroy_fails_whoever_waits_and_all_that_comes_later() {
    run(async {
        let (stream, _peer) = clogged_connection();
        let (mut reader, writer) = stream.split();
        let (writer, read) = (Rc::new(writer), spawn(async move { reader.read_u8().await }));
        let (writing, flushing) = (writer.clone(), writer.clone());
        let write = spawn(async move { (&*writing).write_all(b"more").await });
        let flush = spawn(async move { (&*flushing).flush().await });
        Phase::Check.next().await;

        writer.destroy().await?;
        assert!(read.await?.is_err() && write.await?.is_err() && flush.await?.is_err());
        assert!(writer.end().await.is_err() && writer.local_addr().is_err());
        Ok(())
    });
}

#[test]
fn a_destroy_cuts_a_close_short_and_fails_it() {
    run(async {
        let (stream, peer) = clogged_connection();
        let (reader, writer) = stream.split();
        let closing = writer.close();
        Phase::Check.next().await;
        let began = turn();
        drop(reader.destroy());
        assert_fails(closing.await, ErrorKind::ConnectionAborted);
        assert_eq!(turn(), began);
        assert_reset(peer);
        Ok(())
    });
}
