//! How the pool's threads start and end.

use std::sync::Arc;
use std::{fmt, io};

use crate::sync::thread;

/// Is given the body of a thread, to run once.
pub type AroundThread = Arc<dyn Fn(&mut dyn FnMut()) + Send + Sync>;

/// The settings of the pool's threads.
#[derive(Clone, Default)]
pub struct Threads {
    /// Names each, in place of the name of its lane.
    pub name: Option<Arc<dyn Fn() -> String + Send + Sync>>,
    /// The size of each one's stack.
    pub stack_size: Option<usize>,
    /// What runs around each one's work.
    pub around: Option<AroundThread>,
}

impl Threads {
    pub(super) fn start(&self, lane: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let name = self.name.as_ref().map_or_else(|| lane.to_owned(), |name| name());
        let thread =
            self.stack_size.into_iter().fold(thread::Builder::new(), thread::Builder::stack_size);
        let (around, mut work) = (self.around.clone(), Some(work));
        let mut work = move || work.take().into_iter().for_each(|work| work());
        let body = move || match around {
            Some(around) => around(&mut work),
            None => work(),
        };
        thread.name(name).spawn(body).map(drop)
    }
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads").field("stack_size", &self.stack_size).finish_non_exhaustive()
    }
}
