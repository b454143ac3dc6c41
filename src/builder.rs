//! A loop's settings.

use std::panic;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fmt, io};

use phaseloop_executor::{Config, Executor, LoopError, Remote};
use phaseloop_io::{Backend, IoDriver, StreamLimits};
use phaseloop_timers::TimerDriver;

use crate::Loop;
#[cfg(feature = "tokio")]
use crate::guest::{self, Tokio};
use crate::threads::ThreadSettings;

/// Runs `future` on a new loop, then tears the loop down, so that nothing accepted is lost.
///
/// # Panics
///
/// If `future` does, once teardown has finished. Also if this thread has a loop already, or the
/// process has no descriptors left for one.
#[track_caller]
pub fn block_on<F: Future>(future: F) -> F::Output {
    Loop::builder().block_on(Box::pin(future))
}

impl Loop {
    /// A loop with the default settings. This fails if the thread has one already.
    pub fn new() -> io::Result<Self> {
        Self::builder().build()
    }

    /// The settings for a loop.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

/// The settings for a [`Loop`], from [`Loop::builder`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    backend: Option<Backend>,
    error_hook: Rc<dyn Fn(&LoopError)>,
    limits: StreamLimits,
    pub(crate) cleanup_limit: Duration,
    threads: ThreadSettings,
    busy_poll: Duration,
    #[cfg(feature = "tokio")]
    hosts_tokio: bool,
    local_flavor: bool,
    name: Option<String>,
    park_hooks: [Option<Rc<dyn Fn()>>; 2],
    start_paused: bool,
    #[cfg(feature = "sim")]
    pub(crate) seed: Option<u64>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            backend: None,
            error_hook: Rc::new(LoopError::print),
            limits: StreamLimits::DEFAULT,
            cleanup_limit: Duration::from_secs(10),
            threads: ThreadSettings::default(),
            busy_poll: Duration::ZERO,
            #[cfg(feature = "tokio")]
            hosts_tokio: true,
            local_flavor: false,
            name: None,
            park_hooks: [None, None],
            start_paused: false,
            #[cfg(feature = "sim")]
            seed: None,
        }
    }
}

impl Builder {
    /// Takes the errors that nobody has seen or awaits, such as that of a dropped file's last write
    /// or the panic of a detached task. The default is [`LoopError::print`].
    pub fn on_error(mut self, hook: impl Fn(&LoopError) + 'static) -> Self {
        self.error_hook = Rc::new(hook);
        self
    }

    /// How long a socket's close goes without progress before it gives up. The default is 60 s.
    pub fn stall_limit(mut self, limit: Duration) -> Self {
        self.limits.stall = limit;
        self
    }

    /// How long a closing socket's discarded input must pause before it counts as over. The default
    /// is 2 s.
    pub fn linger_quiet(mut self, pause: Duration) -> Self {
        self.limits.linger_quiet = pause;
        self
    }

    /// How long a closing socket discards input that never pauses. The default is 30 s.
    pub fn linger_limit(mut self, limit: Duration) -> Self {
        self.limits.linger_total = limit;
        self
    }

    /// How long teardown lets an `on_close` body run, or waits for a child or a raw handle to
    /// close. The default is 10 s.
    pub fn cleanup_limit(mut self, limit: Duration) -> Self {
        self.cleanup_limit = limit;
        self
    }

    /// The most threads that `spawn_blocking` uses. The default is 512.
    pub fn blocking_threads(mut self, limit: usize) -> Self {
        self.threads.blocking = limit;
        self
    }

    /// The most threads that file work uses. The default is 64.
    pub fn file_threads(mut self, limit: usize) -> Self {
        self.threads.files = limit;
        self
    }

    /// The most threads that name lookups use. The default is 16.
    pub fn lookup_threads(mut self, limit: usize) -> Self {
        self.threads.lookups = limit;
        self
    }

    /// Names the threads of the pool, and the blocking threads of a hosted tokio.
    pub fn thread_name(self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.thread_name_fn(move || name.clone())
    }

    /// [`thread_name`](Self::thread_name), with a name for each.
    pub fn thread_name_fn(mut self, name: impl Fn() -> String + Send + Sync + 'static) -> Self {
        self.threads.name = Some(Arc::new(name));
        self
    }

    /// The size of those threads' stacks. The default is std's.
    pub fn thread_stack_size(mut self, bytes: usize) -> Self {
        self.threads.stack_size = Some(bytes);
        self
    }

    /// Calls `hook` on each of those threads, before its first job.
    pub fn on_thread_start(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.threads.on_start = Some(Arc::new(hook));
        self
    }

    /// Calls `hook` on each of those threads as it ends. Teardown gives the hooks a second to finish.
    pub fn on_thread_stop(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.threads.on_stop = Some(Arc::new(hook));
        self
    }

