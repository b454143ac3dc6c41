//! One file's operations, run on the pool strictly in the order in which they were asked for.
//!
//! The loop adds to a queue, and at most one job at a time works through it. So a write needs no
//! answer before the next is accepted, writes that wait together become one, and an operation whose
//! future was dropped can never be overtaken. A loop's handles to one regular file share one queue.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, IoSlice, Write};
use std::mem::ManuallyDrop;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fs, mem};

use phaseloop_executor::raw::{Job, JobClass, Site, Work, copy_error};

use super::outstanding::{FileId, Outstanding, Subject, Ticket};

/// With this many bytes or operations waiting, writes wait.
const HIGH_WATER: usize = 2 << 20;
const MOST_OPERATIONS: usize = 4096;
/// Writes are merged, and split, into pieces of this size. One can be written while the next is being
/// filled, and each is still in the cache when it is used again.
const PIECE: usize = 256 << 10;

/// One open file, and the first of its writes that failed. No later one is tried.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) file: Arc<fs::File>,
    pub(super) failure: Failure,
}

#[derive(Clone, Default)]
pub(super) struct Failure(Arc<OnceLock<io::Error>>);

impl Failure {
    pub(super) fn result(&self) -> io::Result<()> {
        self.0.get().map(copy_error).map_or(Ok(()), Err)
    }

    /// Does a write, unless an earlier one has failed, and remembers if this one does.
    pub(super) fn attempt(&self, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.result()?;
        write().inspect_err(|error| _ = self.0.get_or_init(|| copy_error(error)))
    }
}

/// The loop's side of a queue.
pub(super) struct QueueOwner {
    pub(super) queue: Arc<Queue>,
    /// The last job to have worked through the queue. It keeps the loop alive while it does.
    runner: Cell<Option<Job<()>>>,
    /// How many changes have been asked for.
    pub(super) changes: Cell<u64>,
}

thread_local! {
    static OPEN: ManuallyDrop<RefCell<BTreeMap<FileId, Weak<QueueOwner>>>> =
        const { ManuallyDrop::new(RefCell::new(BTreeMap::new())) };
}

pub(super) fn clear() {
    OPEN.with(|open| open.take());
}

pub(super) struct Queue {
    /// `None` for a FIFO, a device and the like.
    pub(super) id: Option<FileId>,
    pub(super) outstanding: Arc<Outstanding>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    operations: VecDeque<(Operation, Option<Ticket>)>,
    has_runner: bool,
    /// Accepted and not yet written.
    unwritten: usize,
    /// Whether two writes mean the same as one, once the runner has found out.
    can_merge: Option<bool>,
    spare: Vec<Vec<u8>>,
}

enum Operation {
    Write(Target, Vec<u8>),
    Call(Work),
}

impl QueueOwner {
    pub(super) fn of(id: Option<FileId>) -> Rc<Self> {
        if let Some(open) = id.and_then(|id| OPEN.with(|open| open.borrow().get(&id)?.upgrade())) {
            return open;
        }
        let outstanding =
            id.map_or_else(Outstanding::of_special_files, |_| Outstanding::of_this_loop());
        let queue = Arc::new(Queue { id, outstanding, state: Mutex::default() });
        let inode = Rc::new(Self { queue, runner: Cell::new(None), changes: Cell::new(0) });
        id.inspect(|id| _ = OPEN.with(|open| open.borrow_mut().insert(*id, Rc::downgrade(&inode))));
        inode
    }

