//! Where each watched folder of a tree is, as of the last event that has been read.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::inotify::WatchId;

/// An entry of a watched folder.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) parent: WatchId,
    pub(super) name: OsString,
}

pub(super) struct Folder {
    /// `None` for the root.
    pub(super) place: Option<Place>,
    /// Its device and inode.
    pub(super) id: (u64, u64),
    /// Its folders that are not watched, by the user's choice.
    pub(super) skipped: HashSet<OsString>,
    children: HashSet<WatchId>,
}

#[derive(Default)]
pub(super) struct Folders(HashMap<WatchId, Folder>);

impl Folders {
    pub(super) fn get(&mut self, watch: WatchId) -> Option<&mut Folder> {
        self.0.get_mut(&watch)
    }

    pub(super) fn watches(&self) -> Vec<WatchId> {
        self.0.keys().copied().collect()
    }

    /// Its path, if the root's is `root`.
    pub(super) fn path(&self, root: &Path, watch: WatchId) -> Option<PathBuf> {
        self.0.get(&watch)?;
        let names: Vec<_> = self.places_up_from(watch).map(|place| &place.name).collect();
        Some(names.iter().rfold(root.to_owned(), |mut path, name| {
            path.push(name);
            path
        }))
    }

    pub(super) fn path_of(&self, root: &Path, place: &Place) -> Option<PathBuf> {
        Some(self.path(root, place.parent)?.join(&place.name))
    }

    fn places_up_from(&self, watch: WatchId) -> impl Iterator<Item = &Place> {
        let place_of = |watch| self.0.get(&watch)?.place.as_ref();
        std::iter::successors(place_of(watch), move |place| place_of(place.parent))
    }

    /// Whether `watch` is `top`, or is below it.
    pub(super) fn is_within(&self, watch: WatchId, top: WatchId) -> bool {
        watch == top || self.places_up_from(watch).any(|place| place.parent == top)
    }

    /// `top` and all below it.
    pub(super) fn subtree(&self, top: WatchId) -> Vec<WatchId> {
        let (mut found, mut next) = (vec![top], 0);
        while let Some(watch) = found.get(next) {
            found.extend(self.0.get(watch).iter().flat_map(|folder| &folder.children));
            next += 1;
        }
        found
    }

    pub(super) fn insert(&mut self, watch: WatchId, id: (u64, u64), place: Option<Place>) {
        let (skipped, children) = Default::default();
        self.0.insert(watch, Folder { place: None, id, skipped, children });
        self.set_place(watch, place);
    }

    pub(super) fn set_place(&mut self, watch: WatchId, place: Option<Place>) {
        let parent = place.as_ref().map(|place| place.parent);
        let Some(folder) = self.0.get_mut(&watch) else { return };
        if let Some(before) = std::mem::replace(&mut folder.place, place) {
            self.0.entry(before.parent).and_modify(|it| _ = it.children.remove(&watch));
        }
        if let Some(parent) = parent {
            self.0.entry(parent).and_modify(|it| _ = it.children.insert(watch));
        }
    }

    /// Removes a subtree, and gives its watches.
    pub(super) fn remove(&mut self, top: WatchId) -> Vec<WatchId> {
        self.set_place(top, None);
        let mut removed = self.subtree(top);
        removed.retain(|watch| self.0.remove(watch).is_some());
        removed
    }
}
