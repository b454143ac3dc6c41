//! Terminals.

mod mode;
mod size;

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::ops::Deref;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use phaseloop_executor::raw::{Cause, Drain, Handle, Kind, Waiters, handle_methods};
use rustix::fs::OFlags;
use rustix::process::{Signal, kill_current_process_group};
use tokio::io::ReadBuf;

pub use mode::TtyMode;
pub use size::{Resizes, WindowSize};

use crate::input::{Input, Reader};
use crate::pipe::{Pipe, open_shared};
use crate::reactor::{Loan, impl_as_fd};
use crate::traits::{impl_read, impl_write};
use mode::Claim;

/// A terminal, to read, to write and to set the mode of: `uv_tty_t`. A read that is dropped loses
/// nothing.
///
/// The mode that it found comes back when it is closed or dropped, at `process::exit`, and when the
/// process is ended by an abort, SIGHUP, SIGINT, SIGQUIT or SIGTERM. It is back, too, for as long as
/// SIGTSTP has the process stopped. A process in the background leaves the terminal alone.
pub struct Tty {
    input: Input,
    terminal: TerminalHandle,
}

struct TerminalHandle {
    loan: Loan,
    handle: Handle<Terminal>,
}

struct Terminal {
    pipe: Pipe,
    /// `None` in the normal mode.
    claim: RefCell<Option<Claim>>,
}

impl Tty {
    /// Opens the terminal that `fd` refers to, such as [`std::io::stdin`] or the file `/dev/tty`. `fd`
    /// stays as it is, and in particular blocking. Anything but a terminal is `InvalidInput`.
    ///
    /// # Panics
    ///
    /// If this thread has no loop.
    #[track_caller]
    pub fn new(fd: impl AsFd) -> io::Result<Self> {
        if !Self::is_terminal(&fd) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a terminal"));
        }
        let (own, access) = open_shared(fd.as_fd(), OFlags::RDWR);
        let opened = (Ok(own?), access);
        let terminal = |link| Terminal { pipe: Pipe::new(link, opened, false), claim: None.into() };
        let handle = Handle::open("Tty", Location::caller(), terminal);
        Ok(Self {
            input: Input::default(),
            terminal: TerminalHandle { loan: Loan::default(), handle },
        })
    }

    /// Whether `fd` refers to a terminal.
    pub fn is_terminal(fd: impl AsFd) -> bool {
        fd.as_fd().is_terminal()
    }

    /// Sets the mode. Of several handles on one terminal, the last to leave the normal mode decides.
    pub fn set_mode(&self, mode: TtyMode) -> io::Result<()> {
        let terminal = self.terminal.handle.get()?;
        let claim = |fd: BorrowedFd<'_>| {
            (mode != TtyMode::Normal).then(|| Claim::new(fd, mode)).transpose()
        };
        terminal.claim.replace(terminal.source.with_fd(claim)?).map_or(Ok(()), Claim::release)
    }

    /// The mode that this handle has set.
    #[track_caller]
    pub fn mode(&self) -> TtyMode {
        self.terminal.handle.local().mode()
    }

    /// The size of the window.
    pub fn size(&self) -> io::Result<WindowSize> {
        self.terminal.handle.get()?.source.with_fd(WindowSize::of)
    }

    /// Starts listening for changes of [`size`](Self::size). The kernel tells of them only if this is
    /// the process's own terminal, and it is in the foreground.
    #[track_caller]
    pub fn resizes(&self) -> io::Result<Resizes> {
        Resizes::start(self.terminal.handle.get()?.source.with_fd(|fd| fd.try_clone_to_owned())?)
    }

    /// Does what Ctrl-Z does in the normal mode: sends SIGTSTP to this process's group.
    pub fn suspend(&self) -> io::Result<()> {
        Ok(kill_current_process_group(Signal::TSTP)?)
    }
}

handle_methods! {
    /// Restores the terminal's mode at once, and closes this handle's own descriptor.
    impl Tty => terminal.handle, close: |mut this| {
        this.terminal.loan.end();
        this.terminal.handle.close()
    }
}

impl_as_fd!([] Tty => terminal);
impl_read!([] Tty => terminal);
impl_write!([] Tty => terminal);

impl TerminalHandle {
    #[track_caller]
    fn lend(&self) -> BorrowedFd<'_> {
        self.loan.get(|| self.handle.local().source.clone())
    }
}

impl Terminal {
    fn mode(&self) -> TtyMode {
        self.claim.borrow().as_ref().map_or(TtyMode::Normal, |claim| claim.mode)
    }
}

impl Deref for Terminal {
    type Target = Pipe;

    fn deref(&self) -> &Pipe {
        &self.pipe
    }
}

impl Reader for Terminal {
    fn poll_read(&self, cx: &Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.pipe.poll_read(cx, buf)
    }

    fn try_read(&self, buf: &mut ReadBuf<'_>) -> io::Result<()> {
        self.pipe.try_read(buf)
    }
}

impl Kind for Terminal {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        let restored = self.claim.take().map_or(Ok(()), Claim::release);
        Drain::Now(self.pipe.close_now().and(restored))
    }

    fn waiters(&self, each: &mut dyn FnMut(&str, &Waiters)) {
        self.source.waiters(each);
    }

    fn details(&self) -> String {
        format!("{}, {:?} mode", self.pipe.details(), self.mode())
    }
}
