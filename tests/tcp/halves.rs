//! A split stream.

use std::io::{ErrorKind, Write};

use phaseloop::prelude::*;
use phaseloop::{Phase, spawn};

use crate::common::*;
use crate::peers::*;

#[test]
fn two_tasks_move_a_large_transfer_both_ways_at_once() {
    run(async {
        let (stream, peer) = connection();
        let echo = on_thread(move || std::io::copy(&mut &peer, &mut &peer).unwrap());
        let (mut reader, mut writer) = stream.split();
        spawn(async move { writer.write_all(&pattern(8 * MIB)).await.unwrap() });
        let mut echoed = Vec::new();
        reader.read_to_end(&mut echoed).await?;
        assert!(echoed == pattern(8 * MIB) && echo.await == 8 * MIB as u64);
        reader.close().await
    });
}

#[test]
fn dropping_the_write_half_sends_the_fin_and_dropping_both_closes() {
    run(async {
        let (stream, mut peer) = connection();
        let closed = stream.closed();
        let (mut reader, mut writer) = stream.split();
        writer.write_all(b"request").await?;
        drop(writer);
        assert_eq!(read_all(&peer), b"request");
        peer.write_all(b"!")?;
        assert_eq!(reader.read_u8().await?, b'!');
        assert!(!closed.is_closed());
        drop(reader);
        closed.await
    });
}

#[test]
fn dropping_the_read_half_or_forgetting_the_write_half_ends_nothing() {
    run(async {
        let ((first, first_peer), (second, second_peer)) = (connection(), connection());
        let (_reader, forgotten) = first.split();
        forgotten.forget();
        let mut writer = second.split().1;
        Phase::Closing.next().await;
        assert!(!becomes_readable(&first_peer, ms(20)) && !becomes_readable(&second_peer, ms(0)));
        writer.write_all(b"later").await?;
        writer.close().await?;
        assert_eq!(read_all(second_peer), b"later");
        Ok(())
    });
}

#[test]
fn closing_the_write_half_fails_a_waiting_read() {
    run(async {
        let (stream, _peer) = connection();
        let (mut reader, writer) = stream.split();
        let read = spawn(async move { (reader.read_u8().await, reader.close().await) });
        Phase::Check.next().await;
        writer.close().await?;
        let (read, second_close) = read.await?;
        assert_fails(read, ErrorKind::ConnectionAborted);
        second_close
    });
}

#[test]
fn closing_the_read_half_fails_a_waiting_write_and_sends_what_was_accepted() {
    run(async {
        let (stream, peer) = clogged_connection();
        let (reader, mut writer) = stream.split();
        let write = spawn(async move { writer.write_all(b"too late").await });
        Phase::Check.next().await;
        let closing = reader.close();
        assert_fails(write.await?, ErrorKind::BrokenPipe);
        assert!(on_thread(move || read_all(peer)).await == backlog());
        closing.await
    });
}

#[test]
fn only_the_halves_of_one_stream_reunite_and_nothing_is_lost() {
    run(async {
        let ((stream, mut peer), (stranger, _other_peer)) = (connection(), connection());
        let ((mut reader, mut writer), (_, strange_writer)) = (stream.split(), stranger.split());
        peer.write_all(b"ab")?;
        reader.fill_buf().await?;
        writer.write_all(b"one, ").await?;

        let reader = reader.reunite(strange_writer).unwrap_err().0;
        let mut stream = writer.reunite(reader).unwrap();
        assert_eq!(stream.read_u16().await?.to_be_bytes(), *b"ab");
        stream.write_all(b"two").await?;
        stream.close().await?;
        assert_eq!(read_all(peer), b"one, two");
        Ok(())
    });
}

#[phaseloop::test]
async fn borrowed_halves_leave_the_stream_whole() -> std::io::Result<()> {
    let (mut stream, peer) = crate::common::connection();
    std::io::Write::write_all(&mut &peer, b"ping\nrest")?;
    let (mut reader, mut writer) = stream.split_mut();
    assert_eq!(reader.local_addr()?, peer.peer_addr()?);
    let mut line = String::new();
    reader.read_line(&mut line).await?;
    writer.write_all(line.as_bytes()).await?;
    assert!(reader.ready(phaseloop::io::Interest::READABLE).await?.is_readable());
    assert_eq!(stream.read_u8().await?, b'r');
    stream.write_all(b"more").await?;
    stream.end().await?;
    assert_eq!(crate::common::read_all(peer), b"ping\nmore");
    Ok(())
}
