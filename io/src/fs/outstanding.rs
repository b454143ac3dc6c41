//! Keeping file work in program order, though some of it is not waited for.
//!
//! A change that is left to finish by itself holds a [`Ticket`]. Whatever could observe it later takes
//! a [`Barrier`], and waits on its own thread for the tickets that are older.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};
use std::{fs, io};

/// Changes that make no progress for this long are stuck, and hold up only work on the same file.
const STUCK_AFTER: Duration = Duration::from_secs(1);
/// How long an exit waits for the reader of a FIFO or a device, who may be this very process.
const EXIT_LIMIT: Duration = Duration::from_secs(5);

/// A regular file's device and inode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileId(pub(super) u64, pub(super) u64);

impl FileId {
    pub(super) fn of(metadata: &fs::Metadata) -> Option<Self> {
        metadata.is_file().then(|| Self(metadata.dev(), metadata.ino()))
    }
}

/// What a change is to.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Subject {
    File(Option<FileId>),
    Path(PathBuf),
}

#[derive(Default)]
pub(super) struct Outstanding {
    state: Mutex<State>,
    progress: Condvar,
}

#[derive(Default)]
struct State {
    tickets: BTreeMap<u64, Subject>,
    next: u64,
    stuck_below: u64,
    waiting: usize,
}

thread_local! {
    static THIS_LOOPS: ManuallyDrop<RefCell<Option<Arc<Outstanding>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}
static EVERY_LOOPS: Mutex<Vec<Weak<Outstanding>>> = Mutex::new(Vec::new());
/// A write to a FIFO or a device may be waiting for later work, so only an exit waits for these.
static OF_SPECIAL_FILES: LazyLock<Arc<Outstanding>> = LazyLock::new(Arc::default);

impl Outstanding {
    pub(super) fn of_this_loop() -> Arc<Self> {
        let register = || {
            let outstanding = Arc::default();
            let mut all = EVERY_LOOPS.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|outstanding| outstanding.strong_count() > 0);
            all.push(Arc::downgrade(&outstanding));
            outstanding
        };
        THIS_LOOPS.with(|outstanding| outstanding.borrow_mut().get_or_insert_with(register).clone())
    }

    pub(super) fn of_special_files() -> Arc<Self> {
        OF_SPECIAL_FILES.clone()
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn ticket(self: &Arc<Self>, subject: Subject) -> Ticket {
        let mut state = self.lock();
        let number = state.next;
        state.next += 1;
        state.tickets.insert(number, subject);
        Ticket(self.clone(), number)
    }

    /// `None` if there is nothing to wait for.
    pub(super) fn barrier(self: &Arc<Self>) -> Option<Barrier> {
        let state = self.lock();
        (!state.tickets.is_empty()).then(|| Barrier(self.clone(), state.next))
    }
}

pub(super) fn clear() {
    THIS_LOOPS.with(|outstanding| outstanding.take());
}

/// Waits for every loop's changes.
pub(crate) fn finish_at_exit() {
    let all = EVERY_LOOPS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    for barrier in all.iter().filter_map(|outstanding| outstanding.upgrade()?.barrier()) {
        barrier.wait_for(0, Duration::MAX, |subject| matches!(subject, Subject::File(_)));
        barrier.wait();
    }
    OF_SPECIAL_FILES.barrier().inspect(|barrier| _ = barrier.wait_for(0, EXIT_LIMIT, |_| true));
}

pub(super) struct Ticket(Arc<Outstanding>, u64);

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.tickets.remove(&self.1);
        if state.waiting > 0 {
            self.0.progress.notify_all();
        }
    }
}

/// The changes that were unfinished at one moment. Its methods block.
pub(crate) struct Barrier(Arc<Outstanding>, u64);

impl Barrier {
    /// `None` if this loop has no such changes.
    pub(crate) fn now() -> Option<Self> {
        THIS_LOOPS.with(|outstanding| outstanding.borrow().as_ref()?.barrier())
    }

    /// Waits for all that are not stuck.
    pub(crate) fn wait(&self) {
        let stuck_below = self.0.lock().stuck_below;
        if !self.wait_for(stuck_below, STUCK_AFTER, |_| true) {
            let mut state = self.0.lock();
            state.stuck_below = state.stuck_below.max(self.1);
        }
    }

    /// [`wait`](Self::wait), and for those that concern `paths` however long they take.
    pub(super) fn wait_to_use(&self, paths: &[PathBuf]) {
        self.wait();
        if self.0.lock().tickets.range(..self.1).next().is_some() {
            let related: Vec<_> = paths.iter().flat_map(|path| subjects_at(path)).collect();
            self.wait_for(0, Duration::MAX, |subject| related.contains(subject));
        }
    }

    /// Waits for those to one file, however long they take.
    pub(super) fn wait_for_file(&self, id: FileId) {
        self.wait_for(0, Duration::MAX, |subject| *subject == Subject::File(Some(id)));
    }

    /// False if none of the chosen tickets, from `first` on, was given up within `limit`.
    fn wait_for(&self, first: u64, limit: Duration, chosen: impl Fn(&Subject) -> bool) -> bool {
        // Counting is dear, so it is done only twice in each period.
        let (mut counted, mut last_count) = (Instant::now(), usize::MAX);
        let mut state = self.0.lock();
        loop {
            let older = state.tickets.range(first.min(self.1)..self.1);
            let mut left = older.filter(|(_, subject)| chosen(subject));
            if left.next().is_none() {
                return true;
            }
            if counted.elapsed() >= limit / 2 {
                let count = left.count();
                if count == last_count {
                    return false;
                }
                (counted, last_count) = (Instant::now(), count);
            }
            state.waiting += 1;
            let waited = self.0.progress.wait_timeout(state, STUCK_AFTER / 4);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.waiting -= 1;
        }
    }
}

/// Not a FIFO or a device, since a change to one may be waiting for this very work.
fn subjects_at(path: &Path) -> Vec<Subject> {
    let by_name = Subject::Path(path.to_owned());
    match fs::metadata(path) {
        Ok(found) if found.is_file() => vec![by_name, Subject::File(FileId::of(&found))],
        Ok(found) if found.is_dir() => vec![by_name],
        Err(error) if error.kind() == io::ErrorKind::NotFound => vec![by_name],
        _ => Vec::new(),
    }
}
