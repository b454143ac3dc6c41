//! The one inotify instance that a loop's `FsEvents` share, since a user may have only 128.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::{Rc, Weak};

use phaseloop_executor::raw::{Drain, Job, JobClass, Site};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use super::FsEventKind;
use super::events::Inbox;
use crate::eviction::making_room;
use crate::reactor::{Direction, EventHandler, Interest, Ready, Source};

const KINDS: [(ReadFlags, FsEventKind); 6] = [
    (ReadFlags::CREATE, FsEventKind::Created),
    (ReadFlags::MODIFY, FsEventKind::Modified),
    (ReadFlags::ATTRIB, FsEventKind::Attributes),
    (ReadFlags::DELETE.union(ReadFlags::DELETE_SELF), FsEventKind::Removed),
    (ReadFlags::MOVED_FROM.union(ReadFlags::MOVE_SELF), FsEventKind::MovedFrom),
    (ReadFlags::MOVED_TO, FsEventKind::MovedTo),
];

thread_local! {
    static THIS_LOOPS: ManuallyDrop<RefCell<Weak<Inotify>>> =
        const { ManuallyDrop::new(RefCell::new(Weak::new())) };
}

pub(super) fn clear() {
    THIS_LOOPS.with(|inotify| inotify.take());
}

struct Inotify {
    source: Rc<Source>,
    /// By watch descriptor, of which the kernel has one for each file however often it is added.
    inboxes: RefCell<BTreeMap<i32, Vec<Subscriber>>>,
}

/// A watch descriptor, what happened, and the entry that it happened to.
type Event = (i32, ReadFlags, Option<Box<Path>>);

/// One handle's share in the watches on its path, and on the folders above, whose moving would make
/// that path false.
pub(super) struct Watch {
    inotify: Rc<Inotify>,
    descriptors: Vec<i32>,
    inbox: Rc<Inbox>,
}

impl Watch {
    pub(super) fn start(path: &Path, inbox: &Rc<Inbox>) -> io::Result<Self> {
        let existing = THIS_LOOPS.with(|inotify| inotify.borrow().upgrade());
        let inotify = existing.map_or_else(Inotify::open, Ok)?;
        let wanted = KINDS.iter().fold(0, |wanted, (flags, _)| wanted | flags.bits());
        let own = inotify.add(path, WatchFlags::from_bits_retain(wanted))?;
        let mut descriptors = vec![own];
        let real = std::fs::canonicalize(path).unwrap_or_default();
        let above = real.ancestors().skip(1).chain(path.ancestors().skip(1));
        // One that we may not read cannot be watched.
        descriptors.extend(above.filter_map(|it| inotify.add(it, WatchFlags::MOVE_SELF).ok()));
        for descriptor in &descriptors {
            let subscriber = Subscriber { inbox: inbox.clone(), is_above: *descriptor != own };
            inotify.inboxes.borrow_mut().entry(*descriptor).or_default().push(subscriber);
        }
        Ok(Self { inotify, descriptors, inbox: inbox.clone() })
    }

    pub(super) fn stop(self, site: Site) -> Drain {
        let Self { inotify, descriptors, inbox } = self;
        let mut inboxes = inotify.inboxes.borrow_mut();
        for descriptor in descriptors {
            let Some(sharing) = inboxes.get_mut(&descriptor) else { continue };
            sharing.retain(|other| !Rc::ptr_eq(&other.inbox, &inbox));
            if sharing.is_empty() {
                inboxes.remove(&descriptor);
                // This fails only if the kernel has removed it already.
                drop(inotify.source.with_fd(|fd| Ok(inotify::remove_watch(fd, descriptor)?)));
            }
        }
        drop(inboxes);
        // Closing an instance takes the kernel milliseconds, so the last handle does it on the pool.
        match Rc::into_inner(inotify).and_then(|last| last.source.release().ok()) {
            Some(fd) => {
                Drain::later(Job::spawn(JobClass::Change, "FsEvents::close", site, || drop(fd)))
            }
            None => Drain::DONE,
        }
    }
}

#[derive(Clone)]
struct Subscriber {
    inbox: Rc<Inbox>,
    is_above: bool,
}

impl Inotify {
    fn open() -> io::Result<Rc<Self>> {
        let fd = making_room(|| Ok(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))?;
        let inotify = Rc::new(Self { source: Source::new(fd), inboxes: RefCell::default() });
        inotify.source.set_handler(&inotify);
        inotify.source.watch(Interest::READABLE)?;
        THIS_LOOPS.with(|slot| slot.replace(Rc::downgrade(&inotify)));
        Ok(inotify)
    }

    fn add(&self, path: &Path, events: WatchFlags) -> io::Result<i32> {
        self.source.with_fd(|fd| {
            match inotify::add_watch(fd, path, events | WatchFlags::MASK_ADD) {
                Err(rustix::io::Errno::NOSPC) => {
                    Err(io::Error::other("the limit fs.inotify.max_user_watches has been reached"))
                }
                added => Ok(added?),
            }
        })
    }

    /// One buffer's worth, so that a storm of events cannot hold the loop here.
    fn read(fd: BorrowedFd<'_>) -> io::Result<Vec<Event>> {
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let (mut reader, mut events) = (inotify::Reader::new(fd, &mut buffer), Vec::new());
        while events.is_empty() || !reader.is_buffer_empty() {
            let event = reader.next()?;
            let entry =
                event.file_name().map(|name| Path::new(OsStr::from_bytes(name.to_bytes())).into());
            events.push((event.wd(), event.events(), entry));
        }
        Ok(events)
    }

    fn deliver(&self, descriptor: i32, flags: ReadFlags, entry: Option<&Path>) {
        if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
            let all: Vec<_> = self.inboxes.borrow().values().flatten().cloned().collect();
            all.iter().for_each(|it| it.inbox.deliver(FsEventKind::Overflow, None));
        } else if flags.contains(ReadFlags::IGNORED) {
            let ended = self.inboxes.borrow_mut().remove(&descriptor);
            ended.iter().flatten().filter(|it| !it.is_above).for_each(|it| it.inbox.end());
        } else if let Some((_, kind)) = KINDS.iter().find(|(of_kind, _)| flags.intersects(*of_kind))
        {
            let sharing = self.inboxes.borrow().get(&descriptor).cloned();
            for Subscriber { inbox, is_above } in sharing.into_iter().flatten() {
                match (flags.contains(ReadFlags::MOVE_SELF), is_above) {
                    (true, _) => inbox.may_have_moved(is_above),
                    (false, false) => inbox.deliver(*kind, entry),
                    (false, true) => {}
                }
            }
        }
    }
}

impl EventHandler for Inotify {
    fn on_ready(self: Rc<Self>, _: Ready) -> Interest {
        for (descriptor, flags, entry) in self
            .source
            .try_io(Direction::Read, || self.source.with_fd(Self::read))
            .unwrap_or_default()
        {
            self.deliver(descriptor, flags, entry.as_deref());
        }
        Interest::READABLE
    }
}

impl Drop for Inotify {
    fn drop(&mut self) {
        drop(self.source.close());
    }
}
