//! The settings of the threads that work for a loop: its pool's, and those of a hosted tokio.

use std::sync::{Arc, OnceLock};

use phaseloop_executor::{Remote, Threads};

type Hook = Arc<dyn Fn() + Send + Sync>;

#[derive(Clone)]
pub(crate) struct ThreadSettings {
    /// The most threads for each kind of work.
    pub(crate) blocking: usize,
    pub(crate) files: usize,
    pub(crate) lookups: usize,
    pub(crate) name: Option<Arc<dyn Fn() -> String + Send + Sync>>,
    pub(crate) stack_size: Option<usize>,
    pub(crate) on_start: Option<Hook>,
    pub(crate) on_stop: Option<Hook>,
    /// Set once the loop exists, which is before any of its threads does.
    pub(crate) home: Arc<OnceLock<Remote>>,
}

impl Default for ThreadSettings {
    fn default() -> Self {
        let (name, stack_size, on_start, on_stop, home) = Default::default();
        Self { blocking: 512, files: 64, lookups: 16, name, stack_size, on_start, on_stop, home }
    }
}

impl ThreadSettings {
    pub(crate) fn thread_has_started(&self) {
        self.home.get().inspect(|home| home.make_current());
        self.on_start.as_ref().inspect(|hook| hook());
    }

    pub(crate) fn for_the_pool(&self) -> Threads {
        let Self { name, stack_size, on_stop, .. } = self.clone();
        let settings = self.clone();
        let on_start: Hook = Arc::new(move || settings.thread_has_started());
        Threads { name, stack_size, on_start: Some(on_start), on_stop }
    }
}
