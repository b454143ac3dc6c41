//! tokio-util's codecs.

use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use phaseloop::fs::File;
use phaseloop::prelude::*;
use tokio_util::bytes::Bytes;
use tokio_util::codec::{Framed, FramedRead, FramedWrite, LengthDelimitedCodec, LinesCodec};

use crate::common::pattern;
use crate::support::pair;

#[phaseloop::test]
async fn frames_of_any_size_survive_an_echo() {
    let (ours, theirs) = pair().await;
    let (sink, source) = Framed::new(theirs, LengthDelimitedCodec::new()).split();
    let echo = source.map_ok(Bytes::from).forward(sink);

    let mut sizes = fastrand::Rng::with_seed(6);
    let frames: Vec<Bytes> = (0..200).map(|_| pattern(sizes.usize(..100_000)).into()).collect();
    let (reader, writer) = ours.split();
    let send = stream::iter(frames.clone())
        .map(Ok)
        .forward(FramedWrite::new(writer, LengthDelimitedCodec::new()));
    let receive = FramedRead::new(reader, LengthDelimitedCodec::new()).try_collect::<Vec<_>>();

    let ((), (), echoed) = tokio::try_join!(echo, send, receive).unwrap();
    assert!(echoed == frames);
}

#[phaseloop::test]
async fn a_frame_cut_short_is_an_error() {
    let (ours, mut theirs) = pair().await;
    theirs.write_all(b"\0\0\0\x09half").await.unwrap();
    drop(theirs);
    FramedRead::new(ours, LengthDelimitedCodec::new()).try_next().await.unwrap_err();
}

#[phaseloop::test]
async fn lines_go_to_a_file_and_come_back() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("lines");
    let mut sink = FramedWrite::new(File::create(&path).await.unwrap(), LinesCodec::new());
    for line in ["one", "two"] {
        sink.send(line).await.unwrap();
    }
    sink.into_inner().close().await.unwrap();

    let lines = FramedRead::new(File::open(&path).await.unwrap(), LinesCodec::new());
    assert_eq!(lines.try_collect::<Vec<_>>().await.unwrap(), ["one", "two"]);
}
