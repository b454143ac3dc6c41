//! What becomes of accepted bytes, errors and descriptors when nobody waits for a close.

use std::io::Write;
use std::os::fd::AsFd;
use std::thread;

use phaseloop::fs::File;
use phaseloop::prelude::*;
use phaseloop::{Loop, Phase, RunMode, block_on, spawn, yield_now};

use crate::common::assert_no_spin;
use crate::common::*;
use crate::peers::*;

#[test]
fn returning_without_a_flush_loses_no_byte_of_a_socket() {
    let reader = block_on(async {
        let (mut stream, peer) = narrow_connection();
        let reader = thread::spawn(move || read_slowly(peer, 64 << 10, ms(1)));
        for chunk in pattern(MIB).chunks(1000) {
            stream.write_all(chunk).await.unwrap();
        }
        reader
    });
    assert!(reader.join().unwrap() == pattern(MIB));
}

#[test]
fn returning_without_a_flush_loses_no_byte_of_a_file() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("data");
    run(async {
        let mut file = File::create(&path).await?;
        for chunk in pattern(MIB).chunks(1000) {
            file.write_all(chunk).await?;
        }
        Ok(())
    });
    assert!(std::fs::read(path).unwrap() == pattern(MIB));
}

#[cfg(target_os = "linux")]
mod on_a_full_disk {
    use std::io::ErrorKind;

    use phaseloop::fs::OpenOptions;

    use super::*;

    async fn doomed_write() -> std::io::Result<File> {
        let mut file = OpenOptions::new().write(true).open("/dev/full").await?;
        file.write_all(b"lost").await?;
        Ok(file)
    }

    #[test]
    fn nothing_after_a_failed_write_reports_success() {
        let log = Log::default();
        run_on(log.hooked(), async {
            let mut file = doomed_write().await?;
            assert_fails(file.flush().await, ErrorKind::StorageFull);
            assert_fails(file.flush().await, ErrorKind::StorageFull);
            assert_fails(file.write_all(b"more").await, ErrorKind::StorageFull);
            assert_fails(file.close().await, ErrorKind::StorageFull);
            Ok(())
        });
        assert_eq!(log.take(), [""; 0]);
    }

    #[test]
    fn the_error_of_a_dropped_file_goes_to_the_hook_once() {
        let log = Log::default();
        run_on(log.hooked(), async { doomed_write().await.map(drop) });
        let [report] = &log.take()[..] else { panic!("not one report") };
        assert!(report.contains("No space left") && report.contains(file!()), "{report}");
    }
}

#[test]
fn a_copy_of_a_closed_socket_causes_no_events() {
    run(async {
        let (mut stream, mut peer) = connection();
        assert!(poll_once(stream.read_u8()).await.is_pending());
        let copy = stream.as_fd().try_clone_to_owned()?;
        stream.close().await?;
        assert_eq!(read_all(&peer), b"", "the copy must not keep the peer waiting");

        peer.write_all(b"ready")?;
        assert!(becomes_readable(&copy, TIME_LIMIT));
        assert_no_spin().await;
        Ok(())
    });
}

#[test]
fn dropping_loops_with_parked_tasks_leaks_nothing() {
    alone(|| {
        let token = std::rc::Rc::new(());
        let park_and_drop = || {
            let event_loop = Loop::new().unwrap();
            let ((mut stream, peer), token) = (connection(), token.clone());
            spawn(async move { (stream.read_u8().await, token) });
            event_loop.run(RunMode::NoWait);
            drop(event_loop);
            assert_eq!(read_all(peer), b"");
        };
        (0..50).for_each(|_| park_and_drop());
        let before = (open_descriptors(), heap_in_use());
        (0..2000).for_each(|_| park_and_drop());
        assert_eq!(open_descriptors(), before.0);
        assert_eq!(std::rc::Rc::strong_count(&token), 1);
        let growth = heap_in_use().saturating_sub(before.1);
        assert!(growth < 2000 * 16, "the heap grew by {growth} bytes");
    });
}

#[allow(unsafe_code)]
fn heap_in_use() -> usize {
    #[cfg(target_env = "gnu")]
    // SAFETY: this takes no argument, and only reads the allocator's counters.
    return unsafe { libc::mallinfo2() }.uordblks;
    #[cfg(not(target_env = "gnu"))]
    0
}

#[test]
fn a_close_that_is_selected_against_a_yield_resolves() {
    run(async {
        let (stream, peer) = clogged_connection();
        let (reader, mut closing) = (on_thread(move || read_all(peer)), stream.close());
        loop {
            tokio::select! {
                result = &mut closing => break result?,
                () = yield_now() => {}
            }
        }
        assert_eq!(Phase::current(), Some(Phase::Closing));
        assert!(reader.await == backlog());
        Ok(())
    });
}

#[test]
fn a_stream_dropped_on_another_thread_sends_what_it_accepted() {
    run(async {
        let (stream, peer) = clogged_connection();
        let closed = stream.closed();
        let reader = on_thread(move || {
            drop(stream);
            read_all(peer)
        });
        closed.await?;
        assert!(reader.await == backlog());
        Ok(())
    });
}

#[test]
fn closing_a_task_waits_for_the_stream_that_it_held() {
    run(async {
        let (mut stream, peer) = clogged_connection();
        let closed = stream.closed();
        let mut closing = spawn(async move { stream.read_u8().await }).close();
        assert!(stays_pending(&mut closing).await);
        let reader = on_thread(move || read_all(peer));
        closing.await?;
        assert!(closed.is_closed());
        assert!(reader.await == backlog());
        Ok(())
    });
}

#[test]
fn awaiting_a_task_does_not_wait_for_what_it_dropped() {
    run(async {
        let (stream, _peer) = clogged_connection();
        let closed = stream.closed();
        spawn(async move { drop(stream) }).await?;
        assert!(!closed.is_closed());
        Ok(())
    });
}
