//! `FsEvents::start_recursive`.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use futures_util::StreamExt;
use phaseloop::fs::FsEventKind::*;
use phaseloop::fs::{FsEvent, FsEvents};
use phaseloop::{Test, block_on};

use crate::common::seeds::for_each_seed;
use crate::common::{alone, seccomp};
use crate::support::*;

/// A watched folder, with room beside it for what is outside.
struct Watched {
    scratch: Scratch,
    root: PathBuf,
    watcher: FsEvents,
}

impl Watched {
    /// Folders named `target` are skipped, and so is `a/gen`.
    async fn new(folders: &[&str]) -> Self {
        let scratch = Scratch::new();
        let root = scratch.path("tree");
        folders.iter().chain(&[""]).for_each(|it| fs::create_dir_all(root.join(it)).unwrap());
        let skip = |path: &Path| path.ends_with("target") || path.ends_with("a/gen");
        let watcher = FsEvents::start_recursive_skipping(&root, skip).await.unwrap();
        Self { scratch, root, watcher }
    }

    fn touch(&self, path: impl AsRef<Path>) {
        fs::File::create(self.root.join(path)).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.root.join(from), self.root.join(to)).unwrap();
    }

    /// All that has happened. Folders are scanned in order, so a new one marks the end.
    async fn events(&mut self) -> Vec<FsEvent> {
        let (mark, mut events) = (self.root.join("mark"), Vec::new());
        let deepest = mark.join(["m"; 12].join("/"));
        fs::create_dir_all(self.scratch.path("mark").join(["m"; 12].join("/"))).unwrap();
        self.rename("../mark", "mark");
        while events.last().is_none_or(|it: &FsEvent| it.path != deepest) {
            events.push(self.watcher.changed().await.unwrap());
        }
        self.rename("mark", "../mark");
        while events.last().is_none_or(|it| (it.kind, &it.path) != (MovedFrom, &mark)) {
            events.push(self.watcher.changed().await.unwrap());
        }
        events.retain(|it| !it.path.starts_with(&mark));
        events
    }

    /// Each as `Kind path`, with a slash after a folder and ` < from` for a rename.
    async fn lines(&mut self) -> Vec<String> {
        let events = self.events().await;
        let short = |path: &Path| path.strip_prefix(&self.root).unwrap().display().to_string();
        let line = |it: FsEvent| {
            let from = it.from.map(|from| format!(" < {}", short(&from))).unwrap_or_default();
            format!("{:?} {}{}{from}", it.kind, short(&it.path), if it.is_dir { "/" } else { "" })
        };
        events.into_iter().map(line).collect()
    }
}

/// Every path below `root`, and whether it is a folder.
fn listing(root: &Path) -> BTreeMap<PathBuf, bool> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(root).unwrap().map(Result::unwrap) {
        let is_dir = entry.file_type().unwrap().is_dir();
        found.extend(if is_dir { listing(&entry.path()) } else { Default::default() });
        found.insert(entry.path(), is_dir);
    }
    found
}

fn watches() -> usize {
    let files = fs::read_dir("/proc/self/fdinfo").unwrap().map(|it| fs::read_to_string(it?.path()));
    files.flatten().map(|info| info.matches("inotify wd:").count()).max().unwrap()
}

#[phaseloop::test]
async fn changes_at_any_depth_are_named_whatever_the_names() {
    let mut tree = Watched::new(&["a/b/c"]).await;
    assert_eq!(handle_kinds(), ["FsEvents"]);
    fs::write(tree.root.join("a/b/c/file"), "x").unwrap();
    fs::remove_dir_all(tree.root.join("a/b")).unwrap();
    let expected = [
        "Created a/b/c/file",
        "Modified a/b/c/file",
        "Removed a/b/c/file",
        "Removed a/b/c/",
        "Removed a/b/",
    ];
    assert_eq!(tree.lines().await, expected);

    for name in awkward_names() {
        let folder = tree.root.join(name);
        fs::create_dir(&folder).unwrap();
        tree.touch(folder.join(name));
        let paths: Vec<_> = tree.events().await.into_iter().map(|it| it.path).collect();
        assert_eq!(paths, [folder.clone(), folder.join(name)]);
    }
}

