//! The feature `futures-io`. None of tokio's traits is in scope here.

use std::io::{IoSlice, SeekFrom};

use futures_util::TryStreamExt;
use futures_util::io::{AsyncBufReadExt, AsyncReadExt, AsyncSeekExt, AsyncWriteExt, copy_buf};
use phaseloop::fs::OpenOptions;
use phaseloop::net::UnixStream;

use crate::common::pattern;
use crate::support::pair;

#[phaseloop::test]
async fn the_traits_close_is_a_half_close() {
    let ((ours, theirs), message) = (pair().await, pattern(1 << 20));
    let (their_reader, mut their_writer) = theirs.split();
    phaseloop::spawn(async move { copy_buf(their_reader, &mut their_writer).await.unwrap() });

    let ((mut reader, mut writer), mut echoed) = (ours.split(), Vec::new());
    let send = async {
        writer.write_all(&message).await?;
        AsyncWriteExt::close(&mut writer).await
    };
    tokio::try_join!(send, reader.read_to_end(&mut echoed)).unwrap();
    assert!(echoed == message);
}

#[phaseloop::test]
async fn a_vectored_write_is_read_as_lines() {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let slices = [IoSlice::new(b"one\nt"), IoSlice::new(b"wo\n")];
    assert_eq!(ours.write_vectored(&slices).await.unwrap(), 8);
    drop(ours);
    assert_eq!(theirs.lines().try_collect::<Vec<_>>().await.unwrap(), ["one", "two"]);
}

#[phaseloop::test]
async fn a_file_seeks() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("digits");
    let mut file = OpenOptions::new().read(true).write(true).create(true).open(path).await.unwrap();
    file.write_all(b"0123456789").await.unwrap();
    assert_eq!(file.seek(SeekFrom::End(-6)).await.unwrap(), 4);
    file.read_exact(&mut [0; 2]).await.unwrap();
    assert_eq!(file.seek(SeekFrom::Current(1)).await.unwrap(), 7);
    let mut rest = String::new();
    file.read_to_string(&mut rest).await.unwrap();
    assert_eq!(rest, "789");
}

#[phaseloop::test]
async fn on_close_forwards_the_traits() {
    let (ours, theirs) = pair().await;
    let mut ours = phaseloop::on_close(ours, async |mut stream| stream.write_all(b"bye\n").await);
    let theirs = phaseloop::on_close(theirs, async |_| Ok(()));
    ours.write_all(b"hello\n").await.unwrap();
    drop(ours);
    assert_eq!(theirs.lines().try_collect::<Vec<_>>().await.unwrap(), ["hello", "bye"]);
}
