//! The loop's deadlines, and who waits for each.
//!
//! ```text
//! arm ---> waiting ---collect_due---> in the batch ---next_due---> fired
//! ```
//!
//! An entry can be removed in any of these states.

use std::cell::RefCell;
use std::mem;
use std::rc::Rc;

use phaseloop_executor::driver::{
    Clock, Wait, loop_local, next_serial, notify_outer_loop, remove_from,
};
use phaseloop_executor::inspect::RequestInfo;
use phaseloop_executor::raw::{Request, Site, Waiter};
use slab::Slab;

use crate::clock::{MODE, Mode};
use crate::wheel::{Item, KEPT_CAPACITY, Wheel};
use crate::{Instant, clock, monotonic};

/// Waking costs a hundred times what firing a timer does. So when this many deadlines fall within
/// this many nanoseconds, the loop wakes once, for the last of them.
const COALESCED: usize = 4;
const COALESCING_WINDOW: u64 = 1_000_000;

/// What listings call a sleep. It is a thin reference, to keep a `Sleep` small.
pub(crate) type Label = &'static &'static str;
pub(crate) const UNLISTED: Label = &"";

/// A handle that has a deadline in the queue.
pub(crate) trait Expiring {
    /// It has joined the batch. This must not use the queue.
    fn on_due(&self);

    fn fire(self: Rc<Self>);
}

loop_local! {
    static QUEUE: RefCell<Option<Queue>> = RefCell::new(None);
}

/// Lends this thread's queue. `use_it` must not wake or drop anything of a user's.
#[inline(always)]
pub(crate) fn with_queue<R>(use_it: impl FnOnce(&mut Queue) -> R) -> R {
    use_it(QUEUE.borrow_mut().as_mut().expect("a loop has a timer queue"))
}

pub(crate) fn replace_queue(new: Option<Queue>) -> Option<Queue> {
    QUEUE.replace(new)
}

pub(crate) struct Queue {
    /// Each clock's cached reading and wheel.
    now: [Instant; 2],
    wheels: [Wheel; 2],
    entries: Slab<Entry>,
    /// An entry that a sleep has left. The next is mostly armed at once, and fills it in place.
    spare: Option<usize>,
    /// `(deadline, serial, slot)`, last to fire first.
    batch: Vec<(u64, u64, u32)>,
}

struct Entry {
    deadline: Instant,
    serial: u64,
    clock: Clock,
    stage: Stage,
    label: Label,
    site: Site,
    /// A sleep's.
    waiter: Option<Waiter>,
    request: Option<Request>,
    /// A handle's.
    timer: Option<Rc<dyn Expiring>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    InBatch,
    Fired,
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
            spare: None,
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

    /// An entry that is not armed yet.
    #[inline]
    pub(crate) fn insert(&mut self, label: Label, site: Site, request: Option<Request>) -> usize {
        let slot = self.spare.take().unwrap_or_else(|| self.insert_blank(label, site));
        let entry = &mut self.entries[slot];
        (entry.label, entry.site) = (label, site);
        if request.is_some() {
            entry.request = request;
        }
        slot
    }

    fn insert_blank(&mut self, label: Label, site: Site) -> usize {
        let (deadline, clock, stage) = (Instant::NEVER, Clock::Loop, Stage::Fired);
        let (serial, waiter, request, timer) = Default::default();
        self.entries.insert(Entry {
            deadline,
            serial,
            clock,
            stage,
            label,
            site,
            waiter,
            request,
            timer,
        })
    }

    /// Gives an entry a deadline, in place of any earlier one.
    #[inline(always)]
    pub(crate) fn arm(&mut self, slot: usize, clock: Clock, deadline: Instant, serial: u64) {
        let entry = self.disarm(slot);
        (entry.deadline, entry.serial) = (deadline, serial);
        (entry.clock, entry.stage) = (clock, Stage::Waiting);
        self.wheels[clock as usize].insert(Item { deadline: on_wheel(deadline), id: slot as u32 });
        notify_outer_loop();
    }

    pub(crate) fn arm_timer(&mut self, timer: Rc<dyn Expiring>, site: Site, at: Instant) -> usize {
        let slot = self.insert(&"Timer", site, None);
        self.entries[slot].timer = Some(timer);
        self.arm(slot, Clock::Loop, at, next_serial());
        slot
    }

