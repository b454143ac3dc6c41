//! Watching one file or folder. A loop's watchers share an inotify instance, since a user may have
//! only 128.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::{Rc, Weak};

use rustix::fs::inotify::{ReadFlags, WatchFlags};

use super::event::{FsEvent, FsEventKind};
use super::inbox::Inbox;
use super::inotify::{self, Notice, Renames, WatchId, folder_at};
use crate::reactor::{Direction, EventHandler, Interest, Ready, Source};

thread_local! {
    static THIS_LOOPS: ManuallyDrop<RefCell<Weak<Instance>>> =
        const { ManuallyDrop::new(RefCell::new(Weak::new())) };
}

pub(crate) fn clear() {
    THIS_LOOPS.with(|instance| instance.take());
}

struct Instance {
    source: Rc<Source>,
    subscribers: RefCell<BTreeMap<WatchId, Vec<Rc<Subscriber>>>>,
}

struct Subscriber {
    inbox: Rc<Inbox>,
    /// The watch on its path. Its others are on the folders above.
    own: WatchId,
    /// The device and inode, if it watches a folder.
    folder: Option<(u64, u64)>,
    renames: RefCell<Renames<PathBuf>>,
}

/// One handle's share in the instance.
pub(super) struct PathWatch {
    instance: Rc<Instance>,
    watches: Vec<WatchId>,
    subscriber: Rc<Subscriber>,
}

impl PathWatch {
    pub(super) fn start(inbox: Rc<Inbox>) -> io::Result<Self> {
        let existing = THIS_LOOPS.with(|instance| instance.borrow().upgrade());
        let instance = existing.map_or_else(Instance::open, Ok)?;
        let (own, mut watches) = instance.source.with_fd(|fd| {
            let own = inotify::watch(fd, &inbox.path, WatchFlags::empty())?;
            Ok((own, inotify::watch_above(fd, &inbox.path)))
        })?;
        watches.push(own);
        watches.sort_unstable();
        watches.dedup();
        let (folder, renames) = (folder_at(&inbox.path), Renames::new().into());
        let subscriber = Rc::new(Subscriber { inbox, own, folder, renames });
        for watch in &watches {
            instance.subscribers.borrow_mut().entry(*watch).or_default().push(subscriber.clone());
        }
        Ok(Self { instance, watches, subscriber })
    }

    /// Gives the instance, if nobody else has a share.
    pub(super) fn stop(self) -> Option<OwnedFd> {
        let mut subscribers = self.instance.subscribers.borrow_mut();
        for watch in self.watches {
            let Some(sharing) = subscribers.get_mut(&watch) else { continue };
            sharing.retain(|other| !Rc::ptr_eq(other, &self.subscriber));
            if sharing.is_empty() {
                subscribers.remove(&watch);
                drop(self.instance.source.with_fd(|fd| {
                    inotify::unwatch(fd, watch);
                    Ok(())
                }));
            }
        }
        drop(subscribers);
        Rc::into_inner(self.instance)?.source.release().ok()
    }
}

impl Subscriber {
    fn hear(&self, notice: &Notice) {
        let is_own = notice.watch == self.own;
        if notice.flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            self.deliver(self.about_itself(FsEventKind::Overflow));
        } else if notice.flags.contains(ReadFlags::MOVE_SELF) {
            if is_own || self.folder.is_some() && folder_at(&self.inbox.path) != self.folder {
                self.deliver(self.about_itself(FsEventKind::MovedFrom));
                // A folder is not followed, since its entries' paths would be false.
                self.folder.inspect(|_| self.inbox.end());
            }
        } else if is_own && notice.flags.contains(ReadFlags::IGNORED) {
            self.inbox.end();
        } else if is_own && let Some(kind) = notice.kind() {
            let Some(name) = &notice.name else { return self.deliver(self.about_itself(kind)) };
            let mut event =
                kind.at(self.inbox.path.join(name), notice.flags.contains(ReadFlags::ISDIR));
            match kind {
                FsEventKind::MovedFrom => {
                    self.renames.borrow_mut().begin(notice.cookie, event.path.clone())
                }
                FsEventKind::MovedTo => {
                    event.from = self.renames.borrow_mut().get(notice.cookie).cloned()
                }
                _ => {}
            }
            self.deliver(event);
        }
    }

    fn about_itself(&self, kind: FsEventKind) -> FsEvent {
        kind.at(self.inbox.path.clone(), self.folder.is_some())
    }

    /// One slow reader must not hold up the instance, so it loses events instead.
    fn deliver(&self, event: FsEvent) {
        let is_full = self.inbox.is_full();
        self.inbox.push(Ok(if is_full { self.about_itself(FsEventKind::Overflow) } else { event }));
    }
}

impl Instance {
    fn open() -> io::Result<Rc<Self>> {
        let source = Source::new(inotify::open()?);
        let instance = Rc::new(Self { source, subscribers: RefCell::default() });
        instance.source.set_handler(&instance);
        instance.source.watch(Interest::READABLE)?;
        THIS_LOOPS.with(|slot| slot.replace(Rc::downgrade(&instance)));
        Ok(instance)
    }

    fn subscribers_to(&self, notice: &Notice) -> Vec<Rc<Subscriber>> {
        let mut subscribers = self.subscribers.borrow_mut();
        if notice.flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            subscribers.values().flatten().cloned().collect()
        } else if notice.flags.contains(ReadFlags::IGNORED) {
            subscribers.remove(&notice.watch).unwrap_or_default()
        } else {
            subscribers.get(&notice.watch).cloned().unwrap_or_default()
        }
    }
}

impl EventHandler for Instance {
    fn on_ready(self: Rc<Self>, _: Ready) -> Interest {
        let read = || self.source.with_fd(inotify::read);
        for notice in self.source.try_io(Direction::Read, read).unwrap_or_default() {
            self.subscribers_to(&notice).iter().for_each(|subscriber| subscriber.hear(&notice));
        }
        Interest::READABLE
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        drop(self.source.close());
    }
}
