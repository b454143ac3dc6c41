//! The modes that this process has put terminals in, kept where an exit and a signal can undo them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex, Once, PoisonError};

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, getpgrp, getpid, getsid};
use rustix::termios::{self, OptionalActions, Termios};

use crate::signal::{DefaultActionGuard, Hooks, with_signals_blocked};
use crate::sys;

/// How a terminal treats what is typed and what is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TtyMode {
    /// As it was found: usually a line at a time, with echo, and with Ctrl-C as a signal.
    Normal,
    /// Each key as it is pressed, with no echo. Ctrl-C and Ctrl-Z are the bytes 3 and 26, and not
    /// signals. Output is unchanged, so `println!` still works.
    Raw,
    /// [`Raw`](Self::Raw), and output goes out untouched too: `UV_TTY_MODE_IO`.
    Binary,
}

/// Oldest first. Signal handlers read it, so it is locked only with signals blocked, and nothing is
/// allocated or freed meanwhile.
static SETTINGS: Mutex<Vec<Arc<Setting>>> = Mutex::new(Vec::new());
/// The same list, in which a change is made ready.
static DRAFT: Mutex<Vec<Arc<Setting>>> = Mutex::new(Vec::new());

struct Setting {
    terminal: OwnedFd,
    device: Device,
    /// A forked child has a copy of this, which is not its to undo.
    owner: Pid,
    normal: Termios,
    wanted: Termios,
}

/// Tells terminals apart, by whichever name they were opened.
#[derive(PartialEq, Eq)]
enum Device {
    Controlling,
    Other(rustix::fs::Dev),
}

/// Keeps a terminal in a mode until it is released.
pub(super) struct Claim {
    pub(super) mode: TtyMode,
    setting: Arc<Setting>,
    _guard: DefaultActionGuard,
}

impl Claim {
    pub(super) fn new(terminal: BorrowedFd<'_>, mode: TtyMode) -> io::Result<Self> {
        static AT_EXIT: Once = Once::new();
        AT_EXIT.call_once(|| sys::at_exit(restore_all));
        let _guard = DefaultActionGuard::new(Hooks { before: restore_all, continued: apply_all })?;
        if is_in_background(terminal) {
            // The mode there now is the shell's. This stops us until it is ours, as setting it would.
            retry_on_intr(|| termios::tcdrain(terminal))?;
        }
        let (device, terminal) = (Device::of(terminal)?, terminal.try_clone_to_owned()?);
        let setting = change(|settings| {
            let earlier = settings.iter().find(|it| it.device == device);
            let normal = earlier
                .map_or_else(|| termios::tcgetattr(&terminal), |it| Ok(it.normal.clone()))?;
            let mut wanted = normal.clone();
            wanted.make_raw();
            if mode == TtyMode::Raw {
                wanted.output_modes = normal.output_modes;
            }
            let setting = Arc::new(Setting { terminal, device, owner: getpid(), normal, wanted });
            settings.push(setting.clone());
            Ok::<_, Errno>(setting)
        })?;
        let claim = Self { mode, setting, _guard };
        match with_settings(|_| claim.setting.apply()) {
            Ok(()) => Ok(claim),
            Err(error) => claim.release().and(Err(error)),
        }
    }

    /// The setting is listed until it has been undone, so that no signal falls in between.
    pub(super) fn release(self) -> io::Result<()> {
        let ours = &self.setting;
        change(|settings| {
            settings.retain(|it| !Arc::ptr_eq(it, ours));
            let other = settings.iter().rfind(|it| it.device == ours.device);
            with_settings(|_| other.map_or_else(|| ours.set(&ours.normal), |it| it.apply()))
        })
        // One that has hung up has no mode to restore.
        .or_else(|error| if error.raw_os_error() == Some(libc::EIO) { Ok(()) } else { Err(error) })
    }
}

impl Setting {
    /// Call it with [`SETTINGS`] locked. During a stop it is left to the thread that is stopping.
    fn apply(&self) -> io::Result<()> {
        if DefaultActionGuard::is_action_under_way() { Ok(()) } else { self.set(&self.wanted) }
    }

    fn set(&self, to: &Termios) -> io::Result<()> {
        if self.owner == getpid() && !is_in_background(self.terminal.as_fd()) {
            retry_on_intr(|| termios::tcsetattr(&self.terminal, OptionalActions::Now, to))?;
        }
        Ok(())
    }
}

impl Device {
    fn of(terminal: BorrowedFd<'_>) -> io::Result<Self> {
        if is_controlling(terminal) {
            return Ok(Self::Controlling);
        }
        // Every pseudo-terminal's master side is the same device, so its other side stands for it.
        let name = rustix::pty::ptsname(terminal, Vec::new());
        Ok(Self::Other(
            name.map_or_else(|_| rustix::fs::fstat(terminal), rustix::fs::stat)?.st_rdev,
        ))
    }
}

fn is_controlling(terminal: BorrowedFd<'_>) -> bool {
    termios::tcgetsid(terminal).is_ok_and(|session| Ok(session) == getsid(None))
}

fn is_in_background(terminal: BorrowedFd<'_>) -> bool {
    is_controlling(terminal) && termios::tcgetpgrp(terminal).is_ok_and(|group| group != getpgrp())
}

fn change<R>(edit: impl FnOnce(&mut Vec<Arc<Setting>>) -> R) -> R {
    let mut draft = DRAFT.lock().unwrap_or_else(PoisonError::into_inner);
    let (result, mut settings) = (edit(&mut draft), draft.clone());
    with_settings(|slot| std::mem::swap(slot, &mut settings));
    result
}

fn with_settings<R>(visit: impl FnOnce(&mut Vec<Arc<Setting>>) -> R) -> R {
    with_signals_blocked(|| visit(&mut SETTINGS.lock().unwrap_or_else(PoisonError::into_inner)))
}

extern "C" fn restore_all() {
    with_settings(|settings| settings.iter().for_each(|it| drop(it.set(&it.normal))));
}

extern "C" fn apply_all() {
    with_settings(|settings| settings.iter().for_each(|it| drop(it.apply())));
}
