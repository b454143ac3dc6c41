//! Descriptors sent over a Unix stream.

use std::fs::File;
use std::io::{ErrorKind, Seek, SeekFrom};
use std::os::fd::{AsFd, OwnedFd};

use phaseloop::block_on;
use phaseloop::net::UnixStream;
use phaseloop::prelude::*;
use rustix::io::FdFlags;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::common::{alone, open_descriptors, pattern};
use crate::support::*;

/// A descriptor that can be told from others by its position.
fn numbered(number: usize) -> File {
    let mut file = File::open(std::env::current_exe().unwrap()).unwrap();
    file.seek(SeekFrom::Start(number as u64)).unwrap();
    file
}

fn numbers(fds: Vec<OwnedFd>) -> Vec<usize> {
    fds.into_iter().map(|fd| File::from(fd).stream_position().unwrap() as usize).collect()
}

async fn send(stream: &mut UnixStream, bytes: &[u8], number: usize, copies: usize) {
    let file = numbered(number);
    let sent = stream.send_with_fds(bytes, &vec![file.as_fd(); copies]).await;
    assert_eq!(sent.unwrap(), bytes.len());
}

#[phaseloop::test]
async fn they_arrive_in_order_with_their_bytes_and_close_on_exec() {
    let (left, right) = UnixStream::pair().unwrap();
    let ((_, mut left), (mut right, _)) = (left.into_split(), right.into_split());
    left.send_with_fds(b"two", &[numbered(1).as_fd(), numbered(2).as_fd()]).await.unwrap();
    let mut room = [0; 8];
    let (count, fds) = right.recv_with_fds(&mut room).await.unwrap();
    assert!(fds.iter().all(|fd| rustix::io::fcntl_getfd(fd) == Ok(FdFlags::CLOEXEC)));
    assert_eq!((&room[..count], numbers(fds)), (&b"two"[..], vec![1, 2]));

    assert_waits(right.recv_with_fds(&mut room)).await;
    drop(left);
    assert!(matches!(right.recv_with_fds(&mut room).await, Ok((0, fds)) if fds.is_empty()));
}

#[phaseloop::test]
async fn a_buffered_read_does_not_move_them() {
    for queues in [false, true] {
        let (mut left, mut right) = UnixStream::pair().unwrap();
        left.set_queueing(queues);
        left.write_all(b"head\nplain").await.unwrap();
        send(&mut left, b"x", 7, 1).await;
        left.write_all(b"tail").await.unwrap();
        drop(left);

        let (mut line, mut room) = (String::new(), [0; 5]);
        right.read_line(&mut line).await.unwrap();
        let (count, fds) = right.recv_with_fds(&mut room).await.unwrap();
        assert_eq!((&*line, &room[..count], fds.len()), ("head\n", &b"plain"[..], 0));
        let (count, fds) = right.recv_with_fds(&mut room).await.unwrap();
        assert_eq!((&room[..count], numbers(fds)), (&b"x"[..], vec![7]));
    }
}

/// Each is numbered by the offset of its byte.
#[phaseloop::test]
async fn under_any_mix_of_reads_none_comes_before_its_byte_or_is_left_behind() {
    let bytes = pattern(600);
    for seed in 0..100 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut left, mut right) = UnixStream::pair().unwrap();
        let (mut at, mut sent) = (0, Vec::new());
        while at < bytes.len() {
            let piece = &bytes[at..bytes.len().min(at + rng.usize(1..60))];
            let has_one = rng.bool();
            send(&mut left, piece, at, has_one.into()).await;
            sent.extend(has_one.then_some(at));
            at += piece.len();
        }
        drop(left);

        let (mut read, mut received) = (Vec::<u8>::new(), Vec::new());
        while read.len() < bytes.len() || received.len() < sent.len() {
            let room = &mut vec![0; rng.usize(1..80)];
            match rng.u8(..3) {
                0 => right.read(room).await.map(|count| read.extend(&room[..count])).unwrap(),
                1 => {
                    let buffered = right.fill_buf().await.unwrap();
                    let count = buffered.len().min(room.len());
                    read.extend(&buffered[..count]);
                    right.consume(count);
                }
                _ => {
                    let (count, fds) = right.recv_with_fds(room).await.unwrap();
                    read.extend(&room[..count]);
                    received.extend(numbers(fds));
                    let due = &sent[..sent.partition_point(|at| *at < read.len())];
                    assert_eq!(received, due, "seed {seed}, after {} bytes", read.len());
                }
            }
        }
        assert!(read == bytes);
        right.close().await.unwrap();
    }
}

#[phaseloop::test]
async fn what_cannot_be_sent_is_refused_with_nothing_written() {
    let ((mut left, mut right), file) = (UnixStream::pair().unwrap(), numbered(0));
    for (bytes, count, why) in [("", 1, "at least one byte"), ("x", 254, "at most 253")] {
        let fds = vec![file.as_fd(); count];
        let error = left.send_with_fds(bytes.as_bytes(), &fds).await.unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(why));
    }
    assert_waits(right.read_u8()).await;
}

#[test]
fn those_that_nobody_takes_are_bounded_reported_and_closed() {
    alone(|| {
        block_on(async {
            let before = open_descriptors();
            let (mut left, mut right) = UnixStream::pair().unwrap();
            for number in 0..5 {
                send(&mut left, b"x", number, 200).await;
                right.read_u8().await.unwrap();
            }
            assert_eq!(open_descriptors(), before + 2 + 506);
            let kept = numbers(right.recv_with_fds(&mut [0]).await.unwrap().1);
            assert!(kept.len() == 506 && kept.is_sorted());
            let error = right.recv_with_fds(&mut [0]).await.unwrap_err();
            assert!(error.to_string().contains("have been lost"), "{error}");

            send(&mut left, b"x", 9, 3).await;
            right.read_u8().await.unwrap();
            let error = right.close().await.unwrap_err();
            assert!(error.to_string().contains("never taken"), "{error}");
            left.close().await.unwrap();
            assert_eq!(open_descriptors(), before);
        });
    });
}

#[test]
fn with_no_room_for_them_the_bytes_arrive_and_then_an_error() {
    alone(|| {
        block_on(async {
            let (mut left, mut right) = UnixStream::pair().unwrap();
            send(&mut left, b"x", 0, 1).await;
            let limit = getrlimit(Resource::Nofile);
            setrlimit(Resource::Nofile, Rlimit { current: Some(3), ..limit }).unwrap();
            let first = right.recv_with_fds(&mut [0; 4]).await;
            setrlimit(Resource::Nofile, limit).unwrap();
            assert!(matches!(first, Ok((1, fds)) if fds.is_empty()));
            let error = right.recv_with_fds(&mut [0; 4]).await.unwrap_err();
            assert!(error.to_string().contains("no room"), "{error}");
        });
    });
}