    /// Calls `hook` whenever the loop has run out of work and is about to wait. If the hook gives it
    /// some, it does not.
    pub fn on_thread_park(mut self, hook: impl Fn() + 'static) -> Self {
        self.park_hooks[0] = Some(Rc::new(hook));
        self
    }

    /// Calls `hook` when that wait is over.
    pub fn on_thread_unpark(mut self, hook: impl Fn() + 'static) -> Self {
        self.park_hooks[1] = Some(Rc::new(hook));
        self
    }

    /// Has the loop look for events for this long before it sleeps. That takes the kernel's wake-up out
    /// of a round trip, and takes a whole core while events come at least this often. It is off by
    /// default.
    pub fn busy_poll(mut self, limit: Duration) -> Self {
        self.busy_poll = limit;
        self
    }

    /// Whether the loop hosts a tokio runtime. By default it does, unless it is made inside one.
    #[cfg(feature = "tokio")]
    pub fn host_tokio(mut self, host: bool) -> Self {
        self.hosts_tokio = host;
        self
    }

    /// Makes a hosted tokio a `LocalRuntime`, in which tokio's `spawn_local` needs no `LocalSet`. The
    /// attributes' `flavor = "local"` calls this.
    pub fn local_flavor(mut self, on: bool) -> Self {
        self.local_flavor = on;
        self
    }

    /// Names a hosted tokio, whose `Handle::name` gives this. The attributes' `name` calls it.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Which of the kernel's facilities to use. The default is what the environment variable
    /// `PHASELOOP_BACKEND` says (`auto` or `portable`), or else [`Backend::Auto`].
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// Whether the clock starts [paused](crate::time::pause). A hosted tokio's does too.
    pub fn start_paused(mut self, paused: bool) -> Self {
        self.start_paused = paused;
        self
    }

    /// Gives this thread a loop. This fails if it has one already, or a limit on threads is 0.
    pub fn build(self) -> io::Result<Loop> {
        Executor::check_thread_is_free()?;
        let threads = ThreadSettings { home: Arc::default(), ..self.threads };
        if [threads.blocking, threads.files, threads.lookups].contains(&0) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "a limit on threads must be at least 1",
            ));
        }
        let io = IoDriver::install(
            self.backend.map_or_else(backend_from_environment, Ok)?,
            self.limits,
        )?;
        let timers = TimerDriver::install();
        let start_paused = self.start_paused;
        #[cfg(feature = "sim")]
        let start_paused = start_paused || self.seed.is_some();
        #[cfg(feature = "tokio")]
        let guest = {
            let (threads, name, is_local) = (threads.clone(), self.name, self.local_flavor);
            let settings = guest::Settings { threads, name, is_local };
            if self.hosts_tokio { Tokio::host(&io, settings, start_paused)? } else { None }
        };
        let executor = Executor::new(Config {
            timers: timers.timers(),
            io: io.io(),
            notifier: io.waker(),
            error_hook: self.error_hook,
            cleanup_limit: self.cleanup_limit,
            blocking_threads: threads.blocking,
            file_threads: threads.files,
            lookup_threads: threads.lookups,
            threads: threads.for_the_pool(),
            busy_poll: self.busy_poll,
            park_hooks: self.park_hooks,
            #[cfg(feature = "tokio")]
            guest: guest.map(|guest| guest as _),
            #[cfg(not(feature = "tokio"))]
            guest: None,
        })?;
        threads.home.get_or_init(Remote::current);
        #[cfg(feature = "sim")]
        self.seed.into_iter().for_each(phaseloop_io::sim::start);
        if start_paused && !phaseloop_timers::is_paused() {
            phaseloop_timers::pause();
        }
        Ok(Loop::assemble(executor, timers, io))
    }

    /// [`block_on`](crate::block_on), with these settings.
    #[track_caller]
    pub fn block_on<F: Future>(self, future: F) -> F::Output {
        let event_loop = match self.build() {
            Ok(event_loop) => event_loop,
            Err(error) => panic!("cannot start a phaseloop loop: {error}"),
        };
        // Teardown runs destructors and `on_close` bodies, which must not find the thread unwinding.
        let output = event_loop.try_block_on(Box::pin(future));
        drop(event_loop);
        output.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }
}

fn backend_from_environment() -> io::Result<Backend> {
    let name = env::var_os("PHASELOOP_BACKEND").unwrap_or_default();
    match name.to_str() {
        Some("" | "auto") => Ok(Backend::Auto),
        Some("portable") => Ok(Backend::Portable),
        _ => {
            let message = format!("PHASELOOP_BACKEND is {name:?}: expected auto or portable");
            Err(io::Error::new(io::ErrorKind::InvalidInput, message))
        }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.name)
            .field("backend", &self.backend)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
