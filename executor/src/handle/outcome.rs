//! The result of a close, which outlives the handle for as long as a future wants it.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Life, Link};
use crate::error::{LoopErrorKind, Reporter, copy_error};
use crate::id::HandleId;
use crate::sync::unpoisoned;

#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) id: HandleId,
    reporter: Reporter,
    finished: AtomicBool,
    seen: AtomicBool,
    error: Mutex<Option<io::Error>>,
}

impl Outcome {
    pub(super) fn new(link: &Link) -> Self {
        Self {
            id: link.id(),
            reporter: Reporter::to(link.id().key, LoopErrorKind::Close, link.name(), link.site()),
            finished: AtomicBool::new(link.life() == Life::Closed),
            seen: AtomicBool::new(false),
            error: Mutex::new(None),
        }
    }

    /// True if this is the first error, and so the result.
    pub(super) fn fail(&self, error: io::Error) -> bool {
        let mut first = unpoisoned(self.error.lock());
        let is_first = first.is_none();
        if is_first {
            *first = Some(error);
        }
        is_first
    }

    pub(super) fn overrule(&self, error: io::Error) {
        let overruled = unpoisoned(self.error.lock()).replace(error);
        self.seen.store(false, Ordering::Relaxed);
        drop(overruled);
    }

    pub(super) fn mark_seen(&self) {
        self.seen.store(true, Ordering::Relaxed);
    }

    pub(super) fn finish(&self) {
        self.finished.store(true, Ordering::Release);
    }

    pub(super) fn is_finished(&self) -> bool {
        self.finished.load(Ordering::Acquire)
    }

    /// A copy of the result.
    pub(super) fn copy(&self) -> io::Result<()> {
        self.mark_seen();
        unpoisoned(self.error.lock()).as_ref().map(copy_error).map_or(Ok(()), Err)
    }

    /// The result itself, whose inner error can be downcast. A copy stays behind.
    pub(super) fn take(&self) -> io::Result<()> {
        self.copy()
            .map_err(|copy| unpoisoned(self.error.lock()).replace(copy).expect("just copied"))
    }
}

impl Drop for Outcome {
    fn drop(&mut self) {
        if let Some(error) = unpoisoned(self.error.get_mut()).take()
            && !*self.seen.get_mut()
        {
            self.reporter.report(error);
        }
    }
}
