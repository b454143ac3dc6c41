//! A hierarchical timing wheel (Varghese and Lauck, 1987) that is exact to the nanosecond.
//!
//! Read a deadline as digits in base 64. Its bucket is given by the highest digit in which it
//! differs from the cursor, and by its own value for that digit. Inserting and removing are
//! constant time. When the cursor reaches a bucket, each item there is either due or moves to a
//! lower level, so an item moves at most once for each digit.

use std::mem;

const DIGIT_BITS: u32 = 6;
const DIGITS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
/// A bucket up to this size is searched for its true earliest deadline.
const FEW: usize = 16;
/// A bucket keeps this much room when it empties. What a burst took beyond that is given back.
pub(crate) const KEPT_CAPACITY: usize = 64;

pub(crate) struct Wheel {
    cursor: u64,
    /// A bit for each level that has items, and for each level, a bit for each such bucket.
    levels: u16,
    occupied: [u64; LEVELS],
    /// `DIGITS` for each level, allocated on first use.
    buckets: Vec<Bucket>,
    due: Vec<Item>,
    /// Where each id is.
    positions: Vec<Position>,
}

#[derive(Clone, Copy)]
pub(crate) struct Item {
    pub(crate) deadline: u64,
    pub(crate) id: u32,
}

#[derive(Default)]
struct Bucket {
    items: Vec<Item>,
    /// The earliest and latest deadlines that it has held since it was last empty.
    floor: u64,
    ceiling: u64,
}

#[derive(Clone, Copy, Default)]
struct Position {
    /// `None` is the due list.
    bucket: Option<u16>,
    index: u32,
}

/// The highest digit in which two different times differ.
#[inline]
fn level_between(a: u64, b: u64) -> usize {
    ((a ^ b).ilog2() / DIGIT_BITS) as usize
}

#[inline]
fn digit(time: u64, level: usize) -> usize {
    (time >> (level as u32 * DIGIT_BITS)) as usize % DIGITS
}

impl Wheel {
    pub(crate) const fn new() -> Self {
        Self {
            cursor: 0,
            levels: 0,
            occupied: [0; LEVELS],
            buckets: Vec::new(),
            due: Vec::new(),
            positions: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.levels == 0 && self.due.is_empty()
    }

    /// The id must not be in the wheel.
    #[inline]
    pub(crate) fn insert(&mut self, item: Item) {
        if self.positions.len() <= item.id as usize {
            self.make_room_for(item.id);
        }
        let (bucket, items) = if item.deadline <= self.cursor {
            (None, &mut self.due)
        } else {
            let level = level_between(item.deadline, self.cursor);
            let digit = digit(item.deadline, level);
            self.levels |= 1 << level;
            self.occupied[level] |= 1 << digit;
            let bucket = &mut self.buckets[level * DIGITS + digit];
            (bucket.floor, bucket.ceiling) = match bucket.items.is_empty() {
                true => (item.deadline, item.deadline),
                false => (bucket.floor.min(item.deadline), bucket.ceiling.max(item.deadline)),
            };
            (Some((level * DIGITS + digit) as u16), &mut bucket.items)
        };
        self.positions[item.id as usize] = Position { bucket, index: items.len() as u32 };
        items.push(item);
    }

    #[cold]
    fn make_room_for(&mut self, id: u32) {
        self.buckets.resize_with(LEVELS * DIGITS, Bucket::default);
        self.positions.resize(id as usize + 64, Position::default());
    }

    /// Says that all its ids are below `limit`.
    pub(crate) fn limit_ids(&mut self, limit: usize) {
        if self.positions.len() > 2 * limit.max(KEPT_CAPACITY) {
            self.positions.truncate(limit);
            self.positions.shrink_to_fit();
            self.due.shrink_to_fit();
        }
    }

    /// The id must be in the wheel.
    #[inline]
    pub(crate) fn remove(&mut self, id: u32) {
        let Position { bucket, index } = self.positions[id as usize];
        let items = match bucket {
            Some(bucket) => &mut self.buckets[usize::from(bucket)].items,
            None => &mut self.due,
        };
        let last = items.pop().expect("the id is in the wheel");
        if let Some(gap) = items.get_mut(index as usize) {
            *gap = last;
            self.positions[last.id as usize].index = index;
        } else if let Some(bucket) = bucket.filter(|_| items.is_empty()) {
            self.vacate(bucket.into());
        }
    }

    #[inline]
    fn vacate(&mut self, bucket: usize) {
        let level = bucket / DIGITS;
        self.occupied[level] &= !(1 << (bucket % DIGITS));
        if self.occupied[level] == 0 {
            self.levels &= !(1 << level);
        }
        self.buckets[bucket].items.shrink_to(KEPT_CAPACITY);
    }

    /// Moves the cursor, so that every item up to `now` is due.
    #[inline]
    pub(crate) fn advance(&mut self, now: u64) {
        if now <= self.cursor {
            return;
        }
        let top = level_between(now, mem::replace(&mut self.cursor, now));
        // Lowest level first, since that is the direction in which items move.
        for level in (self.levels.trailing_zeros() as usize)..=top {
            let last_digit = if level == top { digit(now, level) } else { DIGITS - 1 };
            for digit in ones(self.occupied[level] & u64::MAX >> (DIGITS - 1 - last_digit)) {
                self.redistribute(level * DIGITS + digit);
            }
        }
    }

    fn redistribute(&mut self, bucket: usize) {
        let mut items = mem::take(&mut self.buckets[bucket].items);
        items.drain(..).for_each(|item| self.insert(item));
        self.buckets[bucket].items = items;
        self.vacate(bucket);
    }

    #[inline]
    pub(crate) fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    /// Takes out the items that are due, in no order.
    pub(crate) fn take_due(&mut self) -> impl Iterator<Item = Item> {
        self.due.drain(..)
    }

    /// A time past the cursor, before which nothing more becomes due. It is the next deadline,
    /// unless that one shares a large bucket with an earlier one that has been removed.
    pub(crate) fn earliest(&self) -> Option<u64> {
        let bucket = self.buckets_in_order().next()?;
        if bucket.items.len() > FEW {
            return Some(bucket.floor);
        }
        bucket.items.iter().map(|item| item.deadline).min()
    }

    /// About how many items are due by `limit`, and when the last of them is. A large bucket is
    /// taken to be evenly filled.
    pub(crate) fn due_by(&self, limit: u64) -> (usize, u64) {
        let (mut count, mut last) = (0, 0);
        for bucket in self.buckets_in_order().take_while(|bucket| bucket.floor <= limit) {
            if bucket.items.len() > FEW {
                last = bucket.ceiling.min(limit);
                let share =
                    (last - bucket.floor + 1) as f64 / (bucket.ceiling - bucket.floor + 1) as f64;
                count += (bucket.items.len() as f64 * share) as usize;
            } else {
                for item in bucket.items.iter().filter(|item| item.deadline <= limit) {
                    (count, last) = (count + 1, last.max(item.deadline));
                }
            }
        }
        (count, last)
    }

    fn buckets_in_order(&self) -> impl Iterator<Item = &Bucket> {
        let indexes =
            move |level: usize| ones(self.occupied[level]).map(move |digit| level * DIGITS + digit);
        ones(self.levels.into()).flat_map(indexes).map(|index| &self.buckets[index])
    }
}

/// The positions of the bits that are set, lowest first.
fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}
