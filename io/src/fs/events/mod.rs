//! Watching a path by being told.

mod event;
#[cfg(target_os = "linux")]
mod folders;
mod inbox;
#[cfg(target_os = "linux")]
mod inotify;
#[cfg(target_os = "linux")]
mod recursive;
#[cfg(target_os = "linux")]
mod shared;
#[cfg(target_os = "linux")]
mod tree;

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::panic::Location;
use std::path::Path;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures_channel::oneshot;
use phaseloop_executor::consume_budget;
use phaseloop_executor::raw::{
    Cause, Drain, Handle, JobClass, Kind, Site, Waiters, handle_methods,
};

pub use event::{FsEvent, FsEventKind};
#[cfg(target_os = "linux")]
pub(super) use shared::clear;

use super::outstanding::Barrier;
use super::pool::on_pool;
use crate::reactor::closed_error;
use event::Skip;
use inbox::Inbox;

/// Watches a file, a folder's entries or a whole tree, through inotify: `uv_fs_event_t`. It is a
/// `Stream` of what [`changed`](Self::changed) gives. On systems other than Linux, starting one is
/// `Unsupported`.
///
/// It follows the file, not the name. To follow a name across replacement, as editors save, watch
/// its folder or use [`FsPoll`](super::FsPoll). A reader that falls more than 16,384 events behind may
/// get an `Overflow` in place of the rest.
pub struct FsEvents {
    handle: Handle<Watching>,
}

struct Watching {
    inbox: Rc<Inbox>,
    stop: Cell<Option<Stop>>,
}

type Stop = Box<dyn FnOnce(Site) -> Drain>;

impl FsEvents {
    /// Starts watching `path`, which must exist. If it is a folder, its own entries are watched.
    ///
    /// # Cancelling
    ///
    /// If the future is dropped, nothing is watched.
    #[track_caller]
    pub fn start(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        async move {
            let watcher = Self::open(site, path.as_ref()).await?;
            watcher.handle.local().watch_path().map(|()| watcher)
        }
    }

    /// Starts watching `path` and every folder below it, and is ready once it has scanned them all, on
    /// the thread pool. Links below `path` are not followed.
    ///
    /// Whatever is in a folder that is made or moved in later is reported as `Created`, so nothing is
    /// missed that was there before the watch was. A folder that cannot be watched is an error from
    /// [`changed`](Self::changed), after which the rest go on. Running out of watches, of which each
    /// folder takes one, is `QuotaExceeded`; during the first scan it fails the start.
    ///
    /// # Cancelling
    ///
    /// If the future is dropped, the scan stops and nothing is watched.
    #[track_caller]
    pub fn start_recursive(path: impl AsRef<Path>) -> impl Future<Output = io::Result<Self>> {
        Self::start_recursive_skipping(path, |_| false)
    }

    /// [`start_recursive`](Self::start_recursive), without the folders for whose path `skip` is true.
    /// They take no watch, and nothing is reported of them or of what is in them. `skip` runs on the
    /// thread pool.
    ///
    /// # Cancelling
    ///
    /// If the future is dropped, the scan stops and nothing is watched.
    #[track_caller]
    pub fn start_recursive_skipping(
        path: impl AsRef<Path>,
        skip: impl Fn(&Path) -> bool + Send + 'static,
    ) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        async move {
            if !super::functions::metadata(path.as_ref()).await?.is_dir() {
                let watcher = Self::open(site, path.as_ref()).await?;
                return watcher.handle.local().watch_path().map(|()| watcher);
            }
            let (watcher, (started, has_started)) =
                (Self::open(site, path.as_ref()).await?, oneshot::channel());
            watcher.handle.local().watch_tree(Box::new(skip), started)?;
            has_started.await.map_err(|_| closed_error())?.map(|()| watcher)
        }
    }

    async fn open(site: Site, path: &Path) -> io::Result<Self> {
        consume_budget().await;
        // An earlier change must not be reported as news.
        if Barrier::now().is_some() {
            on_pool(JobClass::Query, "FsEvents", site, [path.to_owned()], |_| Ok(())).await?;
        }
        let watching = |link| Watching {
            inbox: Rc::new(Inbox::new(link, path.to_owned())),
            stop: Cell::new(None),
        };
        Ok(Self { handle: Handle::open("FsEvents", site, watching) })
    }

    /// The next event. Once the watched file itself has gone, or the watched folder has moved, and the
    /// events have been taken, this is `NotFound`, and the stream ends.
    ///
    /// # Cancelling
    ///
    /// Loses no event.
    pub async fn changed(&mut self) -> io::Result<FsEvent> {
        let next = poll_fn(|cx| self.handle.get()?.inbox.poll_next(cx)).await;
        next.unwrap_or_else(|| {
            Err(io::Error::new(io::ErrorKind::NotFound, "the watched file has gone"))
        })
    }
}

handle_methods! {
    /// Stops watching, and drops the events that have not been taken.
    impl FsEvents => handle
}

impl futures_core::Stream for FsEvents {
    type Item = io::Result<FsEvent>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.handle.get()?.inbox.poll_next(cx)
    }
}

#[cfg(target_os = "linux")]
impl Watching {
    fn watch_path(&self) -> io::Result<()> {
        let watch = shared::PathWatch::start(self.inbox.clone())?;
        let stop = |site| {
            watch.stop().map_or(Drain::DONE, |last| Self::close_on_pool(site, || drop(last)))
        };
        self.stop.set(Some(Box::new(stop)));
        Ok(())
    }

    fn watch_tree(&self, skip: Skip, started: oneshot::Sender<io::Result<()>>) -> io::Result<()> {
        let watch = recursive::TreeWatch::start(self.inbox.clone(), skip, started)?;
        self.stop.set(Some(Box::new(move |site| Self::close_on_pool(site, watch.stop()))));
        Ok(())
    }

    /// Closing an inotify instance takes the kernel milliseconds.
    fn close_on_pool(site: Site, close: impl FnOnce() + Send + 'static) -> Drain {
        Drain::later(phaseloop_executor::raw::Job::spawn(
            JobClass::Change,
            "FsEvents::close",
            site,
            close,
        ))
    }
}

#[cfg(not(target_os = "linux"))]
impl Watching {
    fn watch_path(&self) -> io::Result<()> {
        let message = "FsEvents needs Linux's inotify: use FsPoll on this system";
        Err(io::Error::new(io::ErrorKind::Unsupported, message))
    }

    fn watch_tree(&self, _: Skip, _: oneshot::Sender<io::Result<()>>) -> io::Result<()> {
        self.watch_path()
    }
}

impl Kind for Watching {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.inbox.end();
        self.stop.take().map_or(Drain::DONE, |stop| stop(self.inbox.link.site()))
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        each("a change from", &self.inbox.until_any);
    }

    fn details(&self) -> String {
        self.inbox.path.display().to_string()
    }
}
