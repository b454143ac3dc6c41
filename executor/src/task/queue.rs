//! A queue of tasks. Unlike a ring's, its push and pop are a few instructions each.

use std::mem;

use super::Task;

/// It keeps this much room when it empties. What a burst took beyond that is given back.
const KEPT_CAPACITY: usize = 1 << 14;
/// A move can give a task one more place in the same queue, and each is a pointer that is counted.
const MOVES_BETWEEN_SWEEPS: u32 = 1 << 10;

/// The places that have been popped are used again only once it is empty, or has been moved.
pub(super) struct Queue {
    /// The flag of the tasks that are here.
    pub(super) flag: u8,
    tasks: Vec<Option<Task>>,
    next: usize,
    moves: u32,
}

impl Queue {
    pub(super) const fn new(flag: u8) -> Self {
        Self { flag, tasks: Vec::new(), next: 0, moves: 0 }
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
        other.moves = (other.moves + 1) % MOVES_BETWEEN_SWEEPS;
        if other.moves == 0 {
            other.sweep();
        }
    }

    /// Leaves only the first place of each task that is still queued.
    #[cold]
    fn sweep(&mut self) {
        self.tasks
            .retain(|place| place.as_ref().is_some_and(|it| it.replace_flag(self.flag, false)));
        self.tasks.iter().flatten().for_each(|task| _ = task.replace_flag(self.flag, true));
        self.next = 0;
    }
}
