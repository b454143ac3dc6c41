//! Tasks by slot. A slab would do, but this one is half the size, and its hot paths inline.

use super::{Task, TaskId};
use crate::key::SLOT_MASK;

#[derive(Default)]
pub(super) struct Table {
    slots: Vec<Option<Task>>,
    vacant: Vec<u32>,
}

impl Table {
    pub(super) const fn new() -> Self {
        Self { slots: Vec::new(), vacant: Vec::new() }
    }

    /// Gives the slot.
    #[inline]
    pub(super) fn insert(&mut self, task: Task) -> usize {
        let slot = self.vacant.pop().map_or_else(|| self.grow(), |slot| slot as usize);
        self.slots[slot].get_or_insert(task);
        slot
    }

    fn grow(&mut self) -> usize {
        assert!((self.slots.len() as u64) < SLOT_MASK, "a loop cannot have this many tasks");
        self.slots.push(None);
        self.slots.len() - 1
    }

    #[inline]
    pub(super) fn remove_if(
        &mut self,
        slot: usize,
        chosen: impl FnOnce(&Task) -> bool,
    ) -> Option<Task> {
        let task = self.slots.get_mut(slot)?.take_if(|task| chosen(task))?;
        self.vacant.push(slot as u32);
        Some(task)
    }

    #[inline]
    pub(super) fn at(&self, slot: usize) -> Option<&Task> {
        self.slots.get(slot)?.as_ref()
    }

    #[inline]
    pub(super) fn find(&self, id: TaskId) -> Option<&Task> {
        self.at(id.slot()).filter(|task| task.id() == id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Task> {
        self.slots.iter().flatten()
    }
}
