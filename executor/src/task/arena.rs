//! The memory of tasks, in chunks that are each cut into blocks of one size. A block's slot, which is
//! its chunk and its index there, is also the task's place in the loop's table.
//!
//! An empty chunk can serve any size, and all but a few go back to the allocator.
//!
//! # Invariants
//!
//! - A chunk's `memory`, if it has any, came from the global allocator with the layout `CHUNK`.
//! - The blocks below `fresh` lie inside it, and each has been handed out since the chunk was last cut.
//! - A chunk keeps its memory and its block size for as long as any of its blocks is in use.
//! - No function here calls another while it has the arena, nor any code of a user's.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::ptr::NonNull;

use crate::id::SLOT_MASK;

pub(super) const ALIGN: usize = 8;
pub(super) const LARGEST_BLOCK: usize = 2048;
const CHUNK: Layout = Layout::new::<[u64; 4096]>();
/// No block is smaller than 32 bytes.
const INDEX_BITS: u32 = 10;
/// What a burst leaves behind for the next one: 1 MiB.
const MOST_SPARE: usize = 32;
/// After this many chunks in a row, a burst is ending. An allocator seldom returns memory from the
/// middle of its heap, so we do.
const FREED_BEFORE_RETURNING: usize = 64;
const NONE: u32 = u32::MAX;
const SIZES: usize = LARGEST_BLOCK / ALIGN + 1;

struct Arena {
    chunks: Vec<Chunk>,
    /// For each size, the chunk that is being filled.
    current: [u32; SIZES],
    /// For each size, other chunks that have had room. Some may since have been cut anew.
    with_room: Vec<Vec<u32>>,
    /// Empty chunks, with and without memory.
    spare: Vec<u32>,
    unused: Vec<u32>,
    freed_in_a_row: usize,
}

#[derive(Default)]
struct Chunk {
    memory: Option<NonNull<u8>>,
    block_size: u32,
    capacity: u16,
    fresh: u16,
    /// The indexes below `fresh` that are free again.
    vacant: Vec<u16>,
}

loop_local! {
    static ARENA: UnsafeCell<Arena> = UnsafeCell::new(Arena::EMPTY);
}

#[inline(always)]
fn with_arena<R>(use_it: impl FnOnce(&mut Arena) -> R) -> R {
    // SAFETY: it is this thread's, and by the invariants these calls do not nest.
    ARENA.with(|arena| use_it(unsafe { &mut *arena.get() }))
}

/// A block of `size` bytes, a multiple of [`ALIGN`], and its slot.
#[inline]
pub(super) fn allocate(size: usize) -> (u32, NonNull<u8>) {
    assert!((32..=LARGEST_BLOCK).contains(&size) && size.is_multiple_of(ALIGN));
    with_arena(|arena| {
        loop {
            let number = arena.current[size / ALIGN];
            if let Some(chunk) = arena.chunks.get_mut(number as usize)
                && let Some(index) = chunk.take()
            {
                // SAFETY: a chunk with room has memory, and the block is inside it.
                let block =
                    unsafe { chunk.memory.unwrap_unchecked().add(usize::from(index) * size) };
                return (number << INDEX_BITS | u32::from(index), block);
            }
            arena.find_room(size);
        }
    })
}

/// # Safety
///
/// The slot is in use, and its block is not used again.
#[inline]
pub(super) unsafe fn free(slot: u32) {
    with_arena(|arena| {
        let number = slot >> INDEX_BITS;
        let chunk = &mut arena.chunks[number as usize];
        chunk.vacant.push((slot % (1 << INDEX_BITS)) as u16);
        let (size, vacant) = (chunk.block_size as usize, chunk.vacant.len());
        let is_empty = vacant == chunk.fresh.into();
        if (is_empty || vacant == 1) && arena.current[size / ALIGN] != number {
            if is_empty { arena.retire(number) } else { arena.with_room[size / ALIGN].push(number) }
        }
    });
}

/// The block at `slot`, if it has been handed out. It may have been freed since.
#[inline]
pub(super) fn block_at(slot: usize) -> Option<NonNull<u8>> {
    with_arena(|arena| {
        let index = slot % (1 << INDEX_BITS);
        let chunk = arena.chunks.get(slot >> INDEX_BITS).filter(|it| index < it.fresh.into())?;
        // SAFETY: the block is below `fresh`, and so inside the chunk's memory.
        Some(unsafe { chunk.memory.unwrap_unchecked().add(index * chunk.block_size as usize) })
    })
}

