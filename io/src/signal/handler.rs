//! The process-wide side: a handler that writes a byte to a pipe, and what happens without one.
//!
//! `signal-hook` installs its handler once and for good, so a signal with no listener left would be
//! ignored. We count the listeners, put its handler aside when the last goes, and put it back when
//! the next comes.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Mutex, PoisonError};

use signal_hook::SigId;

use super::SignalKind;
use crate::sys::Disposition;

static SIGNALS: Mutex<BTreeMap<SignalKind, Caught>> = Mutex::new(BTreeMap::new());

struct Caught {
    handlers: usize,
    with_listeners: Disposition,
    without: Disposition,
}

/// Until it is dropped, each delivery of a signal writes a byte to a pipe.
pub(super) struct Handler {
    kind: SignalKind,
    id: SigId,
}

impl Handler {
    pub(super) fn install(kind: SignalKind, pipe: OwnedFd) -> io::Result<Self> {
        let number = kind.as_raw_value();
        let refuse = |why| {
            io::Error::new(io::ErrorKind::InvalidInput, format!("cannot listen for {kind}: {why}"))
        };
        if signal_hook::consts::FORBIDDEN.contains(&number) {
            return Err(refuse("it cannot be caught"));
        }
        let mut signals = SIGNALS.lock().unwrap_or_else(PoisonError::into_inner);
        let before = Disposition::of(number).map_err(|_| refuse("there is no such signal"))?;
        let id = signal_hook::low_level::pipe::register_raw(number, pipe)?;
        let with_listeners = Disposition::of(number)?;
        let caught =
            signals.entry(kind).or_insert(Caught { handlers: 0, with_listeners, without: before });
        if caught.handlers == 0 {
            // Another library's handler comes back, and so does Rust's own ignoring of SIGPIPE.
            let was_inherited = before.ignores() && kind != SignalKind::pipe();
            caught.without = if was_inherited { Disposition::default_action() } else { before };
            caught.with_listeners.apply_to(number)?;
        }
        caught.handlers += 1;
        Ok(Self { kind, id })
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        let mut signals = SIGNALS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(caught) = signals.get_mut(&self.kind) {
            caught.handlers -= 1;
            if caught.handlers == 0 {
                // It cannot fail for a signal that has had a handler.
                drop(caught.without.apply_to(self.kind.as_raw_value()));
            }
        }
        signal_hook::low_level::unregister(self.id);
    }
}
