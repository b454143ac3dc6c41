//! Lending a descriptor to a user.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use super::Source;

/// A handle's share in its descriptor, taken when it is first lent. This keeps the number valid for
/// as long as the handle can be borrowed, whatever becomes of the source or the loop.
///
/// Declare it ahead of the handle, so that a drop ends the loan before it starts the close.
#[derive(Default)]
pub(crate) struct Loan(OnceLock<Arc<OwnedFd>>);

impl Loan {
    #[track_caller]
    pub(crate) fn get(&self, source: impl FnOnce() -> Rc<Source>) -> BorrowedFd<'_> {
        let placeholder =
            || Arc::new(std::fs::File::open("/dev/null").expect("a descriptor to lend").into());
        self.0.get_or_init(|| source().lend().unwrap_or_else(placeholder)).as_fd()
    }

    pub(crate) fn end(&mut self) {
        self.0.take();
    }
}

/// `AsFd` and `AsRawFd`, through the `lend` method of a field.
macro_rules! impl_as_fd {
    ([$($generics:tt)*] $type:ty => $field:ident) => {
        impl<$($generics)*> std::os::fd::AsFd for $type {
            #[track_caller]
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.$field.lend()
            }
        }

        impl<$($generics)*> std::os::fd::AsRawFd for $type {
            #[track_caller]
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsRawFd::as_raw_fd(&self.$field.lend())
            }
        }
    };
}

pub(crate) use impl_as_fd;
