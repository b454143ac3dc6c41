//! The functions of `std::fs`, and listing a directory.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt};
use phaseloop::fs::{self, DirBuilder, Permissions};
use phaseloop::{Loop, Phase, yield_now};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::common::{TIME_LIMIT, alone, connection, pattern};
use crate::support::*;

#[phaseloop::test]
async fn a_file_of_any_name_is_written_copied_linked_renamed_and_removed() {
    for name in awkward_names() {
        let scratch = Scratch::new();
        let (directory, bytes) = (scratch.path(name), pattern(100_000));
        let [file, copy, hard, soft] =
            ["", "copy", "hard", "soft"].map(|it| directory.join(name).with_extension(it));
        fs::create_dir(&directory).await.unwrap();
        fs::write(&file, &bytes).await.unwrap();
        assert_eq!(Phase::current(), Some(Phase::Poll));
        fs::set_permissions(&file, Permissions::from_mode(0o640)).await.unwrap();
        assert_eq!(fs::copy(&file, &copy).await.unwrap(), 100_000);
        assert_eq!(fs::metadata(&copy).await.unwrap().mode() & 0o777, 0o640);

        fs::hard_link(&file, &hard).await.unwrap();
        fs::symlink(&file, &soft).await.unwrap();
        assert_eq!(fs::metadata(&soft).await.unwrap().nlink(), 2);
        assert!(fs::symlink_metadata(&soft).await.unwrap().is_symlink());
        assert_eq!(fs::read_link(&soft).await.unwrap(), file);
        assert_eq!(fs::canonicalize(&soft).await.unwrap(), file.canonicalize().unwrap());

        fs::remove_file(&file).await.unwrap();
        assert!(!fs::try_exists(&soft).await.unwrap());
        fs::rename(&copy, &file).await.unwrap();
        assert!(fs::read(&soft).await.unwrap() == bytes);
        fs::remove_dir_all(&directory).await.unwrap();
        assert!(!fs::exists(&directory).await.unwrap());
    }
}

#[phaseloop::test]
async fn errors_keep_their_kinds() {
    let scratch = Scratch::new();
    let (root, file, missing) = (scratch.root(), scratch.file("file", b"\xff"), scratch.path("no"));
    let errors = [
        (fs::read(&missing).await.err(), ErrorKind::NotFound),
        (fs::read(&root).await.err(), ErrorKind::IsADirectory),
        (fs::read_to_string(&file).await.err(), ErrorKind::InvalidData),
        (fs::metadata(scratch.path("a\0b")).await.err(), ErrorKind::InvalidInput),
        (fs::metadata(scratch.path("x".repeat(300))).await.err(), ErrorKind::InvalidFilename),
        (fs::write(missing.join("file"), "").await.err(), ErrorKind::NotFound),
        (fs::copy(&missing, &file).await.err(), ErrorKind::NotFound),
        (fs::create_dir(&root).await.err(), ErrorKind::AlreadyExists),
        (fs::remove_dir(&root).await.err(), ErrorKind::DirectoryNotEmpty),
        (fs::read_dir(&missing).await.err(), ErrorKind::NotFound),
        (fs::read_dir(&file).await.err(), ErrorKind::NotADirectory),
    ];
    for (row, (error, expected)) in errors.into_iter().enumerate() {
        assert_eq!(error.map(|error| error.kind()), Some(expected), "row {row}");
    }
}

#[phaseloop::test]
async fn directories_are_made_with_their_parents_and_modes() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("a/b")).await.unwrap();
    DirBuilder::new().recursive(true).mode(0o700).create(scratch.path("a/b/c/d")).await.unwrap();
    assert_eq!(scratch.path("a/b/c/d").metadata().unwrap().mode() & 0o777, 0o700);
    fs::remove_dir(scratch.path("a/b/c/d")).await.unwrap();
    assert!(!scratch.path("a/b/c/d").exists());
}

#[phaseloop::test]
async fn more_operations_than_threads_all_finish() {
    let scratch = Scratch::new();
    let paths: Vec<_> =
        (0..200).map(|number| scratch.file(format!("{number}"), "x".repeat(number))).collect();
    for (number, text) in join_all(paths.iter().map(fs::read_to_string)).await.iter().enumerate() {
        assert_eq!(text.as_ref().unwrap().len(), number);
    }
}

#[test]
fn a_change_happens_once_it_has_been_polled_and_not_before() {
    let scratch = Scratch::new();
    with_one_file_thread().run(async {
        let _hold = hold_the_file_thread();
        start_and_drop(fs::write(scratch.path("polled"), "written"));
        drop(fs::write(scratch.path("never polled"), ""));
    });
    assert_eq!(std::fs::read(scratch.path("polled")).unwrap(), b"written");
    assert!(!scratch.path("never polled").exists());
}

#[test]
fn a_lingering_socket_is_closed_to_make_room_for_file_work() {
    alone(|| {
        Loop::builder().linger_quiet(TIME_LIMIT).block_on(async {
            let scratch = Scratch::new();
            let path = scratch.file("file", "read");
            let (stream, mut peer) = connection();
            stream.try_write(b"reply").unwrap();
            peer.write_all(b"unread").unwrap();
            stream.readable().await.unwrap();
            let mut closing = stream.close();
            assert_waits(&mut closing).await;

            let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
            setrlimit(Resource::Nofile, limit).unwrap();
            let _all_the_rest: Vec<_> = std::iter::from_fn(|| peer.try_clone().ok()).collect();
            assert_eq!(fs::read(path).await.unwrap(), b"read");
            closing.await.unwrap();
        });
    });
}

#[phaseloop::test]
async fn a_listing_has_every_entry_once_however_often_it_is_interrupted() {
    let scratch = Scratch::new();
    let mut expected = BTreeSet::new();
    // On both sides of the size of a batch.
    for size in [0, 1, 511, 512, 513, 1100] {
        expected.extend((expected.len()..size).map(|number| scratch.file(number.to_string(), "")));
        let (mut listing, mut listed) = (fs::read_dir(scratch.root()).await.unwrap(), Vec::new());
        loop {
            match listing.next_entry().now_or_never().map(Result::unwrap) {
                Some(Some(entry)) => listed.push(entry.path()),
                Some(None) => break,
                None => yield_now().await,
            }
        }
        listed.sort();
        assert!(listed.iter().eq(&expected), "with {size} entries");
        assert!(listing.next_entry().await.unwrap().is_none());
    }
}

#[phaseloop::test]
async fn an_entry_describes_itself_and_not_what_it_links_to() {
    for name in awkward_names() {
        let scratch = Scratch::new();
        fs::symlink(scratch.root(), scratch.path(name)).await.unwrap();
        let entry = fs::read_dir(scratch.root()).await.unwrap().next().await.unwrap().unwrap();
        assert_eq!(entry.file_name(), name);
        assert!(entry.file_type().await.unwrap().is_symlink());
        assert!(entry.metadata().await.unwrap().is_symlink());
    }
}
