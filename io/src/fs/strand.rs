//! One file's operations, run on the pool strictly in the order in which they were asked for.
//!
//! The loop adds to a queue, and at most one job at a time works through it. So a write needs no
//! answer before the next is accepted, writes that wait together become one, and an operation whose
//! future was dropped can never be overtaken.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fs, mem};

use phaseloop_executor::driver::{Work, copy_error};

/// With this much waiting to be written, writes wait.
const HIGH_WATER: usize = 2 << 20;
/// Writes are merged, and split, into pieces of this size. One can be written while the next is
/// being filled, and each is still in the cache when it is used again.
const PIECE: usize = 256 << 10;

pub(super) struct Strand(Mutex<State>);

struct State {
    file: Option<Arc<fs::File>>,
    queue: VecDeque<Operation>,
    has_runner: bool,
    /// Accepted and not yet written.
    unwritten: usize,
    /// The first write that failed. No later one is tried.
    failure: Option<io::Error>,
    spare: Vec<Vec<u8>>,
}

enum Operation {
    Write(Vec<u8>),
    Call(Work),
}

/// The duty to work through the queue, which whoever gets it must give to the pool.
#[must_use]
pub(super) struct Runner(Option<Arc<Strand>>);

impl Strand {
    pub(super) fn new(file: Arc<fs::File>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(State {
            file: Some(file),
            queue: VecDeque::new(),
            has_runner: false,
            unwritten: 0,
            failure: None,
            spare: Vec::new(),
        })))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Accepts as much of one piece as there is room for, which may be nothing.
    pub(super) fn write(
        self: &Arc<Self>,
        slices: &[IoSlice<'_>],
    ) -> io::Result<(usize, Option<Runner>)> {
        let mut state = self.lock();
        state.result()?;
        if state.unwritten >= HIGH_WATER {
            return Ok((0, None));
        }
        let mut bytes = match state.queue.pop_back() {
            Some(Operation::Write(bytes)) if bytes.len() < PIECE => bytes,
            other => {
                state.queue.extend(other);
                state.spare.pop().unwrap_or_default()
            }
        };
        let before = bytes.len();
        let full = PIECE.min(before + HIGH_WATER - state.unwritten);
        for slice in slices {
            bytes.extend_from_slice(&slice[..slice.len().min(full - bytes.len())]);
        }
        let accepted = bytes.len() - before;
        state.unwritten += accepted;
        Ok((accepted, self.push(state, Operation::Write(bytes))))
    }

    pub(super) fn call(self: &Arc<Self>, work: Work) -> Option<Runner> {
        self.push(self.lock(), Operation::Call(work))
    }

    fn push(
        self: &Arc<Self>,
        mut state: MutexGuard<'_, State>,
        operation: Operation,
    ) -> Option<Runner> {
        state.queue.push_back(operation);
        (!mem::replace(&mut state.has_runner, true)).then(|| Runner(Some(self.clone())))
    }

    pub(super) fn file(&self) -> io::Result<Arc<fs::File>> {
        self.lock().file.clone().ok_or_else(|| io::Error::other("the file has been closed"))
    }

    pub(super) fn take_file(&self) -> Option<Arc<fs::File>> {
        self.lock().file.take()
    }

    pub(super) fn unwritten(&self) -> usize {
        self.lock().unwritten
    }

    pub(super) fn has_runner(&self) -> bool {
        self.lock().has_runner
    }

    pub(super) fn result(&self) -> io::Result<()> {
        self.lock().result()
    }

    /// Does a write, unless an earlier one has failed, and remembers if this one does.
    pub(super) fn try_write<T>(
        &self,
        write: impl FnOnce(&fs::File) -> io::Result<T>,
    ) -> io::Result<T> {
        self.result()?;
        write(&*self.file()?).inspect_err(|error| self.lock().failure = Some(copy_error(error)))
    }

    fn next(&self) -> Option<Operation> {
        let mut state = self.lock();
        let next = state.queue.pop_front();
        state.has_runner = next.is_some();
        next
    }
}

impl State {
    fn result(&self) -> io::Result<()> {
        self.failure.as_ref().map(copy_error).map_or(Ok(()), Err)
    }
}

impl Runner {
    pub(super) fn run(mut self) {
        let Some(strand) = self.0.take() else { return };
        while let Some(operation) = strand.next() {
            match operation {
                Operation::Call(work) => work.run(),
                Operation::Write(mut bytes) => {
                    // The failure is kept, for every later flush and close to give.
                    drop(strand.try_write(|mut file| file.write_all(&bytes)));
                    let mut state = strand.lock();
                    state.unwritten -= bytes.len();
                    bytes.clear();
                    state.spare.push(bytes);
                }
            }
        }
    }
}

impl Drop for Runner {
    /// It never ran, so everything that was counting on it fails.
    fn drop(&mut self) {
        let Some(strand) = self.0.take() else { return };
        let no_thread = io::Error::other("the thread pool could not start a thread");
        while let Some(operation) = strand.next() {
            match operation {
                Operation::Call(work) => work.fail(&no_thread),
                Operation::Write(bytes) => {
                    let mut state = strand.lock();
                    state.unwritten -= bytes.len();
                    state.failure.get_or_insert_with(|| copy_error(&no_thread));
                }
            }
        }
    }
}
