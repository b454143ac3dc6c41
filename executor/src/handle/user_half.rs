//! The half of a handle that its user holds.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::{Cause, Closed, Closing, Kind, Link, Tick};
use crate::key::{Key, LoopId, Unreachable};
use crate::raw::Site;
use crate::state::{current_loop, state};

/// Names a handle or a task. No two in a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HandleId {
    home: LoopId,
    serial: u64,
}

impl HandleId {
    pub(crate) fn new(key: Key, serial: u64) -> Self {
        let home = key.loop_id();
        Self { home, serial }
    }
}

impl fmt::Display for HandleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("#{}", self.serial))
    }
}

/// A registration with the loop, and the way to the [`Kind`] that the loop keeps for it.
///
/// It is `Send + Sync`, but works only on its loop's thread. Dropping it, on any thread, starts the
/// close.
pub struct Handle<K> {
    key: Key,
    serial: u64,
    kind: PhantomData<fn() -> K>,
}

impl<K: Kind> Handle<K> {
    /// Registers the kind that `build` makes, as a referenced handle that is not yet active. `name`
    /// and `site` are what listings and errors show.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn open(name: &'static str, site: Site, build: impl FnOnce(Link) -> K) -> Self {
        Self::owning(&current_loop().handles.open(name, site, build))
    }

    /// The kind, if this is its loop's thread.
    #[inline]
    pub fn get(&self) -> Result<Rc<K>, Unreachable> {
        Ok(state().handles.kind_as(self.key.slot()?))
    }

    /// [`get`](Self::get), for methods that have no error to return.
    ///
    /// # Panics
    ///
    /// On another thread, or if the loop has gone.
    #[inline]
    #[track_caller]
    pub fn local(&self) -> Rc<K> {
        state().handles.kind_as(self.local_slot())
    }

    /// Calls `errand` with the kind on the loop's thread: at once if this is that thread, and
    /// otherwise in its next poll phase, ahead of this handle's drop.
    pub fn on_loop(&self, errand: impl FnOnce(Rc<K>) + Send + 'static) {
        self.key.on_loop(|slot| errand(state().handles.kind_as(slot)));
    }
}

impl<K> Handle<K> {
    fn owning(link: &Link) -> Self {
        link.gain_owner();
        Self { key: link.key(), serial: link.serial(), kind: PhantomData }
    }

    /// A second owner. The close starts when either calls `close`, or both have been dropped.
    #[track_caller]
    pub fn share(&self) -> Self {
        Self::owning(&self.link())
    }

    /// Starts the close, if it has not started. On another thread the close still happens, but the
    /// future fails at once.
    pub fn close(&self) -> Closing {
        let closing = match self.key.slot() {
            Ok(slot) => state().handles.link(slot).closing(),
            Err(unreachable) => Closing::failed(unreachable),
        };
        self.key.on_loop(|slot| state().handles.link(slot).begin_close(Cause::Closed));
        closing
    }

    /// A future for the end of the close, whoever starts it.
    pub fn closed(&self) -> Closed {
        match self.key.slot() {
            Ok(slot) => state().handles.link(slot).closed(),
            Err(unreachable) => Closed::failed(unreachable),
        }
    }

    /// A future for the next [`Link::tick`].
    pub fn tick(&self) -> Tick {
        Tick::new(self.key, self.serial)
    }

    /// The id that listings show.
    pub fn id(&self) -> HandleId {
        HandleId::new(self.key, self.serial)
    }

    /// The kind's way to the loop.
    ///
    /// # Panics
    ///
    /// On another thread, or if the loop has gone.
    #[track_caller]
    pub fn link(&self) -> Link {
        state().handles.link(self.local_slot())
    }

    #[inline]
    #[track_caller]
    fn local_slot(&self) -> usize {
        match self.key.slot() {
            Ok(slot) => slot,
            Err(unreachable) => unreachable.panic(),
        }
    }
}

impl<K> Drop for Handle<K> {
    fn drop(&mut self) {
        self.key.on_loop(|slot| state().handles.link(slot).lose_owner());
    }
}

impl<K> fmt::Debug for Handle<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.id(), f)
    }
}
