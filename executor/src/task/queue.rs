//! A queue of tasks. Unlike a ring's, its push and pop are a few instructions each.

use std::mem;

use super::Task;

/// It keeps this much room when it empties. What a burst took beyond that is given back.
const KEPT_CAPACITY: usize = 1 << 14;

/// The places that have been popped are used again only once it is empty, or has been moved.
pub(super) struct Queue {
    /// The flag of the tasks that are here.
    pub(super) flag: u8,
    tasks: Vec<Option<Task>>,
    next: usize,
}

impl Queue {
    pub(super) const fn new(flag: u8) -> Self {
        Self { flag, tasks: Vec::new(), next: 0 }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, task: Task) {
        task.replace_flag(self.flag, true);
        self.tasks.push(Some(task));
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<Task> {
        let task = self.tasks.get_mut(self.next)?.take();
        self.next += 1;
        task
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.tasks.len() - self.next
    }

    /// It must be empty.
    #[inline]
    pub(super) fn rewind(&mut self) {
        self.tasks.clear();
        self.next = 0;
        if self.tasks.capacity() > KEPT_CAPACITY {
            self.tasks = Vec::new();
        }
    }

    /// Moves all its tasks to the back of `other`. If that is empty, none has to be touched.
    pub(super) fn move_to(&mut self, other: &mut Self) {
        if other.len() == 0 {
            mem::swap(self, other);
            other.tasks.drain(..mem::take(&mut other.next));
        }
        while let Some(task) = self.pop() {
            if task.replace_flag(self.flag, false) {
                other.push(task);
            }
        }
        self.rewind();
    }
}
