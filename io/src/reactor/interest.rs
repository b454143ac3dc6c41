//! Reading, writing, or both.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

/// Reading, writing, or both: what to wait for on a descriptor.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Interest(u8);

/// What a descriptor is ready for. A hang-up or an error counts as both, so that the next
/// operation meets it.
pub type Ready = Interest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

impl Interest {
    /// Neither.
    pub const EMPTY: Self = Self(0);
    /// Reading.
    pub const READABLE: Self = Self::only(Direction::Read);
    /// Writing.
    pub const WRITABLE: Self = Self::only(Direction::Write);

    pub(crate) const fn new(readable: bool, writable: bool) -> Self {
        Self(readable as u8 | (writable as u8) << 1)
    }

    pub(crate) const fn only(direction: Direction) -> Self {
        Self(1 << direction as u8)
    }

    /// Whether it includes reading.
    pub const fn is_readable(self) -> bool {
        self.has(Direction::Read)
    }

    /// Whether it includes writing.
    pub const fn is_writable(self) -> bool {
        self.has(Direction::Write)
    }

    /// Whether it includes neither.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Both sets together: `|`, for constants.
    #[must_use]
    pub const fn add(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(crate) const fn has(self, direction: Direction) -> bool {
        self.0 & Self::only(direction).0 != 0
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub(crate) fn directions(self) -> impl Iterator<Item = Direction> {
        [Direction::Read, Direction::Write]
            .into_iter()
            .filter(move |direction| self.has(*direction))
    }
}

impl BitOr for Interest {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.add(other)
    }
}

impl BitOrAssign for Interest {
    fn bitor_assign(&mut self, other: Self) {
        *self = self.add(other);
    }
}

impl fmt::Debug for Interest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["EMPTY", "READABLE", "WRITABLE", "READABLE | WRITABLE"][usize::from(self.0)])
    }
}
