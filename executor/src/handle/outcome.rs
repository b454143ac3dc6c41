//! The result of a close, which outlives the handle for as long as a future wants it.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Life, Link};
use crate::key::Key;
use crate::raw::Site;
use crate::report::{LoopError, LoopErrorKind, copy_error};
use crate::state::state;
use crate::sync::unpoisoned;

#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) key: Key,
    serial: u64,
    name: &'static str,
    site: Site,
    finished: AtomicBool,
    seen: AtomicBool,
    error: Mutex<Option<io::Error>>,
}

impl Outcome {
    pub(super) fn new(link: &Link) -> Self {
        Self {
            key: link.key(),
            serial: link.serial(),
            name: link.name(),
            site: link.site(),
            finished: AtomicBool::new(link.life() == Life::Closed),
            seen: AtomicBool::new(false),
            error: Mutex::new(None),
        }
    }

    /// The handle, if it is still in this thread's loop.
    pub(super) fn link(&self) -> Option<Link> {
        let slot = self.key.loop_id().is_current().then(|| self.key.slot_anywhere())?;
        state().handles.find(slot, self.serial)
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
            let (kind, subject, site) = (LoopErrorKind::Close, self.name, self.site);
            let unseen = ReportOnDrop(Some(LoopError { kind, subject, site, error }));
            self.key.on_loop(move |_| drop(unseen));
        }
    }
}

/// Is reported on the loop's thread if it gets there, and otherwise wherever it is dropped.
struct ReportOnDrop(Option<LoopError>);

impl Drop for ReportOnDrop {
    fn drop(&mut self) {
        if let Some(error) = self.0.take() {
            error.report();
        }
    }
}
