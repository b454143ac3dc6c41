//! Writing to a file later than it was asked for changes no result.

use std::fs as std_fs;
use std::io::{ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::pin::Pin;

use futures_util::future::join;
use phaseloop::fs::{self, File};
use phaseloop::io::AsyncSeek;
use phaseloop::prelude::*;
use phaseloop::process::Command;
use phaseloop::{LoopErrorKind, block_on};

use crate::common::*;
use crate::support::*;

const ROUNDS: usize = 50;

#[test]
fn appended_lines_stay_whole_beside_another_loops() {
    let scratch = Scratch::new();
    let append = async |letter: u8| {
        let mut file = File::options().append(true).create(true).open(scratch.path("log")).await?;
        for _ in 0..10_000 {
            file.write_all(&[&[letter; 99][..], b"\n"].concat()).await?;
        }
        file.close().await
    };
    std::thread::scope(|scope| {
        scope.spawn(|| block_on(append(b'c')).unwrap());
        let (a, b) = block_on(join(append(b'a'), append(b'b')));
        a.and(b).unwrap();
    });
    let log = std_fs::read(scratch.path("log")).unwrap();
    assert_eq!(log.len(), 3_000_000);
    assert!(log.chunks(100).all(|line| line[..99] == [line[0]; 99] && line[99] == b'\n'));
}

#[phaseloop::test]
async fn work_by_path_comes_after_a_dropped_files_writes() {
    let (scratch, bytes) = (Scratch::new(), pattern(300_000));
    let [path, renamed] = ["file", "renamed"].map(|name| scratch.path(name));
    for _ in 0..ROUNDS {
        File::create(&path).await.unwrap().write_all(&bytes).await.unwrap();
        fs::write(&path, "new").await.unwrap();
        assert_eq!(std_fs::read(&path).unwrap(), b"new");

        File::create(&path).await.unwrap().write_all(&bytes).await.unwrap();
        fs::rename(&path, &renamed).await.unwrap();
        assert!(std_fs::read(&renamed).unwrap() == bytes);
    }
}

#[phaseloop::test]
async fn work_by_path_comes_after_a_change_whose_future_was_dropped() {
    let (scratch, bytes) = (Scratch::new(), pattern(1 << 20));
    for _ in 0..ROUNDS {
        start_and_drop(fs::write(scratch.path("file"), &bytes));
        assert!(fs::read(scratch.path("file")).await.unwrap() == bytes);
    }
}

#[test]
fn a_script_runs_as_soon_as_it_has_been_dropped() {
    // Another test's child would hold a copy of the descriptor until its exec.
    alone(|| {
        block_on(async {
            let scratch = Scratch::new();
            let path = scratch.file("script", "");
            std_fs::set_permissions(&path, PermissionsExt::from_mode(0o700)).unwrap();
            for round in 0..ROUNDS {
                let mut file = File::create(&path).await.unwrap();
                file.write_all(format!("#!/bin/sh\nexit {round}").as_bytes()).await.unwrap();
                if round % 2 == 0 {
                    file.flush().await.unwrap();
                    drop(file);
                    assert!(std::process::Command::new(&path).status().is_ok());
                } else {
                    drop(file);
                }
                let status = Command::new(&path).status().await.unwrap();
                assert_eq!(status.code(), Some(round as i32));
            }
        });
    });
}

#[phaseloop::test]
async fn a_stuck_file_or_change_holds_up_no_other_path() {
    let scratch = Scratch::new();
    let (fifo, both_ends) = scratch.fifo();
    let bytes = pattern(1 << 20);
    File::create(&fifo).await.unwrap().write_all(&bytes).await.unwrap();
    start_and_drop(fs::write(&fifo, &bytes));
    fs::write(scratch.path("other"), "free").await.unwrap();
    let mut reader = File::open(&fifo).await.unwrap();
    reader.read_exact(&mut vec![0; 2 << 20]).await.unwrap();
    drop(both_ends);
}

#[phaseloop::test]
async fn a_dropped_read_of_a_fifo_holds_up_no_later_write() {
    let scratch = Scratch::new();
    let mut file = File::from_std(scratch.fifo().1);
    assert_waits(file.read(&mut [0])).await;
    file.write_all(b"!").await.and(file.flush().await).unwrap();
    assert_eq!(file.read_u8().await.unwrap(), b'!');
    assert_waits(file.read(&mut [0])).await;
    file.close().await.unwrap();
}

#[test]
fn an_exit_on_any_thread_finishes_the_writes() {
    const PATH: &str = "PHASELOOP_TEST_PATH";
    let Some(mut command) = rerun() else {
        let path = std::env::var(PATH).unwrap();
        return block_on(async {
            let mut file = File::create(&path).await.unwrap();
            file.write_all(&pattern(2 << 20)).await.unwrap();
            if path.ends_with("elsewhere") {
                drop(std::thread::spawn(|| std::process::exit(42)).join());
            }
            std::process::exit(42);
        });
    };
    let scratch = Scratch::new();
    for path in ["here", "elsewhere"].map(|name| scratch.path(name)) {
        assert_eq!(command.env(PATH, &path).output().unwrap().status.code(), Some(42));
        assert!(std_fs::read(path).unwrap() == pattern(2 << 20));
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
#[allow(unsafe_code)]
fn files_that_have_been_flushed_keep_no_buffers() {
    // SAFETY: this takes no pointer.
    let in_use = || unsafe { libc::mallinfo2() }.uordblks + unsafe { libc::mallinfo2() }.hblkhd;
    alone(|| {
        block_on(async {
            let (bytes, mut files, before) = (pattern(1 << 20), Vec::new(), in_use());
            for _ in 0..50 {
                let mut file = File::from_std(tempfile::tempfile().unwrap());
                file.write_all(&bytes).await.and(file.flush().await).unwrap();
                files.push(file);
            }
            assert!(in_use().saturating_sub(before) < 4 << 20);
        });
    });
}

#[test]
fn the_failure_of_a_change_whose_future_was_dropped_reaches_the_hook() {
    let (scratch, log) = (Scratch::new(), Log::default());
    let errors = log.clone();
    let hook = move |it: &phaseloop::LoopError| {
        errors.push(format!("{:?}", (it.kind(), it.error().kind())))
    };
    phaseloop::Loop::builder().file_threads(1).on_error(hook).block_on(async {
        start_and_drop(fs::write(scratch.path("no/such/folder"), "lost"));
        let file = File::open(scratch.file("file", "")).await.unwrap();
        let _hold = hold_the_file_thread();
        start_and_drop(file.set_len(1));
        start_and_drop(fs::read(scratch.path("only a query")));
    });
    let expected = [ErrorKind::NotFound, ErrorKind::InvalidInput];
    assert_eq!(log.take(), expected.map(|kind| format!("{:?}", (LoopErrorKind::Request, kind))));
}

#[phaseloop::test]
async fn a_path_that_is_given_by_value_lives_until_it_has_been_used() {
    let temporary = || tempfile::NamedTempFile::new().unwrap();
    File::open(temporary()).await.unwrap();
    fs::read(temporary()).await.unwrap();
    fs::read_dir(tempfile::tempdir().unwrap()).await.unwrap();
}

#[phaseloop::test]
async fn poll_complete_gives_the_true_position() {
    let mut std = tempfile::tempfile().unwrap();
    std.seek(SeekFrom::Start(4)).unwrap();
    let mut file = File::from_std(std);
    for expected in [4, 7] {
        let position = std::future::poll_fn(|cx| Pin::new(&mut file).poll_complete(cx));
        assert_eq!(position.await.unwrap(), expected);
        file.write_all(b"abc").await.unwrap();
    }
}

#[test]
fn lending_the_descriptor_waits_for_the_writes_however_slow_they_are() {
    with_one_file_thread().run(async {
        let scratch = Scratch::new();
        let mut file = File::create(scratch.path("file")).await.unwrap();
        let hold = hold_the_file_thread();
        file.write_all(b"first").await.unwrap();
        std::thread::spawn(move || {
            std::thread::sleep(ms(1700));
            drop(hold);
        });
        rustix::io::write(&file, b" second").unwrap();
        assert_eq!(std_fs::read(scratch.path("file")).unwrap(), b"first second");
    });
}
