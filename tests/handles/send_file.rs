//! `send_file`, from the cache and from the disk.

use std::io::{ErrorKind, Read};
use std::ops::Bound;
use std::thread;

use futures_util::future::join;
use phaseloop::fs::File;
use phaseloop::io::AsyncSeekExt;
use phaseloop::net::UnixStream;
use phaseloop::prelude::*;

use crate::common::{connection, pattern, read_all, rest_of};
use crate::support::*;

#[phaseloop::test]
async fn a_file_keeps_its_place_among_writes_in_every_mode_cached_or_not() {
    let (scratch, bytes) = (Scratch::new(), pattern((9 << 20) + 17));
    let path = scratch.file("file", &bytes);
    let file = File::open(&path).await.unwrap();
    for (queues, cached_up_to) in [(false, u32::MAX), (true, u32::MAX), (false, 0), (true, 3 << 20)]
    {
        evict(&path, cached_up_to.into());
        let (mut stream, peer) = connection();
        stream.set_queueing(queues);
        let peer = thread::spawn(|| read_all(peer));
        for word in ["one ", "two "] {
            stream.write_all(word.as_bytes()).await.unwrap();
        }
        assert_eq!(stream.send_file(&file, ..).await.unwrap(), bytes.len() as u64);
        stream.write_all(b" end").await.unwrap();
        stream.close().await.unwrap();
        assert!(peer.join().unwrap() == [b"one two ", &bytes[..], b" end"].concat());
    }
}

#[phaseloop::test]
async fn a_range_goes_as_far_as_the_file_and_leaves_its_position_alone() {
    use Bound::*;
    let scratch = Scratch::new();
    let mut file = File::open(scratch.file("file", "0123456789")).await.unwrap();
    file.read_u8().await.unwrap();
    for (range, sent) in [
        ((Included(2), Excluded(5)), "234"),
        ((Excluded(2), Included(5)), "345"),
        ((Included(7), Included(u64::MAX)), "789"),
        ((Included(10), Unbounded), ""),
        ((Included(u64::MAX), Unbounded), ""),
        ((Included(5), Excluded(2)), ""),
    ] {
        let (mut ours, peer) = UnixStream::pair().unwrap();
        assert_eq!(ours.send_file(&file, range).await.unwrap(), sent.len() as u64);
        drop(ours);
        assert_eq!(rest_of(peer).await.unwrap(), sent);
    }
    assert_eq!(file.stream_position().await.unwrap(), 1);
}

#[test]
fn the_file_is_sent_with_the_writes_that_it_has_accepted() {
    let scratch = Scratch::new();
    let path = scratch.file("file", "old");
    with_one_file_thread().run(async {
        let mut file = File::options().read(true).write(true).open(path).await.unwrap();
        let ((_, mut ours), peer) = UnixStream::pair().map(|(a, b)| (a.into_split(), b)).unwrap();
        let hold = hold_the_file_thread();
        file.write_all(b"newer").await.unwrap();
        let (sent, ()) = join(ours.send_file(&file, ..), async { drop(hold) }).await;
        assert_eq!(sent.unwrap(), 5);
        drop(ours);
        assert_eq!(rest_of(peer).await.unwrap(), "newer");
    });
}

#[cfg(target_os = "linux")]
#[phaseloop::test]
async fn a_file_whose_size_is_not_its_length_is_sent_whole() {
    let (mut ours, peer) = UnixStream::pair().unwrap();
    ours.send_file(&File::open("/proc/version").await.unwrap(), ..).await.unwrap();
    drop(ours);
    assert_eq!(rest_of(peer).await.unwrap(), std::fs::read_to_string("/proc/version").unwrap());
}

#[phaseloop::test]
async fn errors_of_the_peer_and_of_the_file_come_from_the_call() {
    let scratch = Scratch::new();
    let path = scratch.file("file", pattern(32 << 20));
    let (mut stream, mut peer) = connection();
    let unreadable = File::options().write(true).open(&path).await.unwrap();
    let error = stream.send_file(&unreadable, ..).await.unwrap_err();
    assert_eq!(error.raw_os_error(), Some(libc::EBADF));

    let peer = thread::spawn(move || peer.read_exact(&mut [0; 100]).unwrap());
    let error = stream.send_file(&File::open(&path).await.unwrap(), ..).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{error}");
    peer.join().unwrap();
    drop(stream.close().await);
}

#[phaseloop::test]
async fn a_peer_that_does_not_read_makes_it_wait() {
    let scratch = Scratch::new();
    let file = File::open(scratch.file("file", pattern(4 << 20))).await.unwrap();
    let (mut ours, _peer) = UnixStream::pair().unwrap();
    assert_waits(ours.send_file(&file, ..)).await;
}
