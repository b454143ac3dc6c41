//! Keeping a watch on every folder of a tree, and naming what happens there. It all runs on the pool.
//!
//! Events are history, and a scan sees the present. They agree when no event is waiting, so only then
//! is a folder scanned. It is watched before it is listed, so nothing falls between the two.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::{fs, io, mem};

use rustix::fs::inotify::{ReadFlags, WatchFlags};

use super::event::FsEventKind::{self, *};
use super::event::{FsEvent, Skip};
use super::folders::{Folders, Place};
use super::inotify::{self, Notice, Renames, WatchId, folder_at};

/// How many events and entries one step deals with, give or take a folder.
const STEP: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Going through the whole tree, and reporting nothing of what is there.
    Scanning,
    Busy,
    /// There is nothing to do until the instance is readable.
    Idle,
    /// The root has gone.
    Ended,
}

pub(super) struct Tree {
    instance: OwnedFd,
    /// The root as the user named it, and as it is found whatever the working directory becomes.
    shown: PathBuf,
    absolute: PathBuf,
    root_id: (u64, u64),
    skip: Skip,
    state: State,
    folders: Folders,
    renames: Renames<Rename>,
    unscanned: VecDeque<Place>,
    /// Those whose parent was not at its path. An event will say where it went.
    misplaced: Vec<Place>,
    /// What the last scan reported, so that the kernel's word of the same is not passed on too.
    just_listed: (WatchId, HashSet<OsString>),
    /// The watches from before an overflow, while the scan that follows it is under way.
    before_overflow: Option<Vec<WatchId>>,
    events: Vec<io::Result<FsEvent>>,
}

struct Rename {
    from: Place,
    /// `None` if it was skipped.
    path: Option<PathBuf>,
    to: Option<Place>,
}

impl Tree {
    pub(super) fn new(
        instance: OwnedFd,
        shown: PathBuf,
        absolute: PathBuf,
        skip: Skip,
    ) -> io::Result<Self> {
        inotify::watch_above(instance.as_fd(), &absolute);
        let mut tree = Self {
            instance,
            root_id: folder_at(&absolute).unwrap_or_default(),
            shown,
            absolute,
            skip,
            state: State::Scanning,
            folders: Folders::default(),
            renames: Renames::new(),
            unscanned: VecDeque::new(),
            misplaced: Vec::new(),
            just_listed: Default::default(),
            before_overflow: None,
            events: Vec::new(),
        };
        tree.scan_root().map(|()| tree)
    }

    pub(super) fn step(&mut self) -> (Vec<io::Result<FsEvent>>, State) {
        let mut work = 0;
        while work < STEP && self.state != State::Ended {
            if self.state != State::Scanning {
                self.state = State::Busy;
                if let Ok(notices) = inotify::read(self.instance.as_fd()) {
                    work += notices.len();
                    self.unscanned.extend(self.misplaced.drain(..));
                    notices.into_iter().for_each(|notice| self.hear(notice));
                    continue;
                }
                self.just_listed = Default::default();
            }
            let Some(place) = self.unscanned.pop_front() else {
                self.state =
                    if self.state == State::Scanning { self.end_scan() } else { State::Idle };
                break;
            };
            work += 8 + self.scan(place);
        }
        (mem::take(&mut self.events), self.state)
    }

