//! Watching a path by being told.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use phaseloop_executor::raw::{
    Cause, Cost, Drain, Handle, JobClass, Kind, Link, Waiters, handle_methods, spend,
};

#[cfg(target_os = "linux")]
use super::inotify::Watch;
use super::{Barrier, pool::on_pool};

/// With this many events waiting to be taken, the rest become one `Overflow`.
const MOST_WAITING: usize = 16 << 10;

/// Watches a file, or the entries of a directory, through inotify: `uv_fs_event_t`. It is a `Stream`
/// of what [`changed`](Self::changed) gives.
///
/// It follows the file, not the name. To follow a name across replacement, as editors save, watch
/// its directory or use [`FsPoll`](super::FsPoll). Subdirectories are not watched.
pub struct FsEvents {
    handle: Handle<Subscribed>,
}

/// Something that happened to a watched path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FsEvent {
    /// What happened.
    pub kind: FsEventKind,
    /// The watched path, joined to an entry's name if it happened to one.
    pub path: PathBuf,
}

/// What an [`FsEvent`] was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FsEventKind {
    /// An entry was made.
    Created,
    /// Its contents changed.
    Modified,
    /// Its permissions, owner, times or link count changed.
    Attributes,
    /// It was removed.
    Removed,
    /// It was renamed, from this path.
    MovedFrom,
    /// Something was renamed, to this path.
    MovedTo,
    /// Events have been lost, here or in the kernel, so look at the files again.
    Overflow,
}

struct Subscribed {
    inbox: Rc<Inbox>,
    watch: Cell<Option<Watch>>,
}

/// One handle's events.
pub(super) struct Inbox {
    link: Link,
    path: PathBuf,
    /// The device and inode, if it is a folder.
    folder: Option<(u64, u64)>,
    events: RefCell<VecDeque<FsEvent>>,
    waiters: Waiters,
}

impl FsEvents {
    /// Starts watching `path`, which must exist. On systems other than Linux this is `Unsupported`.
    ///
    /// # Cancelling
    ///
    /// If the future is dropped, nothing is watched.
    #[track_caller]
    pub fn start(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        async move {
            crate::reactor::pay_for_a_syscall().await;
            // An earlier change must not be reported as news.
            if Barrier::now().is_some() {
                let paths = [path.as_ref().to_owned()];
                on_pool(JobClass::Query, "FsEvents", site, paths, |_| Ok(())).await?;
            }
            let handle = Handle::open("FsEvents", site, |link| Subscribed {
                inbox: Rc::new(Inbox {
                    link,
                    path: path.as_ref().to_owned(),
                    folder: folder_at(path.as_ref()),
                    events: RefCell::default(),
                    waiters: Waiters::new(),
                }),
                watch: Cell::new(None),
            });
            let watcher = handle.local();
            watcher.watch.set(Some(Watch::start(&watcher.inbox.path, &watcher.inbox)?));
            watcher.inbox.link.set_active(true);
            Ok(Self { handle })
        }
    }

    /// The next event. Once the watched file itself has gone, and its events have been taken, this
    /// is `NotFound`, and the stream ends.
    ///
    /// # Cancelling
    ///
    /// Loses no event.
    pub async fn changed(&mut self) -> io::Result<FsEvent> {
        let next = poll_fn(|cx| self.poll_event(cx)).await;
        next.unwrap_or_else(|| {
            Err(io::Error::new(io::ErrorKind::NotFound, "the watched file has gone"))
        })
    }

    fn poll_event(&self, cx: &Context<'_>) -> Poll<Option<io::Result<FsEvent>>> {
        let inbox = &self.handle.get()?.inbox;
        std::task::ready!(spend(cx, Cost::Copy));
        let next = inbox.events.borrow_mut().pop_front();
        if next.is_none() && inbox.link.is_active() {
            inbox.waiters.park(cx.waker());
            return Poll::Pending;
        }
        Poll::Ready(next.map(Ok))
    }
}

handle_methods! {
    /// Stops watching, and drops the events that have not been taken.
    impl FsEvents => handle
}

impl futures_core::Stream for FsEvents {
    type Item = io::Result<FsEvent>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.poll_event(cx)
    }
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
impl Inbox {
    pub(super) fn deliver(&self, kind: FsEventKind, entry: Option<&Path>) {
        if !self.link.is_active() {
            return;
        }
        let mut events = self.events.borrow_mut();
        let is_full = events.len() >= MOST_WAITING;
        let (kind, entry) = if is_full { (FsEventKind::Overflow, None) } else { (kind, entry) };
        let event = FsEvent {
            kind,
            path: entry.map_or_else(|| self.path.clone(), |entry| self.path.join(entry)),
        };
        // As the kernel does, this merges an event with the last if they are the same.
        if events.back() != Some(&event) {
            events.push_back(event);
        }
        drop(events);
        self.waiters.wake_all();
    }

    /// A folder is not followed, since its entries' paths would be false.
    pub(super) fn may_have_moved(&self, by_one_above: bool) {
        if !by_one_above || self.folder.is_some() && folder_at(&self.path) != self.folder {
            self.deliver(FsEventKind::MovedFrom, None);
            self.folder.inspect(|_| self.end());
        }
    }

    pub(super) fn end(&self) {
        self.link.set_active(false);
        self.waiters.wake_all();
    }
}

fn folder_at(path: &Path) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().ok().filter(|found| found.is_dir()).map(|found| (found.dev(), found.ino()))
}

impl Kind for Subscribed {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.inbox.end();
        self.watch.take().map_or(Drain::DONE, |watch| watch.stop(self.inbox.link.site()))
    }

    fn details(&self) -> String {
        self.inbox.path.display().to_string()
    }
}

#[cfg(not(target_os = "linux"))]
enum Watch {}

#[cfg(not(target_os = "linux"))]
impl Watch {
    fn start(_: &Path, _: &Rc<Inbox>) -> io::Result<Self> {
        let message = "FsEvents needs Linux's inotify: use FsPoll on this system";
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }

    fn stop(self, _: phaseloop_executor::raw::Site) -> Drain {
        match self {}
    }
}
