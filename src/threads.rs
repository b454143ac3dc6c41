//! The settings of the threads that work for a loop: its pool's, and those of a hosted tokio.

use std::sync::{Arc, OnceLock};

use phaseloop_executor::Remote;
use phaseloop_executor::Threads;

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

    pub(crate) fn thread_will_stop(&self) {
        self.on_stop.as_ref().inspect(|hook| hook());
    }

    /// `token` is dropped once the pool and all of its threads have gone.
    pub(crate) fn for_the_pool(&self, token: impl Send + Sync + 'static) -> Threads {
        let settings = self.clone();
        let with_hooks = move |work: &mut dyn FnMut()| {
            let _held = &token;
            settings.thread_has_started();
            work();
            settings.thread_will_stop();
        };
        let (name, stack_size) = (self.name.clone(), self.stack_size);
        Threads { name, stack_size, around: Some(Arc::new(with_hooks)) }
    }
}
