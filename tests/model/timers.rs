//! The timer queue against a sorted list, on the paused clock.
//!
//! One task arms, moves and cancels sleeps and timers, each with a waker of its own. It runs after
//! every firing, so it also changes the queue in the middle of a batch.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use fastrand::Rng;
use futures_util::FutureExt;
use phaseloop::time::{Instant, Sleep, Timer, advance, sleep, sleep_until};
use phaseloop::{Loop, Phase, Tick};

use crate::common::seeds::{any_magnitude, for_each_seed};

#[test]
fn timers_fire_exactly_as_a_sorted_list_says() {
    for_each_seed(100, |rng| {
        Loop::builder().start_paused(true).block_on(async {
            let mut model = Model::new(rng, poll_fn(|cx| Poll::Ready(cx.waker().clone())).await);
            let mut never = sleep(Duration::MAX);
            for _ in 0..300 {
                for _ in 0..any_magnitude(&mut model.rng, 5) {
                    model.change_something();
                }
                model.check_next_firing().await;
                assert!((&mut never).now_or_never().is_none());
            }
            model.stop_repeating();
            while !model.list.is_empty() {
                model.check_next_firing().await;
            }
        });
    });
}

/// A deadline, and the order in which it was set.
type Place = (Instant, u64);

struct Model {
    rng: Rng,
    /// Delays are below `2^bits` nanoseconds: from ties everywhere to weeks.
    bits: u32,
    now: Instant,
    starts: u64,
    list: BTreeMap<Place, Entry>,
    stopped: Vec<Entry>,
    fired: Arc<Mutex<VecDeque<u64>>>,
    task: Waker,
}

struct Entry {
    /// Its first place in the order, which its waker reports.
    name: u64,
    armed: Armed,
}

enum Armed {
    Sleep(Sleep),
    // The tick is dropped first, so that the close does not wake it.
    Timer(Tick, Timer),
}

struct Probe {
    name: u64,
    fired: Arc<Mutex<VecDeque<u64>>>,
    task: Waker,
}

impl Wake for Probe {
    fn wake(self: Arc<Self>) {
        self.fired.lock().unwrap().push_back(self.name);
        self.task.wake_by_ref();
    }
}

impl Model {
    fn new(mut rng: Rng, task: Waker) -> Self {
        let (bits, now) = (rng.u32(2..=52), Instant::now());
        Self {
            rng,
            bits,
            now,
            starts: 0,
            list: BTreeMap::new(),
            stopped: Vec::new(),
            fired: Arc::default(),
            task,
        }
    }

    fn change_something(&mut self) {
        match self.rng.u8(..16) {
            0..5 => self.start_a_sleep(),
            5..8 => self.start_a_timer(),
            8..12 => self.move_one(),
            12..15 => self.cancel_one(),
            _ => {
                let step = self.any_delay();
                // The first poll moves the clock.
                assert!(advance(step).now_or_never().is_none());
                self.now += step;
            }
        }
    }

    fn start_a_sleep(&mut self) {
        let place = self.any_place();
        let mut entry = Entry { name: place.1, armed: Armed::Sleep(sleep_until(place.0)) };
        if self.has_fired(&mut entry) {
            assert_eq!(place.0, self.now, "a sleep was over early");
            assert!(self.list.range(..place).next().is_none(), "a sleep overtook another");
        } else {
            self.list.insert(place, entry);
        }
    }

    fn start_a_timer(&mut self) {
        let (place, timer) = (self.any_place(), Timer::new());
        timer.start_at(place.0);
        if self.rng.u8(..4) == 0 {
            timer.set_repeat(self.any_delay());
        }
        self.wait_at(place, Entry { name: place.1, armed: Armed::Timer(timer.tick(), timer) });
    }

    fn move_one(&mut self) {
        let Some(mut entry) = self.take_any() else { return };
        let place = self.any_place();
        match &mut entry.armed {
            Armed::Sleep(sleep) => Pin::new(sleep).reset(place.0),
            Armed::Timer(_, timer) => timer.start_at(place.0),
        }
        // Not polled again: the waker must have moved with it.
        self.list.insert(place, entry);
    }

    fn cancel_one(&mut self) {
        let Some(entry) = self.take_any() else { return };
        if let Armed::Timer(_, timer) = &entry.armed
            && self.rng.bool()
        {
            timer.stop();
            // If it fires after all, its waker reports a name that is not on the list.
            self.stopped.push(entry);
        }
    }

    fn stop_repeating(&self) {
        for entry in self.list.values() {
            if let Armed::Timer(_, timer) = &entry.armed {
                timer.set_repeat(None);
            }
        }
    }

    async fn check_next_firing(&mut self) {
        let Some(((deadline, _), mut entry)) = self.list.pop_first() else { return };
        let next = || self.fired.lock().unwrap().pop_front();
        let name = poll_fn(|_| next().map_or(Poll::Pending, Poll::Ready)).await;
        self.now = self.now.max(deadline);
        assert_eq!(name, entry.name, "the wrong one fired");
        assert_eq!(Instant::now(), self.now, "it fired at the wrong time");
        assert_eq!(Phase::current(), Some(Phase::Timers));
        assert!(self.has_fired(&mut entry));
        if let Armed::Timer(tick, timer) = &mut entry.armed
            && let Some(period) = timer.repeat()
        {
            *tick = timer.tick();
            let place = self.place_at(self.now + period);
            self.wait_at(place, entry);
        }
    }

    fn wait_at(&mut self, place: Place, mut entry: Entry) {
        assert!(!self.has_fired(&mut entry), "a timer ticked outside the timers phase");
        self.list.insert(place, entry);
    }

    fn has_fired(&self, entry: &mut Entry) -> bool {
        let probe = Probe { name: entry.name, fired: self.fired.clone(), task: self.task.clone() };
        let waker = Waker::from(Arc::new(probe));
        let cx = &mut Context::from_waker(&waker);
        match &mut entry.armed {
            Armed::Sleep(sleep) => sleep.poll_unpin(cx).is_ready(),
            Armed::Timer(tick, _) => tick.poll_unpin(cx) == Poll::Ready(true),
        }
    }

    fn any_delay(&mut self) -> Duration {
        Duration::from_nanos(any_magnitude(&mut self.rng, self.bits))
    }

    fn any_listed(&mut self) -> Option<Place> {
        self.rng.choice(self.list.keys().copied())
    }

    fn take_any(&mut self) -> Option<Entry> {
        self.any_listed().and_then(|place| self.list.remove(&place))
    }

    /// Often it ties with one that was set long ago, and so took another way through the queue.
    fn any_place(&mut self) -> Place {
        let tie = if self.rng.u8(..4) == 0 { self.any_listed() } else { None };
        let fresh = self.now + self.any_delay();
        self.place_at(tie.map_or(fresh, |(deadline, _)| deadline.max(self.now)))
    }

    fn place_at(&mut self, deadline: Instant) -> Place {
        self.starts += 1;
        (deadline, self.starts)
    }
}
