//! Watching a path by asking: a timer, and a stat on the pool.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::{self, Metadata};
use std::future::poll_fn;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use phaseloop_executor::raw::{
    Cause, Drain, Handle, JobClass, Kind, Link, Patience, Waiters, handle_methods, internal,
};
use phaseloop_timers::{Instant, Timer};

use super::pool::on_pool;

/// With this many changes waiting to be taken, no more stats are made until one is.
const MOST_WAITING: usize = 64;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// Watches a path by a stat at every interval, which works on any file system: `uv_fs_poll_t`. It is
/// a `Stream` of what [`changed`](Self::changed) gives.
///
/// A change is a difference in size, mode, owner, inode or device, or in the time of change,
/// modification or birth. Links are followed. Stats never overlap, and a slow one skips intervals.
pub struct FsPoll {
    handle: Handle<Poller>,
}

/// What a path led to before a change, and after it.
#[derive(Clone, Debug)]
pub struct Change {
    /// The last stat that succeeded, if any has.
    pub previous: Option<Metadata>,
    /// The stat that differed.
    pub current: Metadata,
}

struct Poller {
    link: Link,
    path: PathBuf,
    interval: Duration,
    /// The timer of the present run. A run that finds its own gone has been stopped.
    timer: RefCell<Option<Rc<Timer>>>,
    last_good: RefCell<Option<Metadata>>,
    last_error: Cell<Option<(io::ErrorKind, Option<i32>)>>,
    changes: RefCell<VecDeque<io::Result<Change>>>,
    waiters: Waiters,
}

impl FsPoll {
    /// Starts watching, and is ready after the baseline stat, so that no later change is missed. A
    /// missing file is not an error here, but the first event. An interval under 1 ms means 1 ms.
    ///
    /// # Cancelling
    ///
    /// Dropping the future closes the handle.
    #[track_caller]
    pub fn start(
        path: impl AsRef<Path>,
        interval: Duration,
    ) -> impl Future<Output = io::Result<Self>> {
        let site = Location::caller();
        async move {
            let handle = Handle::open("FsPoll", site, |link| Poller {
                link,
                path: path.as_ref().to_owned(),
                interval: interval.max(SHORTEST_INTERVAL),
                timer: RefCell::default(),
                last_good: RefCell::default(),
                last_error: Cell::default(),
                changes: RefCell::default(),
                waiters: Waiters::new(),
            });
            handle.local().start();
            poll_fn(|cx| handle.get()?.poll_baseline(cx)).await?;
            Ok(Self { handle })
        }
    }

    /// The next change. An error, such as `NotFound`, is an event and not the end: it is reported
    /// once, and so is the recovery from it. While the handle is stopped, this waits.
    ///
    /// # Cancelling
    ///
    /// Loses no change.
    pub async fn changed(&mut self) -> io::Result<Change> {
        poll_fn(|cx| self.handle.get()?.poll_change(cx)).await
    }

    /// Pauses the watching, and closes the inner timer. The result of a stat in flight is ignored.
    #[track_caller]
    pub fn stop(&self) {
        self.handle.local().stop();
    }

    /// Watches again, with a stat now. That is compared with the last one seen, so a change during
    /// the pause is reported.
    #[track_caller]
    pub fn restart(&self) {
        self.handle.local().start();
    }

    /// The path that is watched.
    #[track_caller]
    pub fn path(&self) -> PathBuf {
        self.handle.local().path.clone()
    }
}

handle_methods! {
    /// Stops watching, and waits for a stat that is in flight and for the inner timer's close.
    impl FsPoll => handle
}

impl futures_core::Stream for FsPoll {
    type Item = io::Result<Change>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.handle.get()?.poll_change(cx).map(Some)
    }
}

impl Poller {
    fn start(self: &Rc<Self>) {
        self.stop();
        if !self.link.is_open() {
            return;
        }
        let timer = Rc::new(internal(Timer::new));
        let (poller, own_timer, timer_closed) =
            (self.clone(), Rc::downgrade(&timer), timer.closed());
        self.timer.replace(Some(timer));
        self.link.set_active(true);
        self.waiters.wake_all();
        self.link.spawn_internal(async move {
            while poller.stat_and_wait(&own_timer).await.is_some() {}
            timer_closed.await
        });
    }

    fn stop(&self) {
        self.link.set_active(false);
        drop(self.timer.take());
    }

    /// One cycle of the run whose timer this is, or `None` as soon as that run has been stopped.
    async fn stat_and_wait(&self, timer: &Weak<Timer>) -> Option<()> {
        timer.upgrade()?;
        let issued = Instant::now();
        if self.changes.borrow().len() < MOST_WAITING {
            let (site, path) = (self.link.site(), self.path.clone());
            let stat =
                on_pool(JobClass::Query, "FsPoll", site, [path], |[it]| fs::metadata(it)).await;
            timer.upgrade()?;
            self.record(stat);
        }
        let into_interval = issued.elapsed().as_nanos() % self.interval.as_nanos();
        let tick = timer.upgrade().map(|timer| {
            timer.start(self.interval - Duration::from_nanos(into_interval as u64));
            timer.tick()
        });
        tick?.await.then_some(())
    }

    fn record(&self, stat: io::Result<Metadata>) {
        let is_baseline = !self.has_baseline();
        let error = stat.as_ref().err().map(|error| (error.kind(), error.raw_os_error()));
        let error_changed = self.last_error.replace(error) != error;
        let event = stat.map(|current| Change {
            previous: self.last_good.replace(Some(current.clone())),
            current,
        });
        let is_news = error_changed || event.as_ref().is_ok_and(Change::differs);
        if is_news {
            self.changes.borrow_mut().push_back(event);
        }
        if is_news || is_baseline {
            self.waiters.wake_all();
        }
    }

    fn has_baseline(&self) -> bool {
        self.last_error.get().is_some() || self.last_good.borrow().is_some()
    }

    fn poll_baseline(&self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        match self.last_error.get() {
            // No stat of such a path, one with a zero byte in it, can ever succeed.
            Some((io::ErrorKind::InvalidInput, None)) => self.poll_change(cx).map_ok(drop),
            _ if self.has_baseline() => Poll::Ready(Ok(())),
            _ => self.wait(cx),
        }
    }

    fn poll_change(&self, cx: &Context<'_>) -> Poll<io::Result<Change>> {
        let next = self.link.is_active().then(|| self.changes.borrow_mut().pop_front());
        next.flatten().map_or_else(|| self.wait(cx), Poll::Ready)
    }

    fn wait<T>(&self, cx: &Context<'_>) -> Poll<io::Result<T>> {
        if !self.link.is_open() {
            return Poll::Ready(Err(io::Error::other("the watcher has been closed")));
        }
        self.waiters.park(cx.waker());
        Poll::Pending
    }
}

impl Change {
    fn differs(&self) -> bool {
        self.previous.as_ref().is_some_and(|it| fingerprint(it) != fingerprint(&self.current))
    }
}

/// What libuv compares. Not the time of access, the link count or the blocks.
fn fingerprint(it: &Metadata) -> impl PartialEq {
    let times = ((it.ctime(), it.ctime_nsec()), (it.mtime(), it.mtime_nsec()), it.created().ok());
    (times, it.size(), it.mode(), it.uid(), it.gid(), it.ino(), it.dev())
}

impl Kind for Poller {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.stop();
        self.waiters.wake_all();
        Drain::DONE
    }

    fn patience(&self) -> Patience {
        Patience::None
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        each("a change from", &self.waiters);
    }

    fn details(&self) -> String {
        format!("{}, every {:?}", self.path.display(), self.interval)
    }
}
