//! The ids that users hold in place of pointers.

use std::cell::Cell;
use std::{fmt, io};

use crate::mailbox::{LoopId, Message, SLOT_BITS, registry};

pub(crate) const SLOT_MASK: u64 = (1 << SLOT_BITS) - 1;
pub(crate) const NO_LOOP: &str = "there is no phaseloop loop on this thread: \
    call this inside `phaseloop::block_on`, or create a `Loop` first";

/// The place in a program's source that created a task, a handle or a request.
pub type Site = &'static std::panic::Location<'static>;

loop_local! {
    static SERIAL: Cell<u64> = Cell::new(0);
    /// Whether a way to this loop has been made that is meant for other threads.
    pub(crate) static IS_SHARED: Cell<bool> = Cell::new(false);
}

/// The next number in the one sequence that orders tasks, handles and requests by age.
#[inline]
pub fn next_serial() -> u64 {
    SERIAL.set(SERIAL.get() + 1);
    SERIAL.get()
}

pub(crate) fn clear() {
    SERIAL.set(0);
    IS_SHARED.set(false);
}

#[inline]
pub(crate) fn has_loop() -> bool {
    LoopId::current() != LoopId::NONE
}

/// Panics, with the message that says what to do, if this thread has no loop.
#[inline]
#[track_caller]
pub fn expect_loop() {
    assert!(has_loop(), "{NO_LOOP}");
}

/// A slot in one of a loop's tables, and the loop that it belongs to, in one word.
///
/// Only the one owner of a slot may send its key to the loop, and only to give the slot up. Any other
/// message could arrive after the slot has a new owner, and so needs a serial number too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(crate) u64);

impl Key {
    /// Names `slot` on this thread's loop.
    ///
    /// # Panics
    ///
    /// If the thread has no loop, or the slot is past the 2²⁸ that a table can have.
    #[inline]
    #[track_caller]
    pub fn new(slot: usize) -> Self {
        assert!(slot as u64 <= SLOT_MASK, "a loop's table is full");
        expect_loop();
        Self(LoopId::current().0 << SLOT_BITS | slot as u64)
    }

    /// Names this thread's loop, and nothing in it.
    #[track_caller]
    pub(crate) fn of_this_loop() -> Self {
        Self::new(0)
    }

    /// The slot, if its loop is this thread's.
    #[inline]
    pub fn slot(self) -> Result<usize, Unreachable> {
        if self.is_local() { Ok(self.slot_anywhere()) } else { Err(self.why_unreachable()) }
    }

    /// Makes `call` with the slot on the loop's own thread: at once if that is this one, and otherwise
    /// in the loop's next poll phase. If the loop has gone, `call` is dropped.
    #[inline]
    pub fn on_loop(self, call: impl FnOnce(usize) + Send + 'static) {
        let slot = self.slot_anywhere();
        if self.is_local() {
            call(slot);
        } else {
            self.post(Message::Call(Box::new(move || call(slot))));
        }
    }

    pub(crate) fn post(self, message: Message) {
        registry().post(self.loop_id(), message);
    }

    #[inline]
    pub(crate) fn is_local(self) -> bool {
        self.loop_id() == LoopId::current()
    }

    #[cold]
    pub(crate) fn why_unreachable(self) -> Unreachable {
        let exists = registry().contains(self.loop_id());
        if exists { Unreachable::OtherThread } else { Unreachable::LoopGone }
    }

    #[inline]
    pub(crate) fn slot_anywhere(self) -> usize {
        (self.0 & SLOT_MASK) as usize
    }

    #[inline]
    fn loop_id(self) -> LoopId {
        LoopId(self.0 >> SLOT_BITS)
    }
}

/// Names a handle or a task. No two in a process have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HandleId {
    pub(crate) serial: u64,
    pub(crate) key: Key,
}

impl fmt::Display for HandleId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("#{}", self.serial))
    }
}

/// Why a handle cannot reach its loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreachable {
    /// The loop belongs to another thread.
    OtherThread,
    /// The loop has been dropped.
    LoopGone,
}

impl Unreachable {
    /// Fails in the only way open to a method that returns no `Result`.
    #[cold]
    #[track_caller]
    pub fn panic(self) -> ! {
        panic!("{self}")
    }
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OtherThread => {
                "a phaseloop handle was used on another thread: \
                 it works only on the thread of the loop that created it"
            }
            Self::LoopGone => {
                "a phaseloop handle was used after its loop had gone: \
                 the loop that created it has been dropped"
            }
        })
    }
}

impl std::error::Error for Unreachable {}

impl From<Unreachable> for io::Error {
    #[cold]
    fn from(cause: Unreachable) -> Self {
        Self::other(cause)
    }
}

/// Whether this thread's loop is a simulated one.
#[inline(always)]
pub fn is_simulated() -> bool {
    #[cfg(feature = "sim")]
    return crate::simulation::is_running();
    #[cfg(not(feature = "sim"))]
    false
}