    #[inline(always)]
    fn disarm(&mut self, slot: usize) -> &mut Entry {
        let entry = &mut self.entries[slot];
        if mem::replace(&mut entry.stage, Stage::Fired) == Stage::Waiting {
            self.wheels[entry.clock as usize].remove(slot as u32);
        }
        entry
    }

    /// Gives back the waiter, to be dropped once the queue is no longer borrowed.
    #[inline]
    pub(crate) fn remove(&mut self, slot: usize) -> Option<Waiter> {
        let entry = self.disarm(slot);
        // The timer is the caller.
        (entry.request, entry.timer) = (None, None);
        let waiter = entry.waiter.take();
        // The lower is kept, so that it does not stop the table from shrinking.
        if let Some(other) = self.spare.replace(slot) {
            self.free(other.max(slot));
            self.spare = Some(other.min(slot));
        }
        waiter
    }

    fn free(&mut self, slot: usize) {
        remove_from(&mut self.entries, slot);
        self.wheels.iter_mut().for_each(|wheel| wheel.limit_ids(self.entries.capacity()));
    }

    #[inline]
    pub(crate) fn has_fired(&self, slot: usize) -> bool {
        self.entries[slot].stage == Stage::Fired
    }

    /// Gives back the waiter that this displaces.
    #[inline]
    pub(crate) fn set_waiter(&mut self, slot: usize, new: Waiter) -> Option<Waiter> {
        self.entries[slot].waiter.replace(new)
    }

    /// A sleep that had fired gave up its request.
    pub(crate) fn set_request(&mut self, slot: usize, request: Option<Request>) {
        self.entries[slot].request = request;
    }

    /// Whether a sleep that has not been armed can end at once: its deadline has passed, and it
    /// would overtake no timer that has yet to fire.
    #[inline]
    pub(crate) fn is_already_over(&mut self, clock: Clock, deadline: Instant) -> bool {
        let is_far_off = MODE.get() == Mode::Real && deadline.0 > monotonic::upper_bound_on_now();
        !is_far_off && self.has_passed_alone(clock, deadline)
    }

    /// Likewise, for one that is moving from this entry.
    pub(crate) fn is_over_without(&mut self, slot: usize, deadline: Instant) -> bool {
        let clock = self.disarm(slot).clock;
        self.is_already_over(clock, deadline)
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

    pub(crate) fn collect_due(&mut self) -> bool {
        if !self.advance() {
            return false;
        }
        for Item { deadline, id } in self.wheels.iter_mut().flat_map(Wheel::take_due) {
            let entry = &mut self.entries[id as usize];
            entry.stage = Stage::InBatch;
            if let Some(timer) = &entry.timer {
                timer.on_due();
            }
            self.batch.push((deadline, entry.serial, id));
        }
        self.batch.sort_unstable_by(|a, b| b.cmp(a));
        true
    }

    /// The next entry of the batch that has not been removed meanwhile.
    pub(crate) fn next_due(&mut self) -> Option<Due> {
        loop {
            let Some((_, _, slot)) = self.batch.pop() else {
                self.batch.shrink_to(KEPT_CAPACITY);
                return None;
            };
            // A slot that has been used again is waiting, since only `collect_due` says otherwise.
            let Some(entry) =
                self.entries.get_mut(slot as usize).filter(|it| it.stage == Stage::InBatch)
            else {
                continue;
            };
            entry.stage = Stage::Fired;
            return Some(match &entry.timer {
                None => Due::Sleep(entry.waiter.take(), entry.request.take()),
                Some(timer) => Due::Timer(timer.clone()),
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

    pub(crate) fn waiters(&self, each: &mut dyn FnMut(&Waiter, String)) {
        for (slot, Entry { waiter, label, .. }) in &self.entries {
            let label = if *label == UNLISTED { "sleep" } else { label };
            waiter
                .iter()
                .for_each(|it| each(it, format!("its {label} ({})", self.describe_deadline(slot))));
        }
    }

    /// The program's waiting sleeps. One that has a `Request` is listed through that.
    pub(crate) fn requests(&self) -> Vec<RequestInfo> {
        let listed = |(slot, entry): (usize, &Entry)| {
            let is_a_tasks = entry.request.is_none() && entry.timer.is_none();
            let Entry { serial: id, label: kind, site, clock, stage, .. } = *entry;
            (is_a_tasks && clock == Clock::Loop && kind != UNLISTED && stage != Stage::Fired).then(
                || {
                    let details = self.describe_deadline(slot);
                    RequestInfo { id, kind, keeps_loop_alive: false, site, details }
                },
            )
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
