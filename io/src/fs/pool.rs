//! Running work by path on the thread pool.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use phaseloop_executor::LoopErrorKind;
use phaseloop_executor::raw::{Job, JobClass, Reporter, Site};

use super::outstanding::{Barrier, Outstanding, Subject, Ticket};
use crate::eviction::made_room_after;

/// Runs `work` on `paths`, after the changes that were left to finish before it, and again if it
/// lacked a descriptor that could be freed. A change is to the last of the paths.
pub(super) async fn on_pool<T: Send + 'static, const N: usize>(
    class: JobClass,
    kind: &'static str,
    site: Site,
    mut paths: [PathBuf; N],
    mut work: impl Fn(&[PathBuf; N]) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    loop {
        let (barrier, is_change) = (Barrier::now(), class == JobClass::Change);
        let reporter = is_change.then(|| Reporter::new(LoopErrorKind::Request, kind, site));
        let if_dropped = paths.last().filter(|_| is_change).map(|path| TicketIfDropped {
            outstanding: Outstanding::of_this_loop(),
            path: path.clone(),
            ticket: Arc::default(),
        });
        let ticket = if_dropped.as_ref().map(|it| it.ticket.clone());
        let job = Job::spawn(class, kind, site, move || {
            barrier.inspect(|barrier| barrier.wait_to_use(&paths));
            let outcome = Outcome::new(work(&paths), reporter);
            drop(ticket);
            (outcome, paths, work)
        });
        let outcome;
        (outcome, paths, work) = job.await?;
        match outcome.take() {
            Err(error) if made_room_after(&error) => {}
            result => return result,
        }
    }
}

/// Once nobody waits for a change, later work must.
struct TicketIfDropped {
    outstanding: Arc<Outstanding>,
    path: PathBuf,
    /// Shared with the job until that has run.
    ticket: Arc<OnceLock<Ticket>>,
}

impl Drop for TicketIfDropped {
    fn drop(&mut self) {
        if Arc::strong_count(&self.ticket) > 1 {
            let subject = Subject::Path(std::mem::take(&mut self.path));
            self.ticket.get_or_init(|| self.outstanding.ticket(subject));
        }
    }
}

/// A result whose error goes to the error hook unless it is taken.
pub(super) struct Outcome<T> {
    result: Option<io::Result<T>>,
    reporter: Option<Reporter>,
}

impl<T> Outcome<T> {
    pub(super) fn new(result: io::Result<T>, reporter: Option<Reporter>) -> Self {
        Self { result: Some(result), reporter }
    }

    pub(super) fn take(mut self) -> io::Result<T> {
        self.result.take().expect("taken only here")
    }
}

impl<T> Drop for Outcome<T> {
    fn drop(&mut self) {
        if let (Some(Err(error)), Some(reporter)) = (self.result.take(), self.reporter) {
            reporter.report(error);
        }
    }
}
