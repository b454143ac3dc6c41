//! Bytes in transit, in memory that streams borrow from the loop only while they hold some.

use std::cell::{Cell, RefCell};
use std::mem;

/// What each of a loop's pools keeps after a burst. The rest goes back to the allocator.
const MOST_POOLED_BYTES: usize = 4 << 20;

/// A queue of bytes. An empty one owns no memory.
#[derive(Default)]
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    #[inline]
    pub(super) fn holding(bytes: Vec<u8>) -> Self {
        Self { bytes, start: 0 }
    }

    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub(super) fn push(&mut self, more: &[u8]) {
        // Moving no more bytes than have been consumed keeps this linear.
        if self.start > self.len() {
            self.bytes.drain(..mem::take(&mut self.start));
        }
        self.bytes.extend_from_slice(more);
    }

    /// Drops bytes from the front. If they were the last, it gives up its memory.
    #[inline]
    #[must_use = "the memory should go back to a pool"]
    pub(super) fn consume(&mut self, count: usize) -> Option<Vec<u8>> {
        self.start += count.min(self.len());
        self.is_empty().then(|| mem::take(self).bytes)
    }
}

pub(super) struct BufferPool {
    new_capacity: usize,
    spare: RefCell<Vec<Vec<u8>>>,
    spare_bytes: Cell<usize>,
}

impl BufferPool {
    pub(super) fn new(new_capacity: usize) -> Self {
        Self { new_capacity, spare: RefCell::default(), spare_bytes: Cell::new(0) }
    }

    /// The most recently used buffer, which is the likeliest to be in the cache.
    #[inline]
    pub(super) fn take(&self) -> Vec<u8> {
        let Some(bytes) = self.spare.borrow_mut().pop() else {
            return Vec::with_capacity(self.new_capacity);
        };
        self.spare_bytes.update(|spare| spare - bytes.capacity());
        bytes
    }

    #[inline]
    pub(super) fn give(&self, mut bytes: Vec<u8>) {
        let spare = self.spare_bytes.get() + bytes.capacity();
        if bytes.capacity() >= self.new_capacity && spare <= MOST_POOLED_BYTES {
            bytes.clear();
            self.spare_bytes.set(spare);
            self.spare.borrow_mut().push(bytes);
        }
    }
}