    fn hear(&mut self, mut notice: Notice) {
        if self.state != State::Busy {
            return;
        }
        if notice.flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            return self.start_again();
        }
        match notice.name.take() {
            Some(name) => self.hear_of_entry(Place { parent: notice.watch, name }, &notice),
            None => self.hear_of_folder(&notice),
        }
    }

    fn hear_of_entry(&mut self, place: Place, notice: &Notice) {
        let Some((path, kind)) = self.folders.path_of(&self.shown, &place).zip(notice.kind())
        else {
            return;
        };
        let is_dir = notice.flags.contains(ReadFlags::ISDIR);
        let is_skipped = is_dir && (self.skip)(&path);
        let was_listed = matches!(kind, Created | Removed | MovedFrom)
            && self.just_listed.0 == place.parent
            && self.just_listed.1.remove(&place.name);
        let mut event = kind.at(path, is_dir);
        if kind == MovedFrom {
            let path = (!is_skipped).then(|| event.path.clone());
            self.renames.begin(notice.cookie, Rename { from: place.clone(), path, to: None });
        } else if let Some(rename) = self.renames.get(notice.cookie).filter(|_| kind == MovedTo) {
            (event.from, rename.to) = (rename.path.clone(), Some(place.clone()));
        }
        if !(is_skipped || was_listed && kind == Created) {
            self.events.push(Ok(event));
        }
        match kind {
            // A change of attributes may have let us in.
            Created | MovedTo | Attributes if is_dir => self.unscanned.push_back(place),
            Removed | MovedFrom => {
                _ = self.folders.get(place.parent).map(|it| it.skipped.remove(&place.name))
            }
            _ => {}
        }
    }

    /// Its parent reports on each folder but the root.
    fn hear_of_folder(&mut self, notice: &Notice) {
        let has_moved = notice.flags.contains(ReadFlags::MOVE_SELF);
        let is_ignored = notice.flags.contains(ReadFlags::IGNORED);
        match self.folders.get(notice.watch).map(|folder| folder.place.clone()) {
            Some(Some(place)) if has_moved => self.follow(notice.watch, &place),
            Some(Some(_)) if is_ignored => self.forget(notice.watch),
            Some(None) if has_moved || is_ignored => self.end(notice.kind()),
            Some(None) => notice.kind().into_iter().for_each(|kind| self.report_of_root(kind)),
            None if has_moved && !self.is_root_there() => self.end(Some(MovedFrom)),
            _ => {}
        }
    }

    /// Names get reused, so only a folder's own word that it has moved ties it to a rename.
    fn follow(&mut self, watch: WatchId, from: &Place) {
        let Some(Rename { to, .. }) = self.renames.take_latest(|it| it.from == *from) else {
            return;
        };
        let is_inside = |to: &Place| {
            self.folders.path(&self.shown, to.parent).is_some()
                && !self.folders.is_within(to.parent, watch)
        };
        let Some(to) = to.filter(is_inside) else { return self.forget(watch) };
        self.folders.set_place(watch, Some(to));
        // Their paths have changed, and perhaps with them what is to be skipped.
        for watch in self.folders.subtree(watch) {
            let Some(path) = self.folders.path(&self.shown, watch) else { continue };
            let Some(folder) = self.folders.get(watch) else { continue };
            if (self.skip)(&path) {
                self.unscanned.extend(folder.place.clone());
                self.forget(watch);
            } else {
                self.unscanned
                    .extend(folder.skipped.drain().map(|name| Place { parent: watch, name }));
            }
        }
    }

    fn forget(&mut self, top: WatchId) {
        for watch in self.folders.remove(top) {
            inotify::unwatch(self.instance.as_fd(), watch);
        }
    }

    fn start_again(&mut self) {
        // What is still queued belongs to places that are about to be forgotten.
        (0..1024).take_while(|_| inotify::read(self.instance.as_fd()).is_ok()).for_each(drop);
        self.before_overflow = Some(mem::take(&mut self.folders).watches());
        (self.unscanned, self.misplaced, self.just_listed) = Default::default();
        (self.renames, self.state) = (Renames::new(), State::Scanning);
        if !self.is_root_there() || self.scan_root().is_err() {
            self.end(Some(Overflow));
        }
    }

    /// An overflow is reported only now, so that whoever looks again misses nothing afterwards.
    fn end_scan(&mut self) -> State {
        if let Some(before) = self.before_overflow.take() {
            let gone = before.into_iter().filter(|watch| self.folders.get(*watch).is_none());
            gone.for_each(|watch| inotify::unwatch(self.instance.as_fd(), watch));
            self.report_of_root(Overflow);
        }
        State::Busy
    }

    fn end(&mut self, why: Option<FsEventKind>) {
        why.into_iter().for_each(|kind| self.report_of_root(kind));
        self.state = State::Ended;
    }

    fn report_of_root(&mut self, kind: FsEventKind) {
        self.events.push(Ok(kind.at(self.shown.clone(), true)));
    }

    fn is_root_there(&self) -> bool {
        folder_at(&self.absolute) == Some(self.root_id)
    }

    fn scan_root(&mut self) -> io::Result<()> {
        let watch = inotify::watch(self.instance.as_fd(), &self.absolute, WatchFlags::ONLYDIR)?;
        self.folders.insert(watch, self.root_id, None);
        self.list(watch, fs::read_dir(&self.absolute)?).map(drop)
    }

    /// Watches and lists a folder, unless that has been done. Gives how many entries it has.
    fn scan(&mut self, place: Place) -> usize {
        let Some(shown) = self.folders.path_of(&self.shown, &place) else { return 0 };
        if (self.skip)(&shown) {
            self.folders.get(place.parent).map(|parent| parent.skipped.insert(place.name));
            return 0;
        }
        self.try_scan(place).unwrap_or_else(|error| {
            if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
                let message = format!("cannot watch {}: {error}", shown.display());
                self.events.push(Err(io::Error::new(error.kind(), message)));
            }
            0
        })
    }

    fn try_scan(&mut self, place: Place) -> io::Result<usize> {
        let Some(path) = self.folders.path_of(&self.absolute, &place) else { return Ok(0) };
        if !self.is_at_its_path(place.parent) {
            self.misplaced.push(place);
            return Ok(0);
        }
        let how = WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let id = folder_at(&path);
        let opened = inotify::watch(self.instance.as_fd(), &path, how)
            .map(|watch| (watch, fs::read_dir(&path)));
        // Each call found its own way along the path. Were they all led to the same folder?
        let is_steady = folder_at(&path) == id;
        if !is_steady || !self.is_at_its_path(place.parent) {
            if let Ok((watch, _)) = opened
                && self.folders.get(watch).is_none()
            {
                inotify::unwatch(self.instance.as_fd(), watch);
            }
            self.misplaced.push(place);
            return Ok(0);
        }
        let (watch, entries) = opened?;
        match self.folders.get(watch).map(|known| known.place.as_ref() == Some(&place)) {
            None => self.folders.insert(watch, id.unwrap_or_default(), Some(place)),
            // A mount can show one folder in two places.
            Some(is_here) if is_here || self.is_at_its_path(watch) => return Ok(0),
            Some(_) if self.folders.is_within(place.parent, watch) => return Ok(0),
            Some(_) => {
                self.forget(watch);
                return self.try_scan(place);
            }
        }
        self.list(watch, entries?)
    }

    fn is_at_its_path(&mut self, watch: WatchId) -> bool {
        let found = self.folders.path(&self.absolute, watch).and_then(|path| folder_at(&path));
        self.folders.get(watch).is_some_and(|folder| Some(folder.id) == found)
    }

    fn list(&mut self, parent: WatchId, entries: fs::ReadDir) -> io::Result<usize> {
        let (shown, mut count) = (self.folders.path(&self.shown, parent).unwrap_or_default(), 0);
        self.just_listed.0 = parent;
        for entry in entries {
            let entry = entry?;
            let (name, is_dir) = (entry.file_name(), entry.file_type().is_ok_and(|it| it.is_dir()));
            if self.state != State::Scanning && !(is_dir && (self.skip)(&shown.join(&name))) {
                self.events.push(Ok(Created.at(shown.join(&name), is_dir)));
                self.just_listed.1.insert(name.clone());
            }
            self.unscanned.extend(is_dir.then_some(Place { parent, name }));
            count += 1;
        }
        Ok(count)
    }
}
