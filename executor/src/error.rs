//! Errors that have nobody to be returned to.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::{fmt, io};

use crate::id::{Key, Site, has_loop};
pub(crate) use crate::sync::contain;

pub(crate) type ErrorHook = Rc<dyn Fn(&LoopError)>;
pub(crate) type Panic = Box<dyn Any + Send>;

loop_local! {
    static HOOK: RefCell<Option<ErrorHook>> = RefCell::new(None);
}

pub(crate) fn set_hook(hook: Option<ErrorHook>) {
    drop(HOOK.replace(hook));
}

/// What a [`LoopError`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoopErrorKind {
    /// A task panicked, and nobody joined it.
    Panic,
    /// A close failed, and nobody looked at the result.
    Close,
    /// A server could not accept a connection, or one of its handlers returned an error.
    Handler,
    /// A change to a file failed after its future had been dropped.
    Request,
    /// The program of a simulated host returned an error.
    Host,
    /// Teardown is taking long. The text lists what it is waiting for.
    SlowTeardown,
}

/// An error that nobody has seen or awaits, as the loop's error hook gets it.
#[derive(Debug)]
pub struct LoopError {
    kind: LoopErrorKind,
    subject: &'static str,
    site: Site,
    error: io::Error,
}

impl LoopError {
    /// What it is about.
    pub fn kind(&self) -> LoopErrorKind {
        self.kind
    }

    /// Where the task or the handle was created.
    pub fn site(&self) -> Site {
        self.site
    }

    /// The error itself. For a panic, this holds its message.
    pub fn error(&self) -> &io::Error {
        &self.error
    }

    /// Whether it only says that the other end of a connection left.
    pub fn is_peer_departure(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        match self.error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset => true,
            UnexpectedEof => matches!(self.kind, LoopErrorKind::Handler | LoopErrorKind::Host),
            _ => false,
        }
    }

    /// The default hook: prints the error to stderr, unless it only says that a peer left.
    pub fn print(&self) {
        if !self.is_peer_departure() {
            eprintln!("phaseloop: {self}");
        }
    }
}

impl fmt::Display for LoopError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, site, error, .. } = self;
        match self.kind {
            LoopErrorKind::Panic => write!(f, "the {subject} spawned at {site} {error}"),
            LoopErrorKind::Close => {
                write!(f, "closing the {subject} created at {site} failed: {error}")
            }
            LoopErrorKind::Handler => {
                write!(f, "a connection of the {subject} started at {site} failed: {error}")
            }
            LoopErrorKind::Request | LoopErrorKind::Host => {
                write!(f, "the {subject} started at {site} failed: {error}")
            }
            LoopErrorKind::SlowTeardown => write!(f, "{subject} is still waiting for:\n{error}"),
        }
    }
}

impl std::error::Error for LoopError {}

/// A way to the error hook of the loop that it was made on, from any thread.
#[derive(Clone, Copy, Debug)]
pub struct Reporter {
    home: Key,
    kind: LoopErrorKind,
    subject: &'static str,
    site: Site,
}

impl Reporter {
    /// For errors of this `kind`, about the `subject` that was created at `site`.
    pub fn new(kind: LoopErrorKind, subject: &'static str, site: Site) -> Self {
        // With no loop, any key leads nowhere, and the error is printed.
        Self::to(if has_loop() { Key::of_this_loop() } else { Key(0) }, kind, subject, site)
    }

    pub(crate) fn to(home: Key, kind: LoopErrorKind, subject: &'static str, site: Site) -> Self {
        Self { home, kind, subject, site }
    }

    /// Hands `error` to the hook. If the loop has gone, it goes to the default one.
    pub fn report(&self, error: io::Error) {
        let Self { home, kind, subject, site } = *self;
        let report = Report(LoopError { kind, subject, site, error });
        home.on_loop(move |_| drop(report));
    }
}

/// Is made on the loop's thread if it gets there, and otherwise wherever it is dropped.
struct Report(LoopError);

impl Drop for Report {
    fn drop(&mut self) {
        let hook = HOOK.with_borrow(|hook| hook.clone());
        contain(|| hook.map_or_else(|| self.0.print(), |hook| hook(&self.0)));
    }
}

/// An error with the same code, or else with the same kind and text.
pub fn copy_error(error: &io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::new(error.kind(), error.to_string()),
    }
}

pub(crate) fn panic_message(payload: &Panic) -> Option<&str> {
    let literal = payload.downcast_ref::<&str>().copied();
    let formatted = || payload.downcast_ref::<String>().map(String::as_str);
    literal.or_else(formatted)
}

pub(crate) fn panic_to_error(payload: Panic) -> io::Error {
    let error = io::Error::other(format!(
        "panicked: {}",
        panic_message(&payload).unwrap_or("(not a string)")
    ));
    contain(|| drop(payload));
    error
}
