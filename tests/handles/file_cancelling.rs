//! What becomes of a `File` whose operations are dropped half-way.

use std::fs;
use std::io::{Cursor, Read, Seek, SeekFrom, Write};
use std::pin::Pin;

use futures_util::FutureExt;
use phaseloop::fs::File;
use phaseloop::io::{AsyncSeek, AsyncSeekExt, BufReader};
use phaseloop::prelude::*;
use phaseloop::{Backend, Loop, Test, yield_now};

use crate::common::{pattern, rest_of};
use crate::support::*;

/// Here every read goes to the pool, cached or not.
fn on_the_pool() -> Test {
    Loop::builder().backend(Backend::Portable).into()
}

/// A file of ten digits, whose first read has been asked for and dropped.
async fn after_a_dropped_read(scratch: &Scratch) -> File {
    let path = scratch.file("file", "0123456789");
    let mut file = File::options().read(true).write(true).open(path).await.unwrap();
    start_and_drop(file.read(&mut [0; 8]));
    file
}

#[test]
fn smaller_reads_get_all_that_a_dropped_read_brought() {
    on_the_pool().run(async {
        let mut file = after_a_dropped_read(&Scratch::new()).await;
        assert_eq!(file.read_u8().await.unwrap(), b'0');
        assert_eq!(rest_of(file).await.unwrap(), "123456789");
    });
}

#[test]
fn a_write_after_a_dropped_read_lands_where_the_reader_had_got_to() {
    on_the_pool().run(async {
        let scratch = Scratch::new();
        let mut file = after_a_dropped_read(&scratch).await;
        file.read_u8().await.unwrap();
        file.write_all(b"ab").await.unwrap();
        assert_eq!(rest_of(file).await.unwrap(), "3456789");
        assert_eq!(fs::read(scratch.path("file")).unwrap(), b"0ab3456789");
    });
}

#[test]
fn a_seek_after_a_dropped_read_counts_from_where_the_reader_had_got_to() {
    on_the_pool().run(async {
        let mut file = after_a_dropped_read(&Scratch::new()).await;
        assert_eq!(file.seek(SeekFrom::Current(3)).await.unwrap(), 3);
        assert_eq!(rest_of(file).await.unwrap(), "3456789");
    });
}

/// A `BufReader` calls `start_seek` with no `poll_complete` before it.
#[test]
fn a_seek_can_start_straight_after_a_dropped_read() {
    on_the_pool().run(async {
        let mut buffered = BufReader::new(after_a_dropped_read(&Scratch::new()).await);
        assert_eq!(buffered.seek(SeekFrom::Start(7)).await.unwrap(), 7);
        assert_eq!(rest_of(buffered).await.unwrap(), "789");

        let mut file = after_a_dropped_read(&Scratch::new()).await;
        file.read_u8().await.unwrap();
        Pin::new(&mut file).start_seek(SeekFrom::Current(4)).unwrap();
        assert_eq!(rest_of(file).await.unwrap(), "56789");
    });
}

#[test]
fn a_read_sees_the_changes_made_since_a_dropped_one() {
    on_the_pool().run(async {
        let file = after_a_dropped_read(&Scratch::new()).await;
        file.write_all_at(b"ab", 1).await.unwrap();
        file.set_len(4).await.unwrap();
        assert_eq!(rest_of(file).await.unwrap(), "0ab3");
    });
}

#[test]
fn the_std_file_has_not_moved_for_a_dropped_read() {
    on_the_pool().run(async {
        let file = after_a_dropped_read(&Scratch::new()).await;
        assert_eq!(file.into_std().await.stream_position().unwrap(), 0);
    });
}

#[test]
fn a_dropped_change_still_happens_and_is_never_overtaken() {
    let scratch = Scratch::new();
    with_one_file_thread().run(async {
        let mut file = File::create(scratch.path("file")).await.unwrap();
        let _hold = hold_the_file_thread();
        start_and_drop(file.write_all_at(b"first write", 0));
        start_and_drop(file.set_len(5));
        file.write_all(b"F").await.unwrap();
        start_and_drop(file.flush());
    });
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"First");
}

#[phaseloop::test]
async fn a_fifo_keeps_the_input_of_a_dropped_read_across_a_write() {
    let scratch = Scratch::new();
    let (path, mut peer) = scratch.fifo();
    let mut file = File::options().read(true).write(true).open(path).await.unwrap();
    assert_waits(file.read(&mut [0; 8])).await;
    peer.write_all(b"first ").unwrap();
    file.write_all(b"second").await.unwrap();
    let mut both = [0; 12];
    file.read_exact(&mut both).await.unwrap();
    assert_eq!(&both, b"first second");
}

#[test]
fn teardown_does_not_wait_for_a_read_of_a_silent_fifo() {
    for has_written in [false, true] {
        let scratch = Scratch::new();
        let (path, mut peer) = scratch.fifo();
        Test::new().run(async {
            let mut file = File::options().read(true).write(true).open(path).await.unwrap();
            if has_written {
                file.write_all(b"!").await.unwrap();
                peer.read_exact(&mut [0]).unwrap();
            }
            assert_waits(file.read(&mut [0])).await;
        });
        // Lets the abandoned thread go.
        peer.write_all(b"!").unwrap();
    }
}

#[phaseloop::test]
async fn any_mix_of_operations_and_dropped_reads_matches_a_file_in_memory() {
    for seed in 0..20 {
        let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(seed));
        let mut file = File::create_new(scratch.path("file")).await.unwrap();
        let mut model = Cursor::new(Vec::new());
        for _ in 0..100 {
            let (bytes, offset) = (pattern(rng.usize(1..40)), rng.u64(..100));
            let mut buf = vec![0; bytes.len()];
            match rng.u8(..8) {
                0 => (file.write_all(&bytes).await.and(Write::write_all(&mut model, &bytes)))
                    .unwrap(),
                1 => {
                    file.write_all_at(&bytes, offset).await.unwrap();
                    let mut elsewhere = Cursor::new(model.get_mut());
                    elsewhere.set_position(offset);
                    Write::write_all(&mut elsewhere, &bytes).unwrap();
                }
                2 => {
                    file.set_len(offset).await.unwrap();
                    model.get_mut().resize(offset as usize, 0);
                }
                3 | 4 => {
                    let to = [SeekFrom::Start(offset), SeekFrom::Current(1)][rng.usize(..2)];
                    let expected = Seek::seek(&mut model, to).unwrap();
                    assert_eq!(file.seek(to).await.unwrap(), expected, "seed {seed}");
                }
                5 => yield_now().await,
                choice => {
                    let read = file.read(&mut buf);
                    let read = if choice == 6 { Some(read.await) } else { read.now_or_never() };
                    let mut expected = vec![0; read.map_or(0, Result::unwrap)];
                    if !expected.is_empty() {
                        Read::read_exact(&mut model, &mut expected).unwrap();
                    }
                    assert!(buf.starts_with(&expected), "seed {seed}");
                }
            }
        }
        file.close().await.unwrap();
        assert_eq!(fs::read(scratch.path("file")).unwrap(), model.into_inner(), "seed {seed}");
    }
}