    /// Accepts what there is room for, which may be nothing. With no `limit` it is all or nothing.
    pub(super) fn write(
        &self,
        site: Site,
        target: &Target,
        mut slices: &[IoSlice<'_>],
        limit: Option<usize>,
    ) -> usize {
        let total: usize = slices.iter().map(|slice| slice.len()).sum();
        let total = total.min(limit.unwrap_or(total));
        let (mut accepted, mut skip) = (0, 0);
        while accepted < total {
            let size = if limit.is_none() { total } else { PIECE.min(total - accepted) };
            let mut state = self.queue.lock();
            let is_full = state.unwritten + size > HIGH_WATER;
            if is_full && state.unwritten > 0 || state.operations.len() >= MOST_OPERATIONS {
                break;
            }
            let (mut bytes, ticket) = state.buffer_for(target, size);
            let full = bytes.len() + size;
            while let [slice, rest @ ..] = slices
                && bytes.len() < full
            {
                let end = slice.len().min(skip + full - bytes.len());
                bytes.extend_from_slice(&slice[skip..end]);
                (slices, skip) = if end == slice.len() { (rest, 0) } else { (slices, end) };
            }
            state.unwritten += size;
            accepted += size;
            let ticket = ticket.unwrap_or_else(|| self.queue.ticket());
            self.push(site, state, Operation::Write(target.clone(), bytes), Some(ticket));
        }
        accepted
    }

    /// With `changes`, later work by path waits for the call.
    pub(super) fn call(&self, site: Site, changes: bool, work: Work) {
        let ticket = changes.then(|| self.queue.ticket());
        self.push(site, self.queue.lock(), Operation::Call(work), ticket);
    }

    fn push(
        &self,
        site: Site,
        mut state: MutexGuard<'_, State>,
        operation: Operation,
        ticket: Option<Ticket>,
    ) {
        self.changes.update(|changes| changes + u64::from(ticket.is_some()));
        state.operations.push_back((operation, ticket));
        if !mem::replace(&mut state.has_runner, true) {
            drop(state);
            let runner = Runner(Some(self.queue.clone()));
            self.runner.set(Some(Job::spawn(JobClass::Query, "File", site, || runner.run())));
        }
    }
}

impl Drop for QueueOwner {
    /// A deadline can end a close early, but it need not cost the writes.
    fn drop(&mut self) {
        self.runner.take().into_iter().for_each(Job::detach);
        self.queue.id.inspect(|id| _ = OPEN.with(|open| open.borrow_mut().remove(id)));
    }
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ticket(&self) -> Ticket {
        self.outstanding.ticket(Subject::File(self.id))
    }

    pub(super) fn unwritten(&self) -> usize {
        self.lock().unwritten
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.lock().has_runner
    }

    /// Does `write` with each write's file and bytes, and `call` with each call.
    fn work_through(
        &self,
        write: impl Fn(&fs::File, &[u8]) -> io::Result<()>,
        call: impl Fn(Work),
    ) {
        loop {
            let mut state = self.lock();
            let Some((operation, _ticket)) = state.operations.pop_front() else {
                (state.has_runner, state.spare) = (false, Vec::new());
                return state.operations.shrink_to(4);
            };
            let is_first = state.can_merge.is_none();
            drop(state);
            match operation {
                Operation::Call(operation) => call(operation),
                Operation::Write(target, mut bytes) => {
                    if is_first {
                        let can_merge = self.id.is_some() && is_on_a_disk(&target.file);
                        self.lock().can_merge = Some(can_merge);
                    }
                    // The failure is kept, for every later flush and close to give.
                    drop(target.failure.attempt(|| write(&target.file, &bytes)));
                    // First, so that a file with nothing unwritten is idle.
                    drop(target);
                    let mut state = self.lock();
                    state.unwritten -= bytes.len();
                    bytes.clear();
                    state.spare.push(bytes);
                }
            }
        }
    }
}

impl State {
    /// The last write's buffer and ticket, if `size` more bytes can join it, or else an empty buffer.
    fn buffer_for(&mut self, target: &Target, size: usize) -> (Vec<u8>, Option<Ticket>) {
        match self.operations.pop_back() {
            Some((Operation::Write(last, bytes), ticket))
                if self.can_merge == Some(true)
                    && Arc::ptr_eq(&last.file, &target.file)
                    && bytes.len() + size <= PIECE =>
            {
                (bytes, ticket)
            }
            other => {
                self.operations.extend(other);
                (self.spare.pop().unwrap_or_default(), None)
            }
        }
    }
}

/// Under `/proc` and `/sys`, each write is a command of its own. Those have no blocks.
fn is_on_a_disk(file: &fs::File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|system| system.f_blocks > 0)
}

/// The duty to work through the queue.
struct Runner(Option<Arc<Queue>>);

impl Runner {
    fn run(mut self) {
        let queue = self.0.take().expect("a runner runs once");
        queue.work_through(|mut file, bytes| file.write_all(bytes), Work::run);
    }
}

impl Drop for Runner {
    /// It never ran, so everything that was counting on it fails.
    fn drop(&mut self) {
        let no_thread = || io::Error::other("the thread pool could not start a thread");
        if let Some(queue) = self.0.take() {
            queue.work_through(|_, _| Err(no_thread()), |work| work.fail(no_thread()));
        }
    }
}
