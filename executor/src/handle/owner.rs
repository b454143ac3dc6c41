//! The half of a handle that its user holds.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;

use super::{Cause, Closed, Closing, Kind, Link, Tick, table};
use crate::id::{HandleId, Site, Unreachable};

/// A registration with the loop, and the way to the [`Kind`] that the loop keeps for it.
///
/// It is `Send + Sync`, but works only on its loop's thread. Dropping it, on any thread, starts the
/// close.
pub struct Handle<K> {
    id: HandleId,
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
        Self::owning(&table::open(name, site, build))
    }

    /// The kind, if this is its loop's thread.
    #[inline]
    pub fn get(&self) -> Result<Rc<K>, Unreachable> {
        kind_of(self.id).ok_or_else(|| self.id.key.why_unreachable())
    }

    /// [`get`](Self::get), for methods that have no error to return.
    ///
    /// # Panics
    ///
    /// On another thread, or if the loop has gone.
    #[inline]
    #[track_caller]
    pub fn local(&self) -> Rc<K> {
        match self.get() {
            Ok(kind) => kind,
            Err(unreachable) => unreachable.panic(),
        }
    }

    /// Calls `call` with the kind on the loop's thread: at once if this is that thread, and
    /// otherwise in its next poll phase, unless the handle has finished closing and been dropped by then.
    pub fn on_loop(&self, call: impl FnOnce(Rc<K>) + Send + 'static) {
        let id = self.id;
        id.key.on_loop(move |_| _ = kind_of(id).map(call));
    }
}

#[inline]
fn kind_of<K: Kind>(id: HandleId) -> Option<Rc<K>> {
    (table::kind(id)? as Rc<dyn Any>).downcast().ok()
}

impl<K> Handle<K> {
    fn owning(link: &Link) -> Self {
        link.gain_owner();
        Self { id: link.id(), kind: PhantomData }
    }

    /// A second owner. The close starts when either calls `close`, or both have been dropped.
    #[track_caller]
    pub fn share(&self) -> Self {
        Self::owning(&self.link())
    }

    /// Starts the close, if it has not started. On another thread the close still happens, but the
    /// future fails at once.
    pub fn close(&self) -> Closing {
        let closing = self.try_link().map_or_else(Closing::failed, |link| link.closing());
        let id = self.id;
        id.key.on_loop(move |_| _ = table::find(id).map(|link| link.begin_close(Cause::Closed)));
        closing
    }

    /// A future for the end of the close, whoever starts it.
    pub fn closed(&self) -> Closed {
        self.try_link().map_or_else(Closed::failed, |link| link.closed())
    }

    /// A future for the next [`Link::tick`].
    pub fn tick(&self) -> Tick {
        Tick::new(self.id)
    }

    /// The id that listings show.
    pub fn id(&self) -> HandleId {
        self.id
    }

    /// The kind's way to the loop.
    ///
    /// # Panics
    ///
    /// On another thread, or if the loop has gone.
    #[track_caller]
    pub fn link(&self) -> Link {
        match self.try_link() {
            Ok(link) => link,
            Err(unreachable) => unreachable.panic(),
        }
    }

    fn try_link(&self) -> Result<Link, Unreachable> {
        table::find(self.id).ok_or_else(|| self.id.key.why_unreachable())
    }
}

impl<K> Drop for Handle<K> {
    fn drop(&mut self) {
        let id = self.id;
        id.key.on_loop(move |_| _ = table::find(id).map(|link| link.lose_owner()));
    }
}

impl<K> fmt::Debug for Handle<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.id(), f)
    }
}
