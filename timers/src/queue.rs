//! The loop's deadlines, and who waits for each.
//!
//! ```text
//! arm ---> waiting ---collect_due---> in the batch ---next_due---> fired
//! ```
//!
//! An entry can be removed in any of these states.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use phaseloop_executor::driver::{Clock, Wait, notify_host};
use phaseloop_executor::inspect::RequestInfo;
use phaseloop_executor::raw::{Request, Site, Waiter};
use slab::Slab;

use crate::clock::{MODE, Mode};
use crate::wheel::{Item, Wheel};
use crate::{Instant, clock, monotonic};

/// Waking costs a hundred times what firing a timer does. So when this many deadlines fall within
/// this many nanoseconds, the loop wakes once, for the last of them.
const COALESCED: usize = 4;
const COALESCING_WINDOW: u64 = 1_000_000;

/// What listings call a sleep. It is a thin reference, to keep a `Sleep` small.
pub(crate) type Label = &'static &'static str;

/// A handle that has a deadline in the queue.
pub(crate) trait Expiring {
    /// It has joined the batch. This must not use the queue.
    fn on_due(&self);

    fn fire(self: Rc<Self>);
}

thread_local! {
    // No destructor, so that a `Loop` in another thread-local can be dropped in either order.
    static QUEUE: ManuallyDrop<RefCell<Option<Queue>>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Lends this thread's queue. `use_it` must not wake or drop anything of a user's.
#[inline]
pub(crate) fn with_queue<R>(use_it: impl FnOnce(&mut Queue) -> R) -> R {
    QUEUE.with(|queue| use_it(queue.borrow_mut().as_mut().expect("a loop has a timer queue")))
}

pub(crate) fn replace_queue(new: Option<Queue>) -> Option<Queue> {
    QUEUE.with(|queue| queue.replace(new))
}

pub(crate) struct Queue {
    /// Each clock's cached reading and wheel.
    now: [Instant; 2],
    wheels: [Wheel; 2],
    entries: Slab<Entry>,
    /// `(deadline, serial, slot)`, last to fire first.
    batch: Vec<(u64, u64, u32)>,
}

pub(crate) struct Entry {
    deadline: Instant,
    serial: u64,
    clock: Clock,
    stage: Stage,
    pub(crate) target: Target,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    InBatch,
    Fired,
}

pub(crate) enum Target {
    Sleep { waiter: Option<Waiter>, kind: Label, site: Site, request: Option<Request> },
    Timer(Rc<dyn Expiring>),
}

/// What firing an entry takes, once the queue is no longer borrowed.
pub(crate) enum Due {
    Sleep(Option<Waiter>, Option<Request>),
    Timer(Rc<dyn Expiring>),
}

impl Queue {
    pub(crate) fn new() -> Self {
        Self {
            now: [Instant::now_on(Clock::Real); 2],
            wheels: [Wheel::new(), Wheel::new()],
            entries: Slab::new(),
            batch: Vec::new(),
        }
    }

    pub(crate) fn turn_time(&self) -> Instant {
        self.now[Clock::Loop as usize]
    }

    pub(crate) fn refresh(&mut self) {
        let real = Instant::now_on(Clock::Real);
        self.now[Clock::Real as usize] = real;
        self.now[Clock::Loop as usize] = Instant(clock::reading_at(real.0));
    }

    #[inline]
    pub(crate) fn arm(
        &mut self,
        clock: Clock,
        deadline: Instant,
        serial: u64,
        target: Target,
    ) -> usize {
        let slot =
            self.entries.insert(Entry { deadline, serial, clock, stage: Stage::Waiting, target });
        self.wheels[clock as usize].insert(Item { deadline: on_wheel(deadline), id: slot as u32 });
        notify_host();
        slot
    }

    #[inline]
    pub(crate) fn remove(&mut self, slot: usize) -> Entry {
        let entry = self.entries.remove(slot);
        if entry.stage == Stage::Waiting {
            self.wheels[entry.clock as usize].remove(slot as u32);
        }
        entry
    }

    #[inline]
    pub(crate) fn has_fired(&self, slot: usize) -> bool {
        self.entries[slot].stage == Stage::Fired
    }

    /// Gives back the waiter that this displaces.
    #[inline]
    pub(crate) fn set_waiter(&mut self, slot: usize, new: Waiter) -> Option<Waiter> {
        match &mut self.entries[slot].target {
            Target::Sleep { waiter, .. } => waiter.replace(new),
            Target::Timer(_) => Some(new),
        }
    }

    /// Whether a sleep that has not been armed can end at once: its deadline has passed, and it
    /// would overtake no timer that has yet to fire.
    #[inline]
    pub(crate) fn is_already_over(&mut self, clock: Clock, deadline: Instant) -> bool {
        let is_far_off = MODE.get() == Mode::Real && deadline.0 > monotonic::upper_bound_on_now();
        !is_far_off && self.has_passed_alone(clock, deadline)
    }

    fn has_passed_alone(&mut self, clock: Clock, deadline: Instant) -> bool {
        let wheel = &self.wheels[clock as usize];
        deadline <= Instant::now_on(clock)
            && self.batch.last().is_none_or(|(next, ..)| *next > on_wheel(deadline))
            && !wheel.has_due()
            && wheel.earliest().is_none_or(|next| next > on_wheel(deadline))
    }

    /// Brings both wheels up to their cached clocks. True if anything is due.
    #[inline]
    fn advance(&mut self) -> bool {
        let mut any_due = false;
        for clock in 0..self.wheels.len() {
            if !self.wheels[clock].is_empty() {
                let now = on_wheel(self.now[clock]).min(on_wheel(Instant::NEVER) - 1);
                self.wheels[clock].advance(now);
                any_due |= self.wheels[clock].has_due();
            }
        }
        any_due
    }

    pub(crate) fn earliest(&self, clock: Clock) -> Option<Instant> {
        let earliest = self.wheels[clock as usize].earliest();
        earliest.map(off_wheel).filter(|deadline| *deadline != Instant::NEVER)
    }

    fn wake_time(&self, clock: Clock) -> Option<Instant> {
        let earliest = self.earliest(clock)?;
        let (count, last) = self.wheels[clock as usize]
            .due_by(on_wheel(earliest).saturating_add(COALESCING_WINDOW));
        Some(if count >= COALESCED { off_wheel(last) } else { earliest })
    }

    pub(crate) fn next_deadline(&mut self) -> Wait {
        if self.advance() {
            return Wait::No;
        }
        let on_loop_clock =
            self.wake_time(Clock::Loop).and_then(|it| clock::real_moment_of(it.0).map(Instant));
        let in_real_time = self.wake_time(Clock::Real);
        on_loop_clock
            .into_iter()
            .chain(in_real_time)
            .min()
            .map_or(Wait::Forever, |deadline| Wait::Until(deadline.into()))
    }

    pub(crate) fn collect_due(&mut self) {
        if !self.advance() {
            return;
        }
        for Item { deadline, id } in self.wheels.iter_mut().flat_map(Wheel::take_due) {
            let entry = &mut self.entries[id as usize];
            entry.stage = Stage::InBatch;
            if let Target::Timer(timer) = &entry.target {
                timer.on_due();
            }
            self.batch.push((deadline, entry.serial, id));
        }
        self.batch.sort_unstable_by(|a, b| b.cmp(a));
    }

    /// The next entry of the batch that has not been removed meanwhile.
    pub(crate) fn next_due(&mut self) -> Option<Due> {
        loop {
            let (_, _, slot) = self.batch.pop()?;
            // A slot that has been used again is waiting, since only `collect_due` says otherwise.
            let Some(entry) =
                self.entries.get_mut(slot as usize).filter(|it| it.stage == Stage::InBatch)
            else {
                continue;
            };
            entry.stage = Stage::Fired;
            return Some(match &mut entry.target {
                Target::Sleep { waiter, request, .. } => Due::Sleep(waiter.take(), request.take()),
                Target::Timer(timer) => Due::Timer(timer.clone()),
            });
        }
    }

    pub(crate) fn describe_deadline(&self, slot: usize) -> String {
        let Entry { deadline, clock, .. } = self.entries[slot];
        match deadline {
            Instant::NEVER => "never due".to_owned(),
            _ => format!("due in {:.1?}", deadline - Instant::now_on(clock)),
        }
    }

    /// The program's waiting sleeps. One that has a `Request` is listed through that.
    pub(crate) fn requests(&self) -> Vec<RequestInfo> {
        let listed = |(slot, entry): (usize, &Entry)| match entry.target {
            Target::Sleep { kind, site, request: None, .. }
                if entry.clock == Clock::Loop && entry.stage != Stage::Fired =>
            {
                let details = self.describe_deadline(slot);
                Some(RequestInfo { id: entry.serial, kind, keeps_loop_alive: false, site, details })
            }
            _ => None,
        };
        self.entries.iter().filter_map(listed).collect()
    }
}

/// The wheels count from 0, and instants from `i64::MIN`.
#[inline]
fn on_wheel(instant: Instant) -> u64 {
    instant.0.abs_diff(i64::MIN)
}

fn off_wheel(time: u64) -> Instant {
    Instant(i64::MIN.wrapping_add_unsigned(time))
}