#[test]
fn what_is_made_before_the_watch_gets_there_is_reported_once() {
    with_one_file_thread().run(async {
        let mut tree = Watched::new(&[]).await;
        let hold = hold_the_file_thread();
        fs::create_dir_all(tree.root.join("a/b")).unwrap();
        tree.touch("a/b/file");
        // By the time that the first event is read, its path is false.
        tree.rename("a", "c");
        drop(hold);
        let expected =
            ["Created a/", "MovedFrom a/", "MovedTo c/ < a", "Created c/b/", "Created c/b/file"];
        assert_eq!(tree.lines().await, expected);
    });
}

#[test]
fn paths_stay_true_as_a_folder_moves_within_out_and_in() {
    with_one_file_thread().run(async {
        let mut tree = Watched::new(&["a/deep", "b"]).await;
        let hold = hold_the_file_thread();
        tree.rename("a", "b/c");
        tree.touch("b/c/deep/1");
        tree.rename("b/c", "../outside");
        tree.touch("../outside/deep/2");
        drop(hold);
        let expected = ["MovedFrom a/", "MovedTo b/c/ < a", "Created b/c/deep/1", "MovedFrom b/c/"];
        assert_eq!(tree.lines().await, expected);

        fs::remove_file(tree.scratch.path("outside/deep/1")).unwrap();
        tree.rename("../outside", "in");
        assert_eq!(tree.lines().await, ["MovedTo in/", "Created in/deep/", "Created in/deep/2"]);
        tree.rename("in/deep/2", "b/3");
        assert_eq!(tree.lines().await, ["MovedFrom in/deep/2", "MovedTo b/3 < in/deep/2"]);
    });
}

#[phaseloop::test]
async fn two_folders_that_are_exchanged_keep_their_own_events() {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let mut tree = Watched::new(&["a/of a", "b/of b"]).await;
    renameat_with(CWD, tree.root.join("a"), CWD, tree.root.join("b"), RenameFlags::EXCHANGE)
        .unwrap();
    tree.touch("a/of b/1");
    tree.touch("b/of a/2");
    assert_eq!(tree.lines().await[4..], ["Created a/of b/1", "Created b/of a/2"]);
}

#[phaseloop::test]
async fn links_are_reported_and_not_followed() {
    let mut tree = Watched::new(&["a", "../outside"]).await;
    symlink(&tree.root, tree.root.join("a/loop")).unwrap();
    symlink("../outside", tree.root.join("out")).unwrap();
    assert_eq!(tree.lines().await, ["Created a/loop", "Created out"]);

    symlink("tree", tree.scratch.path("link")).unwrap();
    let mut by_link = FsEvents::start_recursive(tree.scratch.path("link")).await.unwrap();
    tree.touch("out/unseen");
    tree.touch("a/seen");
    assert_eq!(by_link.changed().await.unwrap().path, tree.scratch.path("link/a/seen"));
}

#[test]
fn skipped_folders_take_no_watch_and_follow_renames() {
    alone(|| {
        Test::new().run(async {
            let mut tree = Watched::new(&["target/debug/deps", "a/gen"]).await;
            assert_eq!(watches(), tree.root.canonicalize().unwrap().ancestors().count() + 1);
            fs::create_dir(tree.root.join("a/target")).unwrap();
            ["target/1", "a/target/2", "a/gen/3"].iter().for_each(|it| tree.touch(it));
            assert_eq!(tree.lines().await, [""; 0]);

            tree.rename("a", "b");
            assert_eq!(tree.lines().await, ["MovedFrom a/", "MovedTo b/ < a", "Created b/gen/3"]);
            tree.rename("b", "a");
            tree.touch("a/gen/4");
            assert_eq!(tree.lines().await, ["MovedFrom b/", "MovedTo a/ < b"]);
            tree.watcher.close().await.unwrap();
            assert_eq!(watches(), 0);
        });
    });
}

#[phaseloop::test]
async fn it_ends_when_the_root_is_removed_or_its_path_becomes_false() {
    for (change, last) in [(0, Removed), (1, MovedFrom), (2, MovedFrom)] {
        let Watched { scratch, root, watcher } = Watched::new(&["a"]).await;
        let elsewhere = Scratch::new();
        match change {
            0 => fs::remove_dir_all(&root),
            1 => fs::rename(&root, elsewhere.path("moved")),
            _ => fs::rename(scratch.root(), elsewhere.path("moved")),
        }
        .unwrap();
        let event = watcher.collect::<Vec<_>>().await.pop().unwrap().unwrap();
        assert_eq!((event.kind, event.path, event.is_dir), (last, root, true));
    }
}

