//! `copy` and `copy_bidirectional`, between different kinds of handle.

use std::io::ErrorKind;
use std::thread;

use futures_util::future::join;
use phaseloop::fs::File;
use phaseloop::io::{copy, copy_bidirectional, copy_buf, pipe};
use phaseloop::net::UnixStream;
use phaseloop::prelude::*;

use crate::common::{connection, pattern, read_all};
use crate::support::*;

#[phaseloop::test]
async fn a_file_is_copied_through_a_pipe_into_another() {
    let (scratch, bytes) = (Scratch::new(), pattern(1 << 20));
    let mut from = File::open(scratch.file("from", &bytes)).await.unwrap();
    let mut to = File::create(scratch.path("to")).await.unwrap();
    let (mut reader, mut writer) = pipe().unwrap();
    let filling = async move { copy(&mut from, &mut writer).await };
    let (filled, emptied) = join(filling, copy_buf(&mut reader, &mut to)).await;
    assert_eq!((filled.unwrap(), emptied.unwrap()), (1 << 20, 1 << 20));
    assert!(std::fs::read(scratch.path("to")).unwrap() == bytes, "a copy flushes");
}

#[phaseloop::test]
async fn a_copy_ends_with_the_error_of_its_writer() {
    let scratch = Scratch::new();
    let mut from = File::open(scratch.file("from", pattern(1 << 20))).await.unwrap();
    let (mut reader, mut writer) = pipe().unwrap();
    let leaving = async move { reader.read_u8().await };
    let (copied, _) = join(copy(&mut from, &mut writer), leaving).await;
    assert_eq!(copied.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

#[phaseloop::test]
async fn a_proxy_passes_on_a_half_close_and_the_reply_that_follows_it() {
    let (request, reply) = (pattern(1 << 20), pattern(2 << 20));
    let (mut front, mut client) = connection();
    let (mut back, mut server) = UnixStream::pair().unwrap();
    let sent = request.clone();
    let client = thread::spawn(move || {
        std::io::Write::write_all(&mut client, &sent).unwrap();
        client.shutdown(std::net::Shutdown::Write).unwrap();
        read_all(client)
    });
    let serving = async {
        let mut received = Vec::new();
        server.read_to_end(&mut received).await.unwrap();
        server.write_all(&reply).await.unwrap();
        server.close().await.unwrap();
        received
    };
    let (copied, received) = join(copy_bidirectional(&mut front, &mut back), serving).await;
    assert_eq!(copied.unwrap(), (1 << 20, 2 << 20));
    assert!(received == request && client.join().unwrap() == reply);
}

#[phaseloop::test]
async fn a_timeout_fires_around_readers_and_writers_that_never_wait() {
    use phaseloop::io::{BufReader, copy, copy_bidirectional, copy_buf, empty, join, repeat, sink};
    use phaseloop::time::timeout;
    let limit = crate::common::ms(5);
    assert!(timeout(limit, copy(&mut repeat(0), &mut sink())).await.is_err());
    assert!(timeout(limit, copy(&mut tokio::io::repeat(0), &mut tokio::io::sink())).await.is_err());
    assert!(timeout(limit, copy_buf(&mut BufReader::new(repeat(0)), &mut sink())).await.is_err());
    let [mut a, mut b] = [0, 1].map(|byte| join(repeat(byte), sink()));
    assert!(timeout(limit, copy_bidirectional(&mut a, &mut b)).await.is_err());
    assert!(timeout(limit, async { while empty().read(&mut [0]).await.is_ok() {} }).await.is_err());
}

#[phaseloop::test]
async fn copy_flushes_when_its_source_waits_and_at_the_end() {
    let (mut source, mut reader) = phaseloop::io::duplex(1 << 20);
    let (writer, mut destination) = phaseloop::io::duplex(1 << 20);
    let mut writer = phaseloop::io::BufWriter::with_capacity(1 << 20, writer);
    let copying =
        phaseloop::spawn(async move { phaseloop::io::copy(&mut reader, &mut writer).await });
    for size in [1, 16 << 10, 700_000, 3] {
        let (sent, mut received) = (crate::common::pattern(size), vec![0; size]);
        source.write_all(&sent).await.unwrap();
        destination.read_exact(&mut received).await.unwrap();
        assert!(received == sent);
    }
    drop(source);
    assert_eq!(copying.await.unwrap().unwrap(), 1 + (16 << 10) + 700_000 + 3);
}
