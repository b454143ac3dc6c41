//! A cache of freed task blocks, so that spawning seldom calls the allocator.
//!
//! # Invariants
//!
//! - Every block in list `n` came from the global allocator with size `n * STEP` and alignment
//!   `STEP`, and belongs to the cache alone.
//! - The first word of a cached block points to the next one.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ptr::NonNull;

const STEP: usize = 8;
/// Larger tasks are dominated by the cost of moving their future in.
const LARGEST: usize = 2048;
/// What a burst leaves behind for the next one. The rest goes back to the allocator.
const MOST_CACHED_BYTES: usize = 4 << 20;

type FreeList = Option<NonNull<u8>>;

pub(super) struct BlockCache {
    lists: [Cell<FreeList>; LARGEST / STEP + 1],
    bytes: Cell<usize>,
}

/// The list for blocks of this layout, if they are cached.
#[inline]
const fn list_for(layout: Layout) -> Option<usize> {
    let size = layout.size();
    if layout.align() == STEP && size.is_multiple_of(STEP) && size <= LARGEST {
        Some(size / STEP)
    } else {
        None
    }
}

impl BlockCache {
    pub(super) const fn new() -> Self {
        Self { lists: [const { Cell::new(None) }; LARGEST / STEP + 1], bytes: Cell::new(0) }
    }

    #[inline]
    pub(super) fn allocate(&self, layout: Layout) -> NonNull<u8> {
        assert!(layout.size() > 0);
        self.pop(layout).unwrap_or_else(|| {
            // SAFETY: the size is not zero.
            NonNull::new(unsafe { alloc::alloc(layout) })
                .unwrap_or_else(|| alloc::handle_alloc_error(layout))
        })
    }

    /// # Safety
    ///
    /// `block` came from [`Self::allocate`] with this layout, and is not used again.
    #[inline]
    pub(super) unsafe fn free(&self, block: NonNull<u8>, layout: Layout) {
        match list_for(layout) {
            Some(list) if self.bytes.get() < MOST_CACHED_BYTES => {
                self.bytes.update(|bytes| bytes + layout.size());
                // SAFETY: the block is ours now, and is at least a word in size and alignment.
                unsafe { block.cast().write(self.lists[list].replace(Some(block))) };
            }
            // SAFETY: the caller's promise.
            _ => unsafe { alloc::dealloc(block.as_ptr(), layout) },
        }
    }

    #[inline]
    fn pop(&self, layout: Layout) -> FreeList {
        let list = &self.lists[list_for(layout)?];
        let block = list.get()?;
        // SAFETY: a cached block starts with the link to the next.
        list.set(unsafe { block.cast::<FreeList>().read() });
        self.bytes.update(|bytes| bytes - layout.size());
        Some(block)
    }

    pub(super) fn clear(&self) {
        for size in (STEP..=LARGEST).step_by(STEP) {
            let layout = Layout::from_size_align(size, STEP).expect("a small size");
            while let Some(block) = self.pop(layout) {
                // SAFETY: it was allocated with this layout, and has just left the cache.
                unsafe { alloc::dealloc(block.as_ptr(), layout) };
            }
        }
    }
}
