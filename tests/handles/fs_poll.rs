//! `FsPoll`. Most of these run on a paused clock, which moves only between stats, so a test decides
//! exactly what each stat sees.

use std::fs::{self, FileTimes, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::time::SystemTime;

use futures_util::StreamExt;
use phaseloop::fs::{Change, FsPoll};
use phaseloop::time::{Duration, Instant, advance, sleep, timeout};
use phaseloop::{Phase, inspect, turn};

use crate::common::{ms, until};
use crate::support::*;

const INTERVAL: Duration = Duration::from_secs(100);

fn sizes(change: Change) -> (Option<u64>, u64) {
    (change.previous.map(|previous| previous.len()), change.current.len())
}

/// Lets ten stats go by, and ends between two.
async fn assert_no_event(watcher: &mut FsPoll) {
    let event = timeout(INTERVAL * 10 + ms(1), watcher.changed()).await;
    assert!(event.is_err(), "{event:?}");
}

fn stats_in_flight() -> usize {
    inspect::requests().iter().filter(|request| request.kind == "FsPoll").count()
}

#[phaseloop::test(start_paused = true)]
async fn the_first_stat_is_silent_and_a_change_arrives_in_poll_at_the_next() {
    let scratch = Scratch::new();
    let (path, began) = (scratch.file("file", "1"), Instant::now());
    let mut watcher = FsPoll::start(&path, INTERVAL).await.unwrap();
    fs::write(&path, "22").unwrap();
    assert_eq!(sizes(watcher.changed().await.unwrap()), (Some(1), 2));
    assert_eq!((Phase::current(), began.elapsed()), (Some(Phase::Poll), INTERVAL));
    assert_no_event(&mut watcher).await;
    assert_eq!(handle_kinds(), ["FsPoll"], "the inner timer is hidden");
}

#[phaseloop::test(start_paused = true)]
async fn a_missing_path_is_reported_once_and_each_later_step_is_an_event() {
    let scratch = Scratch::new();
    let (path, away) = (scratch.path("file"), scratch.path("away"));
    let mut watcher = FsPoll::start(&path, INTERVAL).await.unwrap();
    assert_eq!(watcher.changed().await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_no_event(&mut watcher).await;

    fs::write(&path, "1").unwrap();
    assert_eq!(sizes(watcher.changed().await.unwrap()), (None, 1));
    fs::rename(&path, &away).unwrap();
    assert_eq!(watcher.changed().await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_no_event(&mut watcher).await;
    fs::rename(&away, &path).unwrap();
    assert_eq!(sizes(watcher.changed().await.unwrap()), (Some(1), 1));
    assert_no_event(&mut watcher).await;
}

#[phaseloop::test(start_paused = true)]
async fn a_different_error_is_reported_anew() {
    let scratch = Scratch::new();
    let mut watcher = FsPoll::start(scratch.path("parent/file"), INTERVAL).await.unwrap();
    assert_eq!(watcher.changed().await.unwrap_err().kind(), ErrorKind::NotFound);
    scratch.file("parent", "");
    assert_eq!(watcher.changed().await.unwrap_err().kind(), ErrorKind::NotADirectory);
    assert_no_event(&mut watcher).await;
}

#[phaseloop::test(start_paused = true)]
async fn a_replacement_of_the_same_size_and_mtime_is_a_change() {
    let scratch = Scratch::new();
    let [path, twin] = [("file", "old"), ("twin", "new")].map(|(name, contents)| {
        let (path, times) = (scratch.file(name, contents), FileTimes::new());
        let times = times.set_modified(SystemTime::UNIX_EPOCH);
        fs::File::open(&path).unwrap().set_times(times).unwrap();
        path
    });
    let mut watcher = FsPoll::start(&path, INTERVAL).await.unwrap();
    fs::rename(twin, path).unwrap();
    let Change { previous, current } = watcher.changed().await.unwrap();
    let previous = previous.unwrap();
    assert_eq!((previous.len(), previous.mtime()), (current.len(), current.mtime()));
    assert_ne!(previous.ino(), current.ino());
}

#[phaseloop::test(start_paused = true)]
async fn links_are_followed_a_mode_counts_and_a_read_does_not() {
    let scratch = Scratch::new();
    let (target, link) = (scratch.file("target", "1"), scratch.path("link"));
    symlink(&target, &link).unwrap();
    let mut watcher = FsPoll::start(link, INTERVAL).await.unwrap();
    fs::read(&target).unwrap();
    assert_no_event(&mut watcher).await;
    fs::set_permissions(target, Permissions::from_mode(0o400)).unwrap();
    assert_eq!(watcher.next().await.unwrap().unwrap().current.mode() & 0o777, 0o400);
}

#[phaseloop::test(start_paused = true)]
async fn any_name_can_be_watched_but_one_with_a_zero_byte() {
    let scratch = Scratch::new();
    for name in awkward_names() {
        let path = scratch.file(name, "");
        let mut watcher = FsPoll::start(&path, INTERVAL).await.unwrap();
        fs::write(&path, "1").unwrap();
        assert_eq!((sizes(watcher.changed().await.unwrap()), watcher.path()), ((Some(0), 1), path));
    }
    let refused = FsPoll::start(scratch.path("a\0b"), INTERVAL).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[phaseloop::test(start_paused = true)]
async fn an_interval_of_zero_is_a_millisecond_and_a_huge_one_is_fine() {
    let scratch = Scratch::new();
    let (path, began) = (scratch.file("file", ""), Instant::now());
    let mut eager = FsPoll::start(&path, Duration::ZERO).await.unwrap();
    let mut lazy = FsPoll::start(&path, Duration::MAX).await.unwrap();
    fs::write(path, "1").unwrap();
    eager.changed().await.unwrap();
    assert_eq!(began.elapsed(), ms(1));
    eager.close().await.unwrap();
    assert_no_event(&mut lazy).await;
}

#[phaseloop::test(start_paused = true)]
async fn a_stopped_watcher_is_silent_and_a_restart_reports_what_it_missed() {
    let scratch = Scratch::new();
    let path = scratch.file("file", "1");
    let mut watcher = FsPoll::start(&path, INTERVAL).await.unwrap();
    watcher.stop();
    assert!(!watcher.is_active());
    fs::write(path, "22").unwrap();
    assert_no_event(&mut watcher).await;
    watcher.restart();
    assert!(watcher.is_active());
    assert_eq!(sizes(watcher.changed().await.unwrap()), (Some(1), 2));
}

#[phaseloop::test(start_paused = true)]
async fn changes_that_nobody_takes_are_bounded_and_the_last_state_is_not_lost() {
    let scratch = Scratch::new();
    let path = scratch.file("file", "");
    let mut watcher = FsPoll::start(&path, INTERVAL).await.unwrap();
    sleep(ms(1)).await;
    for size in 1..=100 {
        fs::write(&path, vec![0; size]).unwrap();
        sleep(INTERVAL).await;
    }
    for size in 1..=64 {
        assert_eq!(sizes(watcher.changed().await.unwrap()), (Some(size - 1), size));
    }
    assert_eq!(sizes(watcher.changed().await.unwrap()), (Some(64), 100));
}

#[test]
fn a_slow_stat_skips_intervals_and_keeps_the_beat() {
    with_one_file_thread().start_paused(true).run(async {
        let scratch = Scratch::new();
        let path = scratch.file("file", "");
        let mut watcher = FsPoll::start(&path, INTERVAL).await.unwrap();
        let (hold, began) = (hold_the_file_thread(), Instant::now());
        watcher.restart();
        Phase::Check.next().await;
        advance(INTERVAL * 23 / 10).await;
        assert_eq!(stats_in_flight(), 1);
        fs::write(&path, "1").unwrap();
        drop(hold);
        watcher.changed().await.unwrap();
        fs::write(&path, "22").unwrap();
        watcher.changed().await.unwrap();
        assert_eq!(began.elapsed(), INTERVAL * 3);
    });
}

#[phaseloop::test]
async fn a_close_takes_one_closing_phase_for_the_inner_timer_and_one_for_the_handle() {
    let scratch = Scratch::new();
    let watcher = FsPoll::start(scratch.root(), INTERVAL).await.unwrap();
    Phase::Check.next().await;
    let began = turn();
    watcher.close().await.unwrap();
    assert_eq!(turn(), began + 1);
}

#[test]
fn a_close_waits_for_the_stat_in_the_pool_and_no_stat_follows() {
    with_one_file_thread().run(async {
        let scratch = Scratch::new();
        let watcher = FsPoll::start(scratch.root(), ms(1)).await.unwrap();
        // The timer is armed, and cannot fire before this.
        let hold = hold_the_file_thread();
        until(|| stats_in_flight() == 1).await;
        let mut closing = watcher.close();
        assert_waits(&mut closing).await;
        drop(hold);
        closing.await.unwrap();
        sleep(ms(5)).await;
        assert!(inspect::requests().is_empty() && handle_kinds().is_empty());
    });
}

#[test]
fn the_result_of_a_stat_from_before_a_restart_is_ignored() {
    with_one_file_thread().run(async {
        let scratch = Scratch::new();
        let path = scratch.file("file", "1");
        let mut watcher = FsPoll::start(&path, INTERVAL).await.unwrap();
        let hold = hold_the_file_thread();
        watcher.restart();
        until(|| stats_in_flight() == 1).await;
        fs::write(&path, "22").unwrap();
        drop(hold);
        block_until_file_work_is_done();

        watcher.stop();
        fs::write(&path, "333").unwrap();
        watcher.restart();
        assert_eq!(sizes(watcher.changed().await.unwrap()), (Some(1), 3));
        watcher.close().await.unwrap();
    });
}

#[test]
fn a_close_finishes_after_many_restarts_with_stats_in_flight() {
    with_one_file_thread().leak_check(true).run(async {
        let scratch = Scratch::new();
        let watcher = FsPoll::start(scratch.root(), INTERVAL).await.unwrap();
        let hold = hold_the_file_thread();
        for _ in 0..10 {
            watcher.stop();
            watcher.restart();
            Phase::Check.next().await;
        }
        let closing = watcher.close();
        drop(hold);
        closing.await.unwrap();
        assert_eq!(stats_in_flight(), 0);
    });
}

#[test]
fn teardown_abandons_a_stat() {
    let scratch = Scratch::new();
    let _hold = with_one_file_thread().run(async {
        let watcher = FsPoll::start(scratch.root(), INTERVAL).await.unwrap();
        let hold = hold_the_file_thread();
        watcher.restart();
        until(|| stats_in_flight() == 1).await;
        hold
    });
}
