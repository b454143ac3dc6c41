//! A slow peer makes writers wait, and cannot grow memory.

use std::io::ErrorKind;

use phaseloop::prelude::*;
use phaseloop::{inspect, spawn};

use crate::common::assert_no_spin;
use crate::common::*;
use crate::peers::*;

const HIGH_WATER: usize = 64 << 10;

#[test]
fn queued_writes_wait_at_the_high_water_mark_and_a_dropped_one_has_accepted_nothing() {
    for size in [100, 10_000, MIB] {
        run(async {
            let ((mut stream, peer), message) = (narrow_connection(), pattern(4 * MIB));
            let mut accepted = 0;
            stream.set_queueing(true);
            let mut write = async |stream: &mut phaseloop::net::TcpStream| {
                accepted += stream.write(&message[accepted..][..size]).await.unwrap();
            };
            while !stays_pending(write(&mut stream)).await {
                assert!(stream.queued_bytes() <= HIGH_WATER);
            }
            assert!(stream.queued_bytes() > 0 && accepted < MIB);
            assert_eq!(inspect::metrics().bytes_unsent, stream.queued_bytes());

            let reader = on_thread(move || read_all(peer));
            stream.close().await?;
            assert!(reader.await == message[..accepted]);
            Ok(())
        });
    }
}

#[test]
fn a_blocked_writer_does_not_spin_and_resumes_when_the_peer_reads() {
    run(async {
        let ((mut stream, peer), message) = (narrow_connection(), pattern(MIB));
        let writer = spawn(async move { stream.write_all(&message).await });
        assert_no_spin().await;
        assert!(!writer.is_finished());
        assert!(on_thread(move || read_all(peer)).await == pattern(MIB));
        writer.await?
    });
}

#[test]
fn a_flush_waits_until_the_kernel_has_everything() {
    run(async {
        let (mut stream, peer) = clogged_connection();
        assert!(stays_pending(stream.flush()).await);
        let reader = on_thread(move || read_all(peer));
        stream.flush().await?;
        assert_eq!(stream.queued_bytes(), 0);
        drop(stream);
        assert!(reader.await == backlog());
        Ok(())
    });
}

#[test]
fn try_write_takes_all_of_a_message_or_none() {
    run(async {
        let ((stream, peer), message) = (narrow_connection(), pattern(7001));
        let mut taken = 0;
        while !stays_pending(stream.writable()).await {
            assert_eq!(stream.try_write(&message)?, message.len());
            taken += 1;
        }
        assert_fails(stream.try_write(&message), ErrorKind::WouldBlock);
        assert!((HIGH_WATER..HIGH_WATER + message.len()).contains(&stream.queued_bytes()));

        let reader = on_thread(move || read_all(peer));
        stream.writable().await?;
        stream.try_write(&message)?;
        stream.close().await?;
        assert!(reader.await == message.repeat(taken + 1));
        Ok(())
    });
}

#[test]
fn every_writer_of_a_shared_stream_is_woken() {
    run(async {
        let (stream, peer) = clogged_connection();
        let stream = std::rc::Rc::new(stream);
        for _ in 0..10 {
            let stream = stream.clone();
            spawn(async move { (&*stream).write_all(&[1; 50_000]).await.unwrap() });
        }
        drop(stream);
        let received = on_thread(move || read_all(peer)).await;
        assert!(received == [backlog(), vec![1; 500_000]].concat());
        Ok(())
    });
}
