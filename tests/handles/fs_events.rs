//! `FsEvents`.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use futures_util::{FutureExt, StreamExt};
use phaseloop::Phase;
use phaseloop::fs::FsEventKind::{self, *};
use phaseloop::fs::FsEvents;

use crate::support::*;

async fn next(watcher: &mut FsEvents) -> (FsEventKind, PathBuf) {
    let event = watcher.changed().await.unwrap();
    (event.kind, event.path)
}

/// Makes `count` events in a directory, no two neighbours alike, so that none is merged.
pub(crate) fn storm(files: &mut [fs::File; 2], count: usize) {
    (0..count).for_each(|number| files[number % 2].write_all(b"x").unwrap());
}

pub(crate) fn two_files(scratch: &Scratch) -> [fs::File; 2] {
    ["a", "b"].map(|name| fs::File::create(scratch.path(name)).unwrap())
}

/// Takes events up to an overflow, and says how many there were before it.
async fn count_until_overflow(watcher: &mut FsEvents) -> usize {
    let mut count = 0;
    while next(watcher).await.0 != Overflow {
        count += 1;
    }
    count
}

#[phaseloop::test]
async fn a_directory_reports_the_life_of_an_entry_of_any_name_in_poll() {
    let scratch = Scratch::new();
    let mut watcher = FsEvents::start(scratch.root()).await.unwrap();
    for name in awkward_names() {
        let (old, new) = (scratch.file(name, "contents"), scratch.path("new"));
        fs::set_permissions(&old, Permissions::from_mode(0o600)).unwrap();
        fs::rename(&old, &new).unwrap();
        fs::remove_file(&new).unwrap();
        for kind in [Created, Modified, Attributes, MovedFrom] {
            assert_eq!(next(&mut watcher).await, (kind, old.clone()));
        }
        assert_eq!(next(&mut watcher).await, (MovedTo, new.clone()));
        assert_eq!(next(&mut watcher).await, (Removed, new));
        assert_eq!(Phase::current(), Some(Phase::Poll));
    }
}

#[phaseloop::test]
async fn a_subdirectory_is_not_watched() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("below")).unwrap();
    let mut watcher = FsEvents::start(scratch.root()).await.unwrap();
    scratch.file("below/unseen", "");
    let seen = scratch.file("seen", "");
    assert_eq!(next(&mut watcher).await, (Created, seen));
}

#[phaseloop::test]
async fn the_stream_ends_when_the_watched_file_has_gone() {
    let scratch = Scratch::new();
    let path = scratch.file("file", "");
    let mut watcher = FsEvents::start(&path).await.unwrap();
    fs::remove_file(&path).unwrap();
    let kinds: Vec<_> = watcher.by_ref().map(|event| event.unwrap().kind).collect().await;
    assert_eq!(kinds.last(), Some(&Removed));
    assert!(!watcher.is_active());
    assert_eq!(watcher.changed().await.unwrap_err().kind(), ErrorKind::NotFound);
    watcher.close().await.unwrap();
}

#[phaseloop::test(leak_check = true)]
async fn a_missing_path_cannot_be_watched() {
    let missing = FsEvents::start(Scratch::new().path("missing")).await;
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::NotFound);
}

#[phaseloop::test]
async fn watchers_of_one_path_each_get_every_event_and_close_separately() {
    let scratch = Scratch::new();
    let mut watchers = Vec::new();
    // More than the 128 inotify instances that a user may have.
    for _ in 0..200 {
        watchers.push(FsEvents::start(scratch.root()).await.unwrap());
    }
    watchers.swap_remove(0).close().await.unwrap();
    let path = scratch.file("file", "");
    for watcher in &mut watchers {
        assert_eq!(next(watcher).await, (Created, path.clone()));
    }
}

#[phaseloop::test]
async fn a_watcher_that_nobody_reads_overflows_once_and_then_carries_on() {
    let scratch = Scratch::new();
    let mut files = two_files(&scratch);
    let mut neglected = FsEvents::start(scratch.root()).await.unwrap();
    let mut attended = FsEvents::start(scratch.root()).await.unwrap();
    for _ in 0..20 {
        storm(&mut files, 1000);
        for _ in 0..1000 {
            assert_eq!(next(&mut attended).await.0, Modified);
        }
    }
    assert_eq!(count_until_overflow(&mut neglected).await, 16_384);
    assert!(neglected.changed().now_or_never().is_none());
    let path = scratch.file("later", "");
    assert_eq!(next(&mut neglected).await, (Created, path));
}

#[phaseloop::test]
async fn an_overflow_in_the_kernel_reaches_every_watcher() {
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let (busy, quiet) = (Scratch::new(), Scratch::new());
    let mut files = two_files(&busy);
    let _busy = FsEvents::start(busy.root()).await.unwrap();
    let mut watcher = FsEvents::start(quiet.root()).await.unwrap();
    storm(&mut files, limit.trim().parse::<usize>().unwrap() + 1);
    quiet.file("lost", "");
    assert_eq!(next(&mut watcher).await, (Overflow, quiet.root()));
}

#[phaseloop::test]
async fn a_folder_that_moves_or_is_moved_with_its_parent_names_no_false_path() {
    for moved in ["outer/inner", "outer"] {
        let scratch = Scratch::new();
        let watched = scratch.path("outer/inner");
        fs::create_dir_all(&watched).unwrap();
        let watcher = FsEvents::start(&watched).await.unwrap();
        fs::create_dir(watched.join("before")).unwrap();
        fs::rename(scratch.path(moved), scratch.path("moved")).unwrap();
        fs::create_dir(scratch.path(if moved == "outer" {
            "moved/inner/after"
        } else {
            "moved/after"
        }))
        .unwrap();
        let events: Vec<_> =
            watcher.map(Result::unwrap).map(|it| (it.kind, it.path)).collect().await;
        assert_eq!(events, [(Created, watched.join("before")), (MovedFrom, watched)]);
    }
}