#[phaseloop::test]
async fn a_file_is_watched_as_it_is_and_a_missing_path_is_an_error() {
    let scratch = Scratch::new();
    let missing = FsEvents::start_recursive(scratch.path("file")).await.unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
    let mut watcher = FsEvents::start_recursive(scratch.file("file", "")).await.unwrap();
    scratch.file("file", "new");
    assert_eq!(watcher.changed().await.unwrap().kind, Modified);
}

#[test]
fn after_an_overflow_the_folders_made_meanwhile_are_watched() {
    with_one_file_thread().run(async {
        let mut tree = Watched::new(&["old"]).await;
        let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        let (mut files, hold) =
            (crate::fs_events::two_files(&tree.scratch), hold_the_file_thread());
        ["a", "b"].iter().for_each(|name| tree.rename(&format!("../{name}"), name));
        crate::fs_events::storm(&mut files, limit.trim().parse().unwrap());
        fs::create_dir(tree.root.join("new")).unwrap();
        tree.rename("old", "new/old");
        drop(hold);
        while tree.watcher.changed().await.unwrap().kind != Overflow {}
        tree.touch("new/old/file");
        assert_eq!(tree.lines().await, ["Created new/old/file"]);
    });
}

#[test]
fn running_out_of_watches_names_the_limit_and_the_folder() {
    alone(|| {
        let scratch = Scratch::new();
        let no_more = || {
            seccomp(
                libc::SYS_inotify_add_watch,
                None,
                libc::SECCOMP_RET_ERRNO | libc::ENOSPC as u32,
            )
        };
        with_one_file_thread().run(async {
            let mut watcher = FsEvents::start_recursive(scratch.root()).await.unwrap();
            let (class, site) = (phaseloop::raw::JobClass::Query, std::panic::Location::caller());
            phaseloop::raw::Job::spawn(class, "filter", site, no_more).await.unwrap();
            fs::create_dir(scratch.path("one too many")).unwrap();
            watcher.changed().await.unwrap();
            let later = watcher.changed().await.unwrap_err();
            assert!(later.to_string().contains("one too many"), "{later}");
            for error in [later, FsEvents::start_recursive(scratch.root()).await.unwrap_err()] {
                assert_eq!(error.kind(), ErrorKind::QuotaExceeded);
                assert!(error.to_string().contains("fs.inotify.max_user_watches"), "{error}");
            }
            let file = scratch.file("still heard", "");
            assert_eq!(watcher.changed().await.unwrap().path, file);
        });
    });
}

/// The changes race with the watcher. However they fall, it must end up watching each folder by its
/// true path, and have told of everything.
#[test]
fn after_random_changes_nothing_has_been_missed() {
    for_each_seed(20, |mut rng| {
        block_on(async {
            let mut tree = Watched::new(&["../out"]).await;
            for _ in 0..150 {
                let mut any = || {
                    (0..rng.usize(1..4))
                        .map(|_| ["x", "y", "z"][rng.usize(..3)])
                        .collect::<PathBuf>()
                };
                let (one, other, outside) = (
                    tree.root.join(any()),
                    tree.root.join(any()),
                    tree.scratch.path("out").join(any()),
                );
                _ = match rng.u8(..10) {
                    0..3 => fs::create_dir_all(one),
                    3 => fs::write(one.join("file"), "x"),
                    4..7 => fs::rename(one, other),
                    7 => fs::rename(one, outside),
                    8 => fs::rename(outside, one),
                    _ => fs::remove_dir_all(one),
                };
                phaseloop::yield_now().await;
            }

            let (mut told, mut moving) = (Vec::<PathBuf>::new(), Vec::new());
            for FsEvent { kind, path, from, .. } in tree.events().await {
                match kind {
                    MovedFrom => {
                        moving = told.iter().filter(|it| it.starts_with(&path)).cloned().collect()
                    }
                    Created | MovedTo => told.push(path.clone()),
                    _ => {}
                }
                let rests = from
                    .iter()
                    .flat_map(|from| moving.iter().flat_map(move |it| it.strip_prefix(from)));
                told.extend(rests.map(|rest| path.join(rest)));
                told.sort();
                told.dedup();
            }
            let mut there = listing(&tree.root);
            assert_eq!(there.keys().find(|it| !told.contains(it)), None);

            there.retain(|_, is_dir| *is_dir);
            let probes: Vec<_> = there.keys().map(|folder| folder.join("probe")).collect();
            probes.iter().for_each(|probe| tree.touch(probe));
            assert!(tree.events().await.iter().map(|it| &it.path).eq(&probes));
        });
    });
}
