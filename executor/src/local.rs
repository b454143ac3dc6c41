//! Where each part of a loop keeps its state.
//!
//! # Invariants
//!
//! A [`Local`] has no destructor, so its value stays where it is for as long as its thread runs any code.
//! That takes thread-locals that are native, as they are on Linux and macOS.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell, RefMut};
use std::mem::ManuallyDrop;
use std::thread::LocalKey;

use slab::Slab;

/// A table with no more room than this keeps it.
const KEPT_CAPACITY: usize = 1 << 12;

/// Takes out an entry. As a table empties after a burst, it gives its memory back.
#[inline]
pub fn remove_from<T>(table: &mut Slab<T>, slot: usize) -> T {
    let removed = table.remove(slot);
    // Shrinking searches the table, so it is tried only each time that the length has halved.
    let is_sparse = table.capacity() > KEPT_CAPACITY.max(4 * table.len());
    if is_sparse && (table.len() + 1).is_power_of_two() {
        table.shrink_to_fit();
    }
    removed
}

/// Declares [`Local`]s, as `thread_local!` does its keys. Each initial value is a constant.
#[doc(hidden)]
#[macro_export]
macro_rules! loop_local {
    ($($(#[$doc:meta])* $vis:vis static $name:ident: $type:ty = $empty:expr;)*) => {$(
        $(#[$doc])*
        $vis const $name: $crate::Local<$type> = {
            use std::mem::ManuallyDrop;
            thread_local!(static KEY: ManuallyDrop<$type> = const { ManuallyDrop::new($empty) });
            $crate::Local(&KEY)
        };
    )*};
}

/// A thread-local with no destructor, so that a loop in another thread-local can be dropped in either
/// order. Teardown empties it.
///
/// The methods are `LocalKey`'s. Those are not always inlined, which would slow a wake by a third.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Local<T: 'static>(pub &'static LocalKey<ManuallyDrop<T>>);

#[allow(missing_docs)]
impl<T> Local<T> {
    #[inline(always)]
    pub fn with<R>(&self, use_it: impl FnOnce(&T) -> R) -> R {
        use_it(self.value())
    }

    #[inline(always)]
    fn value(&self) -> &T {
        // SAFETY: by the invariant. No caller lets the reference leave this thread.
        unsafe { &*self.0.with(std::ptr::from_ref) }
    }
}

#[allow(missing_docs)]
impl<T: Copy> Local<Cell<T>> {
    #[inline(always)]
    pub fn get(&self) -> T {
        self.with(Cell::get)
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        self.replace(value);
    }

    #[inline(always)]
    pub fn replace(&self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    #[inline(always)]
    pub fn update(&self, change: impl FnOnce(T) -> T) {
        self.set(change(self.get()));
    }

    /// Has this value while `code` runs, and then the one before, even after a panic.
    pub fn during<R>(&self, value: T, code: impl FnOnce() -> R) -> R {
        struct Restore<'a, T: Copy>(&'a Cell<T>, T);
        impl<T: Copy> Drop for Restore<'_, T> {
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }
        let _restore = Restore(self.value(), self.replace(value));
        code()
    }
}

#[allow(missing_docs)]
impl<T> Local<RefCell<T>> {
    #[inline(always)]
    pub fn with_borrow<R>(&self, use_it: impl FnOnce(&T) -> R) -> R {
        use_it(&self.value().borrow())
    }

    #[inline(always)]
    pub fn with_borrow_mut<R>(&self, use_it: impl FnOnce(&mut T) -> R) -> R {
        use_it(&mut self.borrow_mut())
    }

    #[inline(always)]
    pub fn borrow_mut(&self) -> RefMut<'_, T> {
        self.value().borrow_mut()
    }

    pub fn replace(&self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    pub fn take(&self) -> T
    where
        T: Default,
    {
        self.replace(T::default())
    }
}
