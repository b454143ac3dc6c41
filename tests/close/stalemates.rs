//! Closes that wait for something which only the loop itself can bring about.

use std::future::pending;
use std::io::ErrorKind;
use std::thread;
use std::time::Duration;

use phaseloop::net::UnixStream;
use phaseloop::time::{self, sleep};
use phaseloop::{TaskGroup, block_on, on_close};

use crate::common::{Log, connection, ms, pattern, read_all};

#[test]
fn teardown_goes_on_to_close_the_reader_of_a_socket_that_is_stuck() {
    let log = Log::default();
    let event_loop = log.hooked().cleanup_limit(ms(10)).build().unwrap();
    let (_reader, writer) = UnixStream::pair().unwrap();
    event_loop.block_on(async move { writer.try_write(&pattern(4 << 20)) }).unwrap();
    drop(event_loop);
    assert!(matches!(&log.take()[..], [error] if error.contains("UnixStream")));
}

#[test]
fn a_body_that_starts_late_in_teardown_gets_the_whole_limit() {
    let log = Log::default();
    let late = log.clone();
    log.hooked().cleanup_limit(ms(500)).block_on(async {
        let inner = on_close(late, async |log| {
            sleep(ms(20)).await;
            log.push("finished");
            Ok(())
        });
        // This body is cancelled at the limit, and only then does the inner one start.
        drop(on_close(inner, async |_inner| pending().await));
    });
    assert!(log.take().contains(&"finished".to_owned()));
}

#[test]
fn a_paused_clock_does_not_rush_a_deadline_past_a_socket_that_is_draining() {
    let reply = pattern(8 << 20);
    let (reader, accepted) = block_on(async {
        let (stream, peer) = connection();
        let accepted =
            reply.chunks(4096).map_while(|chunk| stream.try_write(chunk).ok()).sum::<usize>();
        let reader = thread::spawn(|| {
            thread::sleep(ms(20));
            read_all(peer)
        });
        time::pause();
        stream.close().within(Duration::from_secs(60)).await.unwrap();
        (reader, accepted)
    });
    assert!(reader.join().unwrap() == reply[..accepted]);
}

#[test]
fn a_paused_clock_reaches_a_deadline_over_tasks_exactly() {
    block_on(async {
        time::pause();
        let (group, began) = (TaskGroup::new(), time::Instant::now());
        group.spawn(pending::<()>());
        let closed = group.close().within(Duration::from_secs(60)).await;
        assert_eq!(
            (closed.unwrap_err().kind(), began.elapsed().as_secs()),
            (ErrorKind::TimedOut, 60)
        );
    });
}

#[test]
fn a_close_resolves_in_a_task_that_is_always_carried_over() {
    block_on(async {
        let (mut closing, began) = (time::Timer::new().close(), phaseloop::turn());
        let restless = std::future::poll_fn(|cx| {
            cx.waker().wake_by_ref();
            std::pin::Pin::new(&mut closing).poll(cx)
        });
        restless.await.unwrap();
        assert_eq!(phaseloop::turn(), began + 1);
    });
}
