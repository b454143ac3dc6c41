//! A task's memory: one block with a header, then the future, and later the output in its place. A
//! future that is too large for a block has an allocation of its own, which the block points to.
//!
//! # Invariants
//!
//! - A [`Task`] is a counted pointer, like `Rc`. It is not `Send`, and wakers hold ids, so only the
//!   loop's thread ever touches a block. The block is freed with the last pointer.
//! - Every block that the arena has handed out starts with a `Prefix`, which is not `IN_TABLE` once the
//!   block has been freed.
//! - `contents` says what the payload holds, and only this module changes it. It is `Busy` while a
//!   user's code has the future, which makes every re-entrant operation on the payload do nothing.
//! - The future is never moved, and is dropped in place before its memory is reused.
//! - A future that is not `'static` is dropped before [`Task::scoped`] returns, and has no output.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use super::arena::{self, ALIGN, LARGEST_BLOCK};
use super::header::{Header, IN_TABLE};
use crate::error::{Panic, contain};
use crate::id::Site;

pub(crate) struct Task(NonNull<Prefix>);

/// The part of a block that does not depend on the future's type.
struct Prefix {
    vtable: &'static Vtable,
    header: Header<Private>,
}

/// This module's own fields, which sit in the header so that they fill its padding.
pub(crate) struct Private {
    pointers: Cell<u16>,
    contents: Cell<Contents>,
}

#[repr(C)]
union Payload<F: Future> {
    future: ManuallyDrop<F>,
    output: ManuallyDrop<F::Output>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Future,
    Busy,
    Output,
    Nothing,
}

/// How a future ended. After `Err` there may still be an output, which nobody should be given.
pub(super) type Ended = Result<(), Panic>;

struct Vtable {
    poll: unsafe fn(&Task, &mut Context<'_>) -> Poll<Ended>,
    drop_future: unsafe fn(NonNull<u8>),
    drop_output: unsafe fn(NonNull<u8>),
    /// The payload's layout, if it has an allocation of its own.
    boxed: Option<Layout>,
}

impl<F: Future> Payload<F> {
    const IS_INLINE: bool =
        size_of::<Prefix>() + size_of::<Self>() <= LARGEST_BLOCK && align_of::<Self>() <= ALIGN;
    const BLOCK_SIZE: usize = size_of::<Prefix>()
        + if Self::IS_INLINE {
            size_of::<Self>().next_multiple_of(ALIGN)
        } else {
            size_of::<usize>()
        };
    const VTABLE: &'static Vtable = &Vtable {
        poll: Self::poll,
        drop_future: drop_as::<F>,
        drop_output: drop_as::<F::Output>,
        boxed: if Self::IS_INLINE { None } else { Some(Layout::new::<Self>()) },
    };

    /// # Safety
    ///
    /// `task` holds a future of type `F`, and has just been marked busy.
    unsafe fn poll(task: &Task, cx: &mut Context<'_>) -> Poll<Ended> {
        /// As a part of an `async fn` would be, the future is dropped while the thread unwinds.
        struct DropOnUnwind(NonNull<u8>, unsafe fn(NonNull<u8>));
        impl Drop for DropOnUnwind {
            fn drop(&mut self) {
                // SAFETY: the future is there, and `contents` never says `Future` afterwards.
                contain(|| unsafe { self.1(self.0) });
            }
        }

        let (contents, payload) = (&task.private.contents, task.payload(Self::IS_INLINE));
        let polled = catch_unwind(AssertUnwindSafe(|| {
            let guard = DropOnUnwind(payload, drop_as::<F>);
            // SAFETY: the future is there and never moves, and being busy keeps everyone else out.
            let polled = unsafe { Pin::new_unchecked(payload.cast::<F>().as_mut()) }.poll(cx);
            mem::forget(guard);
            polled
        }));
        let (now, polled) = match polled {
            Ok(Poll::Pending) => (Contents::Future, Poll::Pending),
            // SAFETY: once the future has been dropped the payload is vacant, and it fits the output.
            Ok(Poll::Ready(output)) => unsafe {
                let dropped = catch_unwind(AssertUnwindSafe(|| drop_as::<F>(payload)));
                payload.cast().write(output);
                (Contents::Output, Poll::Ready(dropped))
            },
            Err(panic) => (Contents::Nothing, Poll::Ready(Err(panic))),
        };
        contents.set(now);
        polled
    }
}

