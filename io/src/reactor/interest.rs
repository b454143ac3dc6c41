//! What to wait for on a descriptor, and what it is ready for.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// What to wait for on a descriptor.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Interest(u8);

/// What a descriptor is ready for. A hang-up or an error makes it readable and writable too, so that
/// the next operation meets it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ready(u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

/// The bits of both types, lowest first.
const NAMES: [&str; 6] =
    ["READABLE", "WRITABLE", "ERROR", "PRIORITY", "READ_CLOSED", "WRITE_CLOSED"];

macro_rules! flags {
    ($type:ident: $($what:literal $name:ident = $bit:literal, $is:ident;)*) => {
        impl $type {
            /// Nothing.
            pub const EMPTY: Self = Self(0);
            $(
                #[doc = concat!("Stands for ", $what, ".")]
                pub const $name: Self = Self(1 << $bit);

                #[doc = concat!("Whether it includes ", $what, ".")]
                pub const fn $is(self) -> bool {
                    self.0 & Self::$name.0 != 0
                }
            )*

            /// Whether it includes nothing.
            pub const fn is_empty(self) -> bool {
                self.0 == 0
            }

            pub(crate) const fn new(readable: bool, writable: bool) -> Self {
                Self(readable as u8 | (writable as u8) << 1)
            }

            pub(crate) const fn has(self, direction: Direction) -> bool {
                self.0 & 1 << direction as u8 != 0
            }
        }

        impl From<Direction> for $type {
            fn from(direction: Direction) -> Self {
                Self(1 << direction as u8)
            }
        }

        impl BitOr for $type {
            type Output = Self;

            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl BitOrAssign for $type {
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }

        impl BitAnd for $type {
            type Output = Self;

            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }

        impl Sub for $type {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self(self.0 & !other.0)
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let set = NAMES.into_iter().enumerate().filter(|(bit, _)| self.0 & 1 << bit != 0);
                let names: Vec<_> = set.map(|(_, name)| name).collect();
                f.write_str(&if names.is_empty() { "EMPTY".into() } else { names.join(" | ") })
            }
        }
    };
}

flags! {
    Interest:
    "reading" READABLE = 0, is_readable;
    "writing" WRITABLE = 1, is_writable;
    "an error on the descriptor" ERROR = 2, is_error;
    "urgent data" PRIORITY = 3, is_priority;
}

flags! {
    Ready:
    "reading" READABLE = 0, is_readable;
    "writing" WRITABLE = 1, is_writable;
    "an error on the descriptor" ERROR = 2, is_error;
    "urgent data" PRIORITY = 3, is_priority;
    "the end of the input" READ_CLOSED = 4, is_read_closed;
    "the end of the output" WRITE_CLOSED = 5, is_write_closed;
}

impl Interest {
    /// Both sets together: `|`, for constants.
    #[must_use]
    pub const fn add(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// This set without `other`, unless that leaves nothing.
    #[must_use]
    pub fn remove(self, other: Self) -> Option<Self> {
        Some(self - other).filter(|left| !left.is_empty())
    }

    /// Whether it asks for what is neither reading nor writing.
    pub(crate) fn is_exceptional(self) -> bool {
        self.is_error() || self.is_priority()
    }

    /// All that a wait for this can report.
    pub(crate) fn answers(self) -> Ready {
        Ready(self.0)
            .with(Ready::READ_CLOSED, self.is_readable() || self.is_priority())
            .with(Ready::WRITE_CLOSED, self.is_writable())
    }
}

impl Ready {
    /// Everything.
    pub const ALL: Self = Self((1 << NAMES.len()) - 1);

    /// What to ask poll(2) for.
    pub(super) const POLL_EVENTS: libc::c_short =
        libc::POLLIN | libc::POLLOUT | libc::POLLPRI | POLLRDHUP;

    pub(crate) fn with(self, more: Self, on: bool) -> Self {
        if on { self | more } else { self }
    }

    /// `POLLNVAL` counts for nothing. macOS gives it for `/dev/tty`, where a read would block.
    pub(super) fn from_poll(events: libc::c_short) -> Self {
        let has = |wanted| events & wanted != 0;
        let is_over = has(libc::POLLHUP | libc::POLLERR);
        Self::new(is_over || has(libc::POLLIN), is_over || has(libc::POLLOUT))
            .with(Self::ERROR, has(libc::POLLERR))
            .with(Self::PRIORITY, has(libc::POLLPRI))
            .with(Self::READ_CLOSED, has(libc::POLLHUP | POLLRDHUP))
            .with(Self::WRITE_CLOSED, is_over)
    }
}

#[cfg(target_os = "linux")]
const POLLRDHUP: libc::c_short = libc::POLLRDHUP;
#[cfg(not(target_os = "linux"))]
const POLLRDHUP: libc::c_short = 0;

impl PartialEq<Interest> for Ready {
    fn eq(&self, interest: &Interest) -> bool {
        self.0 == interest.0
    }
}

impl Direction {
    pub(crate) const BOTH: [Self; 2] = [Self::Read, Self::Write];
}

#[test]
fn a_descriptor_that_cannot_be_polled_is_not_ready() {
    assert_eq!(Ready::from_poll(libc::POLLNVAL), Ready::EMPTY);
    assert!(Ready::from_poll(libc::POLLHUP).is_readable());
}
