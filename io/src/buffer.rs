//! Bytes in transit, in memory that streams borrow from the loop only while they hold some.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::thread::LocalKey;

/// What each of a loop's pools keeps after a burst. The rest goes back to the allocator.
const MOST_POOLED_BYTES: usize = 4 << 20;

thread_local! {
    /// Only a loop's end frees the pools, so a thread without one keeps nothing.
    static IS_POOLING: Cell<bool> = const { Cell::new(false) };
    static FOR_READING: ManuallyDrop<Spares> = const { Spares::new() };
    static FOR_COPYING: ManuallyDrop<Spares> = const { Spares::new() };
    static FOR_WRITING: ManuallyDrop<Spares> = const { Spares::new() };
}

pub(crate) const READ_POOL: Pool = Pool { capacity: 16 << 10, spares: &FOR_READING };
/// As large as still stays in the cache between its read and its write.
pub(crate) const COPY_POOL: Pool = Pool { capacity: 256 << 10, spares: &FOR_COPYING };
/// Small, because a broadcast gives one to every subscriber. They grow as needed.
pub(crate) const WRITE_POOL: Pool = Pool { capacity: 1 << 10, spares: &FOR_WRITING };

/// A queue of bytes. An empty one owns no memory.
#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    #[inline]
    pub(crate) fn holding(bytes: Vec<u8>) -> Self {
        Self { bytes, start: 0 }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(crate) fn push(&mut self, more: &[u8]) {
        // Moving no more bytes than have been consumed keeps this linear.
        if self.start > self.len() {
            self.bytes.drain(..mem::take(&mut self.start));
        }
        self.bytes.extend_from_slice(more);
    }

    /// Drops bytes from the front. If they were the last, it gives up its memory.
    #[inline]
    #[must_use = "the memory should go back to a pool"]
    pub(crate) fn consume(&mut self, count: usize) -> Option<Vec<u8>> {
        self.start += count.min(self.len());
        self.is_empty().then(|| mem::take(self).bytes)
    }
}

pub(crate) struct Pool {
    pub(crate) capacity: usize,
    spares: &'static LocalKey<ManuallyDrop<Spares>>,
}

struct Spares {
    buffers: RefCell<Vec<Vec<u8>>>,
    bytes: Cell<usize>,
}

impl Spares {
    const fn new() -> ManuallyDrop<Self> {
        ManuallyDrop::new(Self { buffers: RefCell::new(Vec::new()), bytes: Cell::new(0) })
    }
}

impl Pool {
    /// The most recently used buffer, which is the likeliest to be in the cache.
    #[inline]
    pub(crate) fn take(&self) -> Vec<u8> {
        self.spares.with(|spares| match spares.buffers.borrow_mut().pop() {
            Some(buffer) => {
                spares.bytes.update(|bytes| bytes - buffer.capacity());
                buffer
            }
            None => Vec::with_capacity(self.capacity),
        })
    }

    #[inline]
    pub(crate) fn give(&self, mut buffer: Vec<u8>) {
        self.spares.with(|spares| {
            let bytes = spares.bytes.get() + buffer.capacity();
            if buffer.capacity() >= self.capacity && bytes <= MOST_POOLED_BYTES && IS_POOLING.get()
            {
                buffer.clear();
                spares.bytes.set(bytes);
                spares.buffers.borrow_mut().push(buffer);
            }
        });
    }
}

pub(crate) fn set_pooling(on: bool) {
    IS_POOLING.set(on);
    for pool in [READ_POOL, COPY_POOL, WRITE_POOL] {
        pool.spares.with(|spares| drop((spares.buffers.take(), spares.bytes.take())));
    }
}