/// # Safety
///
/// `value` points to a `T` that is not used again.
unsafe fn drop_as<T>(value: NonNull<u8>) {
    // SAFETY: the caller's promise.
    unsafe { value.cast::<T>().drop_in_place() }
}

impl Task {
    #[inline]
    pub(crate) fn new<F: Future + 'static>(future: F, site: Site) -> Self {
        // SAFETY: the future is `'static`.
        unsafe { Self::new_unchecked(future, site) }
    }

    /// Makes a task of a future that borrows, for as long as `body` runs.
    pub(crate) fn scoped<R>(
        future: impl Future<Output = ()>,
        site: Site,
        body: impl FnOnce(Self) -> R,
    ) -> R {
        struct DropFuture(Task);
        impl Drop for DropFuture {
            fn drop(&mut self) {
                // Polls catch their panics, so none is under way by the time that this runs.
                contain(|| drop(self.0.empty()));
            }
        }
        // SAFETY: the guard drops the future before its borrows end, and `()` borrows nothing.
        let guard = DropFuture(unsafe { Self::new_unchecked(future, site) });
        body(guard.0.clone())
    }

    /// # Safety
    ///
    /// The task is emptied before anything that `F` or its output borrows goes away.
    #[inline]
    unsafe fn new_unchecked<F: Future>(future: F, site: Site) -> Self {
        let (slot, block) = arena::allocate(Payload::<F>::BLOCK_SIZE);
        let private = Private { pointers: Cell::new(1), contents: Cell::new(Contents::Future) };
        let prefix =
            Prefix { vtable: Payload::<F>::VTABLE, header: Header::new(slot, site, private) };
        // SAFETY: the block is ours, aligned, and has room for the prefix and for what follows it.
        unsafe {
            let rest = block.add(size_of::<Prefix>());
            if Payload::<F>::IS_INLINE {
                rest.cast().write(future);
            } else {
                let boxed = Box::into_raw(Box::new(MaybeUninit::<Payload<F>>::uninit()));
                boxed.cast::<F>().write(future);
                rest.cast().write(boxed);
            }
            block.cast().write(prefix);
        }
        Self(block.cast())
    }

    /// The task in this slot, if it is in the loop's table and `is_wanted` says so.
    #[inline(always)]
    pub(super) fn in_table_at(
        slot: usize,
        is_wanted: impl FnOnce(&Header<Private>) -> bool,
    ) -> Option<Self> {
        // It is only looked at, unless it is in the table and so in use.
        let task = ManuallyDrop::new(Self(arena::block_at(slot)?.cast()));
        (task.has(IN_TABLE) && is_wanted(&task)).then(|| Self::clone(&task))
    }

    /// The table's own pointer to the task in this slot.
    ///
    /// # Safety
    ///
    /// The task is in the table, and stays so for as long as the result is used.
    #[inline]
    pub(super) unsafe fn borrow_from_table(slot: usize) -> ManuallyDrop<Self> {
        // SAFETY: the table's pointer keeps the slot in use.
        ManuallyDrop::new(Self(unsafe { arena::block_in_use(slot) }.cast()))
    }

    #[inline]
    fn vtable(&self) -> &'static Vtable {
        // SAFETY: this pointer keeps the block allocated, and the prefix is only ever shared.
        unsafe { self.0.as_ref().vtable }
    }

    #[inline]
    fn payload(&self, is_inline: bool) -> NonNull<u8> {
        // SAFETY: the payload follows the prefix, or else a pointer to it does.
        unsafe {
            let rest = self.0.add(1).cast::<u8>();
            if is_inline { rest } else { rest.cast().read() }
        }
    }

    /// Polls the future, and drops it if it has ended. Panics are caught.
    #[inline]
    pub(super) fn poll_future(&self, cx: &mut Context<'_>) -> Poll<Ended> {
        if self.private.contents.get() != Contents::Future {
            return Poll::Pending;
        }
        self.private.contents.set(Contents::Busy);
        // SAFETY: this is the block's own vtable, and the future is there.
        unsafe { (self.vtable().poll)(self, cx) }
    }

    /// Drops the future or the output, whichever is there. Panics are caught.
    #[inline]
    pub(super) fn empty(&self) -> Ended {
        let drop_payload = match self.private.contents.get() {
            Contents::Future => self.vtable().drop_future,
            Contents::Output => self.vtable().drop_output,
            Contents::Busy | Contents::Nothing => return Ok(()),
        };
        self.private.contents.set(Contents::Nothing);
        let payload = self.payload(self.vtable().boxed.is_none());
        // SAFETY: the payload held just that, and is now marked as holding nothing.
        catch_unwind(AssertUnwindSafe(|| unsafe { drop_payload(payload) }))
    }

    #[inline]
    pub(crate) fn has_output(&self) -> bool {
        self.private.contents.get() == Contents::Output
    }

    /// # Safety
    ///
    /// `T` is the output type of the future that the task was made from.
    #[inline]
    pub(super) unsafe fn take_output<T>(&self) -> Option<T> {
        self.has_output().then(|| {
            self.private.contents.set(Contents::Nothing);
            // SAFETY: a `T` is there, and is now marked as moved out.
            unsafe { self.payload(self.vtable().boxed.is_none()).cast().read() }
        })
    }

    /// Gives the loop's table a pointer, which stays counted until [`leave_table`](Self::leave_table).
    #[inline]
    pub(super) fn enter_table(&self) {
        if !self.replace_flag(IN_TABLE, true) {
            mem::forget(self.clone());
        }
    }

    #[inline]
    pub(super) fn leave_table(&self) {
        if self.replace_flag(IN_TABLE, false) {
            self.private.pointers.update(|count| count - 1);
        }
    }

    /// Frees a task that only the table points to and that holds nothing, and otherwise is false.
    ///
    /// # Safety
    ///
    /// If it is true, `self` is not used again.
    #[inline]
    pub(super) unsafe fn free_if_spent(&self) -> bool {
        let is_spent = self.private.pointers.get() == 1 && self.is_done() && self.holds_nothing();
        if is_spent {
            self.replace_flag(IN_TABLE, false);
            // SAFETY: that was the last pointer, and nothing in the block owns anything.
            unsafe { arena::free(self.slot) };
        }
        is_spent
    }

    #[inline]
    fn holds_nothing(&self) -> bool {
        self.private.contents.get() == Contents::Nothing
            && !self.has_extras()
            && self.vtable().boxed.is_none()
    }

    #[inline(never)]
    fn free(&mut self) {
        if !self.holds_nothing() {
            self.drop_contents();
        }
        // SAFETY: this was the last pointer, and nothing in the block owns anything any more.
        unsafe { arena::free(self.slot) };
    }

    #[cold]
    fn drop_contents(&mut self) {
        contain(|| drop(self.empty()));
        // SAFETY: this is the last pointer, so nobody else can see the header.
        let extras = unsafe { self.0.as_mut().header.extras.take() };
        drop(extras);
        if let Some(layout) = self.vtable().boxed.filter(|layout| layout.size() > 0) {
            // SAFETY: it was a box with this layout, and is vacant.
            unsafe { alloc::dealloc(self.payload(false).as_ptr(), layout) };
        }
    }
}

impl Deref for Task {
    type Target = Header<Private>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: this pointer keeps the block allocated, and the prefix is only ever shared.
        unsafe { &self.0.as_ref().header }
    }
}

impl Clone for Task {
    #[inline]
    fn clone(&self) -> Self {
        // Only the loop holds these, and the queues' sweeps keep them far below the limit.
        let more = self.private.pointers.get().checked_add(1);
        self.private.pointers.set(more.unwrap_or_else(|| std::process::abort()));
        Self(self.0)
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        self.private.pointers.update(|count| count - 1);
        if self.private.pointers.get() == 0 {
            self.free();
        }
    }
}
