//! A thread's mask of blocked signals.
//!
//! # Invariants
//!
//! Each call is given only sets that are initialised, and all of it is async-signal-safe.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::{io, mem};

use libc::{c_int, sigset_t};

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: all zeroes is the empty set, and a number that is no signal's is refused.
    unsafe {
        let mut set = mem::zeroed();
        signals.into_iter().for_each(|number| _ = libc::sigaddset(&raw mut set, number));
        set
    }
}

/// Changes this thread's mask, and gives the one before.
fn change(how: c_int, set: &sigset_t) -> io::Result<sigset_t> {
    let mut before = set_of([]);
    // SAFETY: this reads one set and writes the other.
    let code = unsafe { libc::pthread_sigmask(how, set, &raw mut before) };
    if code == 0 { Ok(before) } else { Err(io::Error::from_raw_os_error(code)) }
}

pub(super) fn unblock(number: c_int) -> io::Result<()> {
    change(libc::SIG_UNBLOCK, &set_of([number])).map(drop)
}

/// No handler of a standard signal interrupts `work`.
pub(crate) fn with_signals_blocked<R>(work: impl FnOnce() -> R) -> R {
    let before = change(libc::SIG_BLOCK, &set_of(1..32));
    let result = work();
    drop(before.and_then(|before| change(libc::SIG_SETMASK, &before)));
    result
}

/// Has the child start with no signal blocked. True if that took a step, which slows the start.
pub(crate) fn unblock_all_in_child(command: &mut std::process::Command) -> io::Result<bool> {
    let mask = change(libc::SIG_BLOCK, &set_of([]))?;
    // SAFETY: this only reads the set.
    let any_blocked =
        (1..65).any(|number| unsafe { libc::sigismember(&raw const mask, number) } == 1);
    if any_blocked {
        // SAFETY: the closure is async-signal-safe.
        unsafe { command.pre_exec(|| change(libc::SIG_SETMASK, &set_of([])).map(drop)) };
    }
    Ok(any_blocked)
}
