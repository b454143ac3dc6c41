//! A task's memory: one block with a header, then the future, and later the output in its place.
//!
//! # Invariants
//!
//! - A [`Task`] is a counted pointer, like `Rc`. It is not `Send`, and wakers hold ids, so only the
//!   loop's thread ever touches a block. The block is freed with the last pointer.
//! - `contents` says what the payload holds, and only this module changes it. It is `Busy` while a
//!   user's code has the future, which makes every re-entrant operation on the payload do nothing.
//! - The future is never moved, and is dropped in place before its block is reused.
//! - A future that is not `'static` is dropped before [`Task::scoped`] returns, and has no output.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::cell::{Cell, UnsafeCell};
use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, Poll};

use super::header::Header;
use crate::raw::Site;
use crate::report::{Panic, contain};
use crate::state::state;

pub(crate) struct Task(NonNull<Prefix>);

#[repr(C)]
struct Block<F: Future> {
    prefix: Prefix,
    payload: UnsafeCell<MaybeUninit<Payload<F>>>,
}

/// The part of a block that does not depend on the future's type.
struct Prefix {
    vtable: &'static Vtable,
    pointers: Cell<u32>,
    contents: Cell<Contents>,
    header: Header,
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
    layout: Layout,
    payload_offset: usize,
}

impl<F: Future> Block<F> {
    const VTABLE: &'static Vtable = &Vtable {
        poll: Self::poll,
        drop_future: drop_as::<F>,
        drop_output: drop_as::<F::Output>,
        layout: Layout::new::<Self>(),
        payload_offset: mem::offset_of!(Self, payload),
    };

    /// # Safety
    ///
    /// `task` is a `Block<F>` that holds its future, and has just been marked busy.
    unsafe fn poll(task: &Task, cx: &mut Context<'_>) -> Poll<Ended> {
        let contents = &task.prefix().contents;
        // SAFETY: the caller's promise about the type.
        let payload = unsafe { task.0.byte_add(mem::offset_of!(Self, payload)).cast::<u8>() };
        // SAFETY: the future is there and never moves, and being busy keeps everyone else out.
        let future = unsafe { Pin::new_unchecked(payload.cast::<F>().as_mut()) };
        let polled = catch_unwind(AssertUnwindSafe(|| future.poll(cx)));
        // SAFETY: called at most once, and `contents` never says `Future` afterwards.
        let drop_future = || unsafe { drop_as::<F>(payload) };
        match polled {
            Ok(Poll::Pending) => {
                contents.set(Contents::Future);
                Poll::Pending
            }
            Ok(Poll::Ready(output)) => {
                let dropped = catch_unwind(AssertUnwindSafe(drop_future));
                // SAFETY: the payload is vacant, and has the output's size and alignment.
                unsafe { payload.cast().write(output) };
                contents.set(Contents::Output);
                Poll::Ready(dropped)
            }
            Err(panic) => {
                contain(drop_future);
                contents.set(Contents::Nothing);
                Poll::Ready(Err(panic))
            }
        }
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
        let block = state().tasks.blocks.allocate(Layout::new::<Block<F>>());
        // SAFETY: the block is fresh, with the layout of `Block<F>`, whose prefix comes first.
        unsafe {
            block.byte_add(mem::offset_of!(Block<F>, payload)).cast().write(future);
            block.cast().write(Prefix {
                vtable: Block::<F>::VTABLE,
                pointers: Cell::new(1),
                contents: Cell::new(Contents::Future),
                header: Header::new(site),
            });
        }
        Self(block.cast())
    }

    #[inline]
    pub(super) fn is(&self, other: &Self) -> bool {
        self.0 == other.0
    }

    #[inline]
    fn prefix(&self) -> &Prefix {
        // SAFETY: this pointer keeps the block allocated, and the prefix is only ever shared.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    fn payload(&self) -> NonNull<u8> {
        // SAFETY: the offset is inside the block.
        unsafe { self.0.byte_add(self.prefix().vtable.payload_offset).cast() }
    }

    /// Polls the future, and drops it if it has ended. Panics are caught.
    #[inline]
    pub(super) fn poll(&self, cx: &mut Context<'_>) -> Poll<Ended> {
        let prefix = self.prefix();
        if prefix.contents.get() != Contents::Future {
            return Poll::Pending;
        }
        prefix.contents.set(Contents::Busy);
        // SAFETY: this is the block's own vtable, and the future is there.
        unsafe { (prefix.vtable.poll)(self, cx) }
    }

    /// Drops the future or the output, whichever is there. Panics are caught.
    #[inline]
    pub(super) fn empty(&self) -> Ended {
        let prefix = self.prefix();
        let drop_payload = match prefix.contents.get() {
            Contents::Future => prefix.vtable.drop_future,
            Contents::Output => prefix.vtable.drop_output,
            Contents::Busy | Contents::Nothing => return Ok(()),
        };
        prefix.contents.set(Contents::Nothing);
        // SAFETY: the payload held just that, and is now marked as holding nothing.
        catch_unwind(AssertUnwindSafe(|| unsafe { drop_payload(self.payload()) }))
    }

    #[inline]
    pub(super) fn has_output(&self) -> bool {
        self.prefix().contents.get() == Contents::Output
    }

    /// # Safety
    ///
    /// `T` is the output type of the future that the task was made from.
    #[inline]
    pub(super) unsafe fn take_output<T>(&self) -> Option<T> {
        self.has_output().then(|| {
            self.prefix().contents.set(Contents::Nothing);
            // SAFETY: a `T` is there, and is now marked as moved out.
            unsafe { self.payload().cast().read() }
        })
    }

    #[inline(never)]
    fn free(&mut self) {
        let prefix = self.prefix();
        if prefix.contents.get() != Contents::Nothing || !prefix.header.is_plain() {
            self.drop_contents();
        }
        // SAFETY: this was the last pointer, and nothing in the block owns anything any more.
        unsafe { state().tasks.blocks.free(self.0.cast(), self.prefix().vtable.layout) };
    }

    #[cold]
    fn drop_contents(&mut self) {
        contain(|| drop(self.empty()));
        // SAFETY: this is the last pointer, so nobody else can see the header.
        let header = unsafe { &mut self.0.as_mut().header };
        *header = Header::new(header.site);
    }
}

impl Deref for Task {
    type Target = Header;

    #[inline]
    fn deref(&self) -> &Header {
        &self.prefix().header
    }
}

impl Clone for Task {
    #[inline]
    fn clone(&self) -> Self {
        let pointers = &self.prefix().pointers;
        // As with `Rc`, only leaking them could make the count wrap.
        pointers.update(|count| count.wrapping_add(1));
        if pointers.get() == 0 {
            std::process::abort();
        }
        Self(self.0)
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        let pointers = &self.prefix().pointers;
        pointers.set(pointers.get() - 1);
        if pointers.get() == 0 {
            self.free();
        }
    }
}
