//! No peer can hold a closing socket for ever, and none that makes progress is given up on.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net as unix;
use std::thread;
use std::time::Instant;

use phaseloop::net::{TcpStream, UnixStream};
use phaseloop::time::{interval, sleep};
use phaseloop::{Closed, Loop};

use crate::common::*;
use crate::peers::*;

#[test]
fn a_stalled_close_times_out_and_resets_the_peer() {
    run_on(Loop::builder().stall_limit(ms(100)), async {
        let (stream, peer) = clogged_connection();
        let began = Instant::now();
        assert_fails(stream.close().await, ErrorKind::TimedOut);
        assert!(began.elapsed() >= ms(100));
        assert_reset(peer);
        Ok(())
    });
}

#[test]
fn a_stalled_unix_close_times_out() {
    run_on(Loop::builder().stall_limit(ms(50)), async {
        let (ours, _peer) = unix::UnixStream::pair()?;
        let stream = UnixStream::from_std(ours)?;
        stream.try_write(&pattern(4 * MIB))?;
        assert_fails(stream.close().await, ErrorKind::TimedOut);
        Ok(())
    });
}

/// A connection whose [`backlog`] is all with the kernel, where most of it waits for the peer.
fn backlog_in_the_kernel() -> std::io::Result<(TcpStream, std::net::TcpStream)> {
    let (stream, peer) = narrow_connection();
    socket2::SockRef::from(&stream).set_send_buffer_size(MIB)?;
    stream.try_write(&backlog()[..IN_THE_KERNEL])?;
    assert_eq!(stream.queued_bytes(), 0);
    Ok((stream, peer))
}

const IN_THE_KERNEL: usize = 192 << 10;

#[test]
fn a_stall_with_every_byte_in_the_kernel_closes_plainly() {
    run_on(Loop::builder().stall_limit(ms(50)), async {
        let (stream, peer) = backlog_in_the_kernel()?;
        stream.close().await?;
        assert!(read_all(peer) == backlog()[..IN_THE_KERNEL]);
        Ok(())
    });
}

#[test]
fn a_slow_reader_is_not_given_up_on_while_only_the_kernels_queue_shrinks() {
    const STALL: std::time::Duration = std::time::Duration::from_secs(1);
    run_on(Loop::builder().stall_limit(STALL), async {
        let (stream, mut peer) = narrow_connection();
        socket2::SockRef::from(&stream).set_send_buffer_size(4 * MIB)?;
        let reply = pattern(16 * MIB);
        stream.try_write(&reply)?;
        let closing = stream.close();
        let reader = on_thread(move || {
            // Too little for the socket to become writable again.
            let mut start = vec![0; 128 << 10];
            for chunk in start.chunks_mut(4 << 10) {
                peer.read_exact(chunk).unwrap();
                thread::sleep(STALL / 20);
            }
            [start, read_all(peer)].concat()
        });
        closing.await?;
        assert!(reader.await == reply);
        Ok(())
    });
}

#[test]
fn a_dropped_socket_whose_peer_stopped_reading_is_freed_at_the_limit() {
    alone(|| {
        let log = Log::default();
        run_on(log.hooked().stall_limit(ms(300)), async {
            let (stream, _peer) = clogged_connection();
            let before = open_descriptors();
            drop(stream);
            // Were the drop to block, the descriptor would have gone by the first tick.
            let (mut timer, mut ticks) = (interval(ms(5)), 0);
            while open_descriptors() == before {
                timer.tick().await;
                ticks += 1;
            }
            assert!(ticks > 1);
            assert_eq!(open_descriptors(), before - 1);
            Ok(())
        });
        let [report] = &log.take()[..] else { panic!("not one report") };
        assert!(report.contains("the peer took nothing for 300ms"), "{report}");
    });
}

/// Starts a close that has nothing left to send, but waits since the peer seems to have more to say.
async fn linger() -> (Closed, std::net::TcpStream) {
    let (stream, mut peer) = connection();
    stream.try_write(b"!").unwrap();
    peer.write_all(b"?").unwrap();
    stream.readable().await.unwrap();
    (stream.closed(), peer)
}

#[test]
fn lingering_ends_when_the_input_pauses() {
    run_on(Loop::builder().linger_quiet(ms(100)).linger_limit(NEVER), async {
        let began = Instant::now();
        let (closed, _peer) = linger().await;
        closed.await?;
        assert!(began.elapsed() >= ms(100));
        Ok(())
    });
}

#[test]
fn lingering_ends_at_its_limit_though_the_input_never_pauses() {
    run_on(Loop::builder().linger_quiet(NEVER).linger_limit(ms(200)), async {
        let began = Instant::now();
        let (closed, mut peer) = linger().await;
        let flood = on_thread(move || while peer.write_all(&[0; 64 << 10]).is_ok() {});
        closed.await?;
        assert!(began.elapsed() >= ms(200));
        flood.await;
        Ok(())
    });
}

#[test]
fn a_paused_clock_trips_no_limit_of_a_real_socket() {
    run_on(Loop::builder().start_paused(true), async {
        let (stream, peer) = clogged_connection();
        let mut closing = stream.close();
        let (lingering, _talker) = linger().await;
        sleep(NEVER).await;
        assert!(stays_pending(&mut closing).await && !lingering.is_closed());

        let reader = on_thread(move || read_all(peer));
        closing.await?;
        assert!(reader.await == backlog());
        Ok(())
    });
}

#[test]
fn the_oldest_socket_that_only_lingers_makes_room_for_a_new_connection() {
    alone(|| {
        run_on(Loop::builder().linger_quiet(NEVER), async {
            let (listener, address) = listen().await;
            let (sending, _reader) = clogged_connection();
            let sending = (sending.closed(), sending.close()).0;
            let (oldest, _first) = linger().await;
            let (newest, _second) = linger().await;
            let _waiting = client(address);

            let _hoard = hoard_descriptors();
            let _accepted = listener.accept().await?;
            oldest.await?;
            assert!(!newest.is_closed() && !sending.is_closed());
            Ok(())
        });
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_stall_towards_a_host_that_has_stopped_answering_is_no_success() {
    run_on(Loop::builder().stall_limit(ms(4000)), async {
        let (stream, peer) = connection();
        let drop_everything =
            socket2::SockFilter::new((libc::BPF_RET | libc::BPF_K) as u16, 0, 0, 0);
        socket2::SockRef::from(&peer).attach_filter(&[drop_everything]).unwrap();
        stream.try_write(b"hello?")?;
        assert_fails(stream.close().await, ErrorKind::TimedOut);
        Ok(())
    });
}