/// # Safety
///
/// The slot is in use.
#[inline]
pub(super) unsafe fn block_in_use(slot: usize) -> NonNull<u8> {
    // SAFETY: a slot that is in use has been handed out.
    unsafe { block_at(slot).unwrap_unchecked() }
}

/// Every slot that has a block.
pub(super) fn slots() -> Vec<usize> {
    let of_chunk = |(number, chunk): (usize, &Chunk)| {
        (0..chunk.fresh.into()).map(move |index: usize| number << INDEX_BITS | index)
    };
    with_arena(|arena| arena.chunks.iter().enumerate().flat_map(of_chunk).collect())
}

/// Frees all that is not in use. What is has been leaked, or is held outside the loop.
pub(super) fn clear() {
    with_arena(|arena| {
        (arena.current, arena.spare) = ([NONE; SIZES], Vec::new());
        let is_empty = |chunk: &Chunk| chunk.vacant.len() == chunk.fresh.into();
        arena.chunks.iter_mut().filter(|chunk| is_empty(chunk)).for_each(Chunk::free_memory);
        let chunks = arena.chunks.iter().zip(0..);
        arena.unused =
            chunks.filter_map(|(it, number)| it.memory.is_none().then_some(number)).collect();
        if arena.unused.len() == arena.chunks.len() {
            *arena = Arena::EMPTY;
        }
    });
}

impl Arena {
    const EMPTY: Self = Self {
        chunks: Vec::new(),
        current: [NONE; SIZES],
        with_room: Vec::new(),
        spare: Vec::new(),
        unused: Vec::new(),
        freed_in_a_row: 0,
    };

    #[cold]
    fn find_room(&mut self, size: usize) {
        self.with_room.resize_with(SIZES, Vec::new);
        let known = std::iter::from_fn(|| self.with_room[size / ALIGN].pop())
            .find(|number| self.chunks[*number as usize].block_size as usize == size);
        self.current[size / ALIGN] = known.unwrap_or_else(|| self.cut_chunk(size));
    }

    fn cut_chunk(&mut self, size: usize) -> u32 {
        let number = self.spare.pop().or_else(|| self.unused.pop()).unwrap_or_else(|| {
            let has_room = (self.chunks.len() as u64) < SLOT_MASK >> INDEX_BITS;
            assert!(has_room, "a loop cannot have this many tasks");
            self.chunks.push(Chunk::default());
            self.chunks.len() as u32 - 1
        });
        let chunk = &mut self.chunks[number as usize];
        chunk.memory.get_or_insert_with(|| {
            self.freed_in_a_row = 0;
            // SAFETY: the size is not zero.
            NonNull::new(unsafe { alloc::alloc(CHUNK) })
                .unwrap_or_else(|| alloc::handle_alloc_error(CHUNK))
        });
        (chunk.block_size, chunk.capacity) = (size as u32, (CHUNK.size() / size) as u16);
        // Now, and not on top of the heap when the burst ends, where it would keep all below it.
        chunk.vacant.reserve_exact(chunk.capacity.into());
        number
    }

    #[cold]
    fn retire(&mut self, number: u32) {
        let chunk = &mut self.chunks[number as usize];
        (chunk.block_size, chunk.capacity, chunk.fresh) = (0, 0, 0);
        chunk.vacant.clear();
        if self.spare.len() < MOST_SPARE {
            self.spare.push(number);
        } else {
            self.freed_in_a_row += 1;
            if self.freed_in_a_row > FREED_BEFORE_RETURNING {
                chunk.return_pages();
            }
            chunk.free_memory();
            self.unused.push(number);
        }
    }
}

impl Chunk {
    #[inline]
    fn take(&mut self) -> Option<u16> {
        self.vacant.pop().or_else(|| {
            (self.fresh < self.capacity).then(|| {
                self.fresh += 1;
                self.fresh - 1
            })
        })
    }

    /// None of its blocks may be in use.
    fn return_pages(&self) {
        let Some(memory) = self.memory else { return };
        // SAFETY: whole pages inside the chunk are emptied, and nothing in them is needed.
        unsafe {
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let skipped = memory.align_offset(page).min(CHUNK.size());
            let length = (CHUNK.size() - skipped) / page * page;
            libc::madvise(memory.add(skipped).as_ptr().cast(), length, libc::MADV_DONTNEED);
        }
    }

    /// None of its blocks may be in use.
    fn free_memory(&mut self) {
        if let Some(memory) = std::mem::take(self).memory {
            // SAFETY: it was allocated with this layout, and nothing points into it.
            unsafe { alloc::dealloc(memory.as_ptr(), CHUNK) };
        }
    }
}
