//! Reads that the kernel has cached take no thread, and all others never wait on the loop's.

use std::io::{IoSliceMut, SeekFrom, Write};
use std::path::Path;
use std::pin::pin;

use futures_util::FutureExt;
use phaseloop::fs::{self, File};
use phaseloop::io::AsyncSeekExt;
use phaseloop::prelude::*;
use phaseloop::{Backend, Loop, Test, spawn, turn};
use rustix::io::{ReadWriteFlags, preadv2};

use crate::common::pattern;
use crate::support::*;

fn with_linux_calls() -> Test {
    Loop::builder().file_threads(1).backend(Backend::Auto).into()
}

/// Whether this kernel and this file system can read without waiting. tmpfs cannot.
fn can_read_inline(path: &Path) -> bool {
    let (file, mut byte) = (std::fs::File::open(path).unwrap(), [0]);
    preadv2(file, &mut [IoSliceMut::new(&mut byte)], 0, ReadWriteFlags::NOWAIT).is_ok()
}

/// Whether `attempt` is ever done with the pool held. A rename anywhere on the machine can spoil a
/// lookup from the cache, and memory pressure a read.
async fn needs_no_thread(attempt: impl AsyncFn()) -> bool {
    for _ in 0..20 {
        attempt().await;
        phaseloop::yield_now().await;
        let _hold = hold_the_file_thread();
        if attempt().now_or_never().is_some() {
            return true;
        }
    }
    false
}

#[test]
fn what_is_cached_is_opened_and_read_with_no_thread() {
    let scratch = Scratch::new();
    let path = scratch.file("file", "cached");
    with_linux_calls().run(async {
        let everything = async || {
            assert_eq!(fs::metadata(&path).await.unwrap().len(), 6);
            assert_eq!(fs::read(&path).await.unwrap(), b"cached");
            assert_eq!(fs::read_to_string(&path).await.unwrap(), "cached");
            let (mut file, mut two) = (File::open(&path).await.unwrap(), [0; 2]);
            assert_eq!(file.metadata().await.unwrap().len(), 6);
            file.read_exact_at(&mut two, 4).await.unwrap();
            assert_eq!(&two, b"ed");
            file.seek(SeekFrom::Start(1)).await.unwrap();
            file.read_exact(&mut two).await.unwrap();
            assert_eq!(&two, b"ac");
        };
        assert_eq!(needs_no_thread(everything).await, can_read_inline(&path));
    });
}

#[test]
fn what_is_not_cached_is_left_to_the_pool() {
    let (scratch, bytes) = (Scratch::new(), pattern(4 << 20));
    let path = scratch.file("file", &bytes);
    with_linux_calls().run(async {
        let file = File::open(&path).await.unwrap();
        let mut waited = 0;
        for _ in 0..5 {
            evict(&path, 0);
            let (hold, mut read) = (hold_the_file_thread(), vec![0; bytes.len()]);
            {
                let mut reading = pin!(file.read_exact_at(&mut read, 0));
                if (&mut reading).now_or_never().is_none() {
                    drop(hold);
                    reading.await.unwrap();
                    waited += 1;
                }
            }
            assert!(read == bytes);
        }
        assert!(waited > 0);
    });
}

#[test]
fn a_read_is_not_cut_short_or_lost_where_the_cache_ends() {
    let (scratch, bytes) = (Scratch::new(), pattern(8 << 20));
    let path = scratch.file("file", &bytes);
    with_linux_calls().run(async {
        for drops_one in [false, true] {
            evict(&path, 4 << 20);
            let mut file = File::open(&path).await.unwrap();
            let mut at = file.seek(SeekFrom::Start((4 << 20) - 5000)).await.unwrap() as usize;
            let mut read = vec![0; 1 << 20];
            if drops_one && let Some(count) = file.read(&mut read).now_or_never() {
                at += count.unwrap();
            }
            assert_eq!(file.read(&mut read).await.unwrap(), read.len());
            assert!(read == bytes[at..][..read.len()]);
            assert_eq!(file.stream_position().await.unwrap() as usize, at + read.len());
        }
    });
}

#[test]
fn a_cached_read_overtakes_no_write() {
    let scratch = Scratch::new();
    let path = scratch.file("file", "old");
    with_linux_calls().run(async {
        let mut reader = File::open(&path).await.unwrap();
        let mut writer = File::options().write(true).open(&path).await.unwrap();
        let hold = hold_the_file_thread();
        writer.write_all(b"newer").await.unwrap();
        drop(writer);
        let by_path = spawn(fs::read(path.clone()));
        assert_waits(reader.read(&mut [0; 8])).await;
        drop(hold);
        assert_eq!(by_path.await.unwrap().unwrap(), b"newer");
        assert_eq!(crate::common::rest_of(reader).await.unwrap(), "newer");
    });
}

#[test]
fn a_fifo_and_a_generated_file_are_never_opened_on_the_loop() {
    let scratch = Scratch::new();
    let (file, fifo) = (scratch.file("file", "x"), scratch.empty_fifo());
    with_linux_calls().run(async {
        fs::read(&file).await.unwrap();
        let mut reading = pin!(fs::read(&fifo));
        assert_waits(&mut reading).await;
        std::fs::File::options().write(true).open(&fifo).unwrap().write_all(b"piped").unwrap();
        assert_eq!(reading.await.unwrap(), b"piped");

        // Its size says nothing of its length.
        let generated = async || assert!(fs::read("/proc/version").await.unwrap().len() > 10);
        assert!(!needs_no_thread(generated).await);
    });
}

#[test]
fn a_task_that_reads_only_from_the_cache_lets_others_run() {
    let scratch = Scratch::new();
    let path = scratch.file("file", pattern(1 << 20));
    with_linux_calls().run(async {
        let (file, mut room) = (File::open(&path).await.unwrap(), vec![0; 1 << 20]);
        let first = turn();
        for _ in 0..64 {
            file.read_exact_at(&mut room, 0).await.unwrap();
        }
        assert!(turn() - first >= 8, "{} turns for 64 MiB", turn() - first);
    });
}
