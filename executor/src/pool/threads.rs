//! How the pool's threads start and end.

use std::cell::Cell;
use std::sync::{Arc, mpsc};
use std::{fmt, io};

use crate::sync::thread;

type Hook = Arc<dyn Fn() + Send + Sync>;

/// The settings of the pool's threads.
#[derive(Clone, Default)]
pub struct Threads {
    /// Names each, in place of the name of its lane.
    pub name: Option<Arc<dyn Fn() -> String + Send + Sync>>,
    /// The size of each one's stack.
    pub stack_size: Option<usize>,
    /// What each calls first.
    pub on_start: Option<Hook>,
    /// What each calls last.
    pub on_stop: Option<Hook>,
}

thread_local! {
    /// Being the first there, it is dropped after the jobs' thread-locals.
    static ALIVE: Cell<Option<mpsc::Sender<()>>> = const { Cell::new(None) };
}

impl Threads {
    /// The channel hangs up once these settings, and every thread that they have started, have gone.
    pub(super) fn watched(&self) -> (Self, mpsc::Receiver<()>) {
        let ((alive, ended), hook) = (mpsc::channel(), self.on_start.clone());
        let on_start = move || {
            ALIVE.set(Some(alive.clone()));
            hook.iter().for_each(|hook| hook());
        };
        (Self { on_start: Some(Arc::new(on_start)), ..self.clone() }, ended)
    }

    pub(super) fn start(&self, lane: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
        let name = self.name.as_ref().map_or_else(|| lane.to_owned(), |name| name());
        let thread =
            self.stack_size.into_iter().fold(thread::Builder::new(), thread::Builder::stack_size);
        let (on_start, on_stop) = (self.on_start.clone(), self.on_stop.clone());
        let body = move || {
            on_start.iter().for_each(|hook| hook());
            work();
            on_stop.iter().for_each(|hook| hook());
        };
        thread.name(name).spawn(body).map(drop)
    }
}

impl fmt::Debug for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Threads").field("stack_size", &self.stack_size).finish_non_exhaustive()
    }
}
