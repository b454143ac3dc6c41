//! The ids that users hold in place of pointers.

use std::{fmt, io};

use crate::remote::{Message, registry};
use crate::state::{current_loop, state};

/// A table has at most 2²⁸ slots, which leaves 36 bits of a word to name the loop.
pub(crate) const SLOT_BITS: u32 = 28;
pub(crate) const SLOT_MASK: u64 = (1 << SLOT_BITS) - 1;

/// A loop's number, which the process never reuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LoopId(pub(crate) u64);

impl LoopId {
    pub(crate) const NONE: Self = Self(0);

    /// The short name that wakers carry. No two loops share one while both exist.
    #[inline]
    pub(crate) fn tag(self) -> u16 {
        self.0 as u16
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        state().id.get() == self
    }

    /// Why a loop that is not the current one cannot be reached.
    #[cold]
    pub(crate) fn why_unreachable(self) -> Unreachable {
        if registry().contains(self) { Unreachable::OtherThread } else { Unreachable::LoopGone }
    }
}

/// A slot in one of a loop's tables, and the loop that it belongs to, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(u64);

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
        Self::on(current_loop().id.get(), slot)
    }

    /// Names this thread's loop, and nothing in it.
    #[track_caller]
    pub(crate) fn of_this_loop() -> Self {
        Self::new(0)
    }

    #[inline]
    pub(crate) fn on(home: LoopId, slot: usize) -> Self {
        Self(home.0 << SLOT_BITS | slot as u64)
    }

    /// The slot, if its loop is this thread's.
    #[inline]
    pub fn slot(self) -> Result<usize, Unreachable> {
        if self.loop_id().is_current() {
            Ok(self.slot_anywhere())
        } else {
            Err(self.loop_id().why_unreachable())
        }
    }

    /// Calls `errand` with the slot on the loop's own thread: at once if that is this one, and
    /// otherwise in the loop's next poll phase. If the loop has gone, `errand` is dropped.
    #[inline]
    pub fn on_loop(self, errand: impl FnOnce(usize) + Send + 'static) {
        let slot = self.slot_anywhere();
        if self.loop_id().is_current() {
            errand(slot);
        } else {
            self.post(Message::Errand(Box::new(move || errand(slot))));
        }
    }

    pub(crate) fn post(self, message: Message) {
        registry().post(self.loop_id(), message);
    }

    #[inline]
    pub(crate) fn slot_anywhere(self) -> usize {
        (self.0 & SLOT_MASK) as usize
    }

    #[inline]
    pub(crate) fn loop_id(self) -> LoopId {
        LoopId(self.0 >> SLOT_BITS)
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
