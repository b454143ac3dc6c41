//! Reads take only what they are asked for, and input that nobody wants costs nothing.

use std::io::{ErrorKind, Write};
use std::net::Shutdown;

use phaseloop::prelude::*;
use phaseloop::{Phase, spawn};

use crate::common::assert_no_spin;
use crate::common::*;
use crate::peers::*;

#[test]
fn a_dropped_read_loses_nothing_and_reading_resumes() {
    run(async {
        let (mut stream, mut peer) = connection();
        for byte in 0..3 {
            assert!(stays_pending(stream.read_u8()).await);
            assert!(poll_once(stream.fill_buf()).await.is_pending());
            peer.write_all(&[byte])?;
            Phase::Check.next().await;
            assert_eq!(stream.read_u8().await?, byte);
        }
        Ok(())
    });
}

#[test]
fn buffered_plain_peeked_and_tried_reads_share_one_order() {
    run(async {
        let (mut stream, mut peer) = connection();
        assert_fails(stream.try_read(&mut [0]), ErrorKind::WouldBlock);
        peer.write_all(b"line\nabc")?;
        let (mut line, mut byte) = (String::new(), [0]);
        assert_eq!((stream.peek(&mut byte).await?, &byte), (1, b"l"));
        stream.read_line(&mut line).await?;
        peer.write_all(b"d")?;
        assert_eq!((stream.peek(&mut byte).await?, &byte), (1, b"a"));
        assert_eq!((stream.try_read(&mut byte)?, &byte), (1, b"a"));
        drop(peer);
        stream.read_to_string(&mut line).await?;
        assert_eq!(line, "line\nbcd");
        Ok(())
    });
}

#[test]
fn an_urgent_byte_does_not_hang_a_reader() {
    run(async {
        let (mut stream, mut peer) = connection();
        assert!(poll_once(stream.read_u8()).await.is_pending());
        // A read stops short at the urgent mark, though more is there.
        peer.write_all(b"before")?;
        socket2::SockRef::from(&peer).send_out_of_band(b"!")?;
        peer.write_all(b"after")?;
        let (mut text, mut room) = (Vec::new(), [0; 100]);
        while text.len() < 11 {
            let count = stream.read(&mut room).await?;
            text.extend_from_slice(&room[..count]);
        }
        assert_eq!(text, b"beforeafter");
        Ok(())
    });
}

#[test]
fn a_socket_that_is_left_readable_hung_up_or_reset_does_not_spin() {
    run(async {
        let mut pairs = [connection(), connection(), connection(), connection()];
        for (stream, _) in &mut pairs {
            assert!(poll_once(stream.read_u8()).await.is_pending());
        }
        let [(_a, mut talker), (_b, leaver), (_c, vanisher), (ended, both_ended)] = pairs;
        talker.write_all(b"unread")?;
        drop(leaver);
        vanish(vanisher);
        ended.end().await?;
        drop(both_ended);
        assert_no_spin().await;
        Ok(())
    });
}

#[test]
fn the_end_of_input_repeats_and_leaves_the_stream_open_but_inactive() {
    run(async {
        let (mut stream, peer) = connection();
        let closed = stream.closed();
        let reader = spawn(async move { (stream.read(&mut [0]).await.unwrap(), stream) });
        Phase::Check.next().await;
        assert!(phaseloop::inspect::handles()[0].keeps_loop_alive);
        peer.shutdown(Shutdown::Write)?;

        let (count, mut stream) = reader.await?;
        assert_eq!((count, stream.read(&mut [0]).await?), (0, 0));
        assert!(stays_pending(closed).await && !stream.is_active());
        stream.write_all(b"still open").await?;
        stream.close().await?;
        assert_eq!(read_all(peer), b"still open");
        Ok(())
    });
}
