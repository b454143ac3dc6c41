//! A failure is sticky, and is told once to somebody.

use std::io::{ErrorKind, Write};

use phaseloop::prelude::*;
use phaseloop::time::real_sleep;
use phaseloop::{Phase, spawn};

use crate::common::*;
use crate::peers::*;

#[test]
fn after_a_batch_fails_nothing_reports_success() {
    run(async {
        let (mut stream, peer) = connection();
        vanish(peer);
        stream.readable().await?;
        stream.set_queueing(true);
        stream.write_all(b"accepted, but never sent").await?;
        Phase::Check.next().await;

        let kind = ErrorKind::ConnectionReset;
        assert_fails(stream.flush().await, kind);
        assert_fails(stream.flush().await, kind);
        assert_fails(stream.write(b"more").await, kind);
        assert_fails(stream.try_write(b"more"), kind);
        assert_fails(stream.end().await, kind);
        assert_fails(stream.shutdown().await, kind);
        // The write took the kernel's one report of the reset, which must not pass for an EOF.
        assert_fails(stream.read(&mut [0]).await, kind);
        assert_fails(stream.close().await, kind);
        Ok(())
    });
}

#[test]
fn a_reset_wakes_a_blocked_writer() {
    run(async {
        let (mut stream, peer) = clogged_connection();
        let writer = spawn(async move { stream.write_all(b"more").await });
        Phase::Check.next().await;
        vanish(peer);
        assert_fails(writer.await?, ErrorKind::ConnectionReset);
        Ok(())
    });
}

#[test]
fn writing_to_a_peer_that_has_left_fails_and_its_last_words_can_still_be_read() {
    run(async {
        let (mut stream, mut peer) = connection();
        peer.write_all(b"bye")?;
        drop(peer);
        while stream.write_all(b"hello?").await.is_ok() {
            real_sleep(ms(1)).await;
        }
        let mut last_words = String::new();
        stream.read_to_string(&mut last_words).await?;
        assert_eq!(last_words, "bye");
        assert_fails(stream.close().await, ErrorKind::BrokenPipe);
        Ok(())
    });
}

#[test]
fn the_hook_hears_of_a_failure_only_if_nobody_else_has() {
    for is_seen in [true, false] {
        let log = Log::default();
        run_on(log.hooked(), async {
            let (mut stream, peer) = connection();
            vanish(peer);
            stream.readable().await?;
            stream.set_queueing(true);
            stream.write_all(b"lost").await?;
            if is_seen {
                assert!(stream.flush().await.is_err());
            }
            Ok(())
        });
        assert_eq!(log.take().len(), usize::from(!is_seen));
    }
}

#[test]
fn a_stream_on_another_thread_says_so_and_is_unharmed() {
    run(async {
        let (stream, peer) = connection();
        let (result, mut stream) = on_thread(move || (stream.try_write(b"abroad"), stream)).await;
        assert!(result.unwrap_err().to_string().contains("thread"));
        stream.write_all(b"at home").await?;
        stream.close().await?;
        assert_eq!(read_all(peer), b"at home");
        Ok(())
    });
}
