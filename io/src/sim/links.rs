//! The way between two hosts: how long it takes, what it loses, and whether it is cut.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use phaseloop_executor::driver::loop_local;
use phaseloop_executor::simulation::with_rng;
use phaseloop_timers::Instant;
use phaseloop_timers::simulation::next_multiple;

use super::hosts::Host;
use super::schedule::{self, Action};

/// The same in both directions.
#[derive(Clone, Debug)]
pub struct LinkSettings {
    /// How long a packet takes, once it has been sent.
    pub latency: RangeInclusive<Duration>,
    /// Bytes a second, which all that goes one way shares.
    pub bandwidth: Option<u64>,
    /// The chance that a datagram is lost.
    pub loss: f64,
}

const fn with_latency(least: u64, most: u64) -> LinkSettings {
    let latency = Duration::from_micros(least)..=Duration::from_micros(most);
    LinkSettings { latency, bandwidth: None, loss: 0.0 }
}

/// How many different latencies a link has at any moment.
const STEPS: u32 = 16;
const DEFAULT: LinkSettings = with_latency(100, 5000);
const LOOPBACK: LinkSettings = with_latency(1, 50);

/// One direction.
struct Link {
    settings: LinkSettings,
    /// Until when it is busy sending what it has been given.
    busy_until: Instant,
    /// While it is cut, what will be sent again once it is not.
    stalled: Option<Vec<Action>>,
}

loop_local! {
    static LINKS: RefCell<BTreeMap<(Host, Host), Link>> = RefCell::new(BTreeMap::new());
    static EVER_CUT: Cell<bool> = Cell::new(false);
    static FOR_NEW_LINKS: RefCell<LinkSettings> = RefCell::new(DEFAULT);
}

fn with_link<R>(from: Host, to: Host, use_it: impl FnOnce(&mut Link) -> R) -> R {
    let new = || {
        let settings = if from == to { LOOPBACK } else { FOR_NEW_LINKS.with_borrow(Clone::clone) };
        Link { settings, busy_until: Instant::now(), stalled: None }
    };
    LINKS.with_borrow_mut(|links| use_it(links.entry((from, to)).or_insert_with(new)))
}

/// Changes the link between two hosts. With none, every link between different hosts, now or later.
pub fn change_link(between: Option<(Host, Host)>, change: impl Fn(&mut LinkSettings)) {
    if let Some((one, other)) = between {
        with_link(one, other, |link| change(&mut link.settings));
        return with_link(other, one, |link| change(&mut link.settings));
    }
    FOR_NEW_LINKS.with_borrow_mut(&change);
    LINKS.with_borrow_mut(|links| {
        links
            .iter_mut()
            .filter(|((from, to), _)| from != to)
            .for_each(|(_, link)| change(&mut link.settings));
    });
}

/// Lets nothing through from one host to the other.
pub fn partition(from: Host, to: Host) {
    EVER_CUT.set(true);
    with_link(from, to, |link| _ = link.stalled.get_or_insert_default());
}

/// Undoes [`partition`].
pub fn repair(from: Host, to: Host) {
    let stalled = with_link(from, to, |link| link.stalled.take());
    stalled.into_iter().flatten().for_each(|arrive| send_reliably(from, to, 0, arrive));
}

pub(super) fn is_cut(from: Host, to: Host) -> bool {
    EVER_CUT.get() && with_link(from, to, |link| link.stalled.is_some())
}

impl Link {
    fn arrival_of(&mut self, bytes: usize) -> Instant {
        let sending =
            self.settings.bandwidth.map(|rate| Duration::from_secs_f64(bytes as f64 / rate as f64));
        self.busy_until = self.busy_until.max(Instant::now()) + sending.unwrap_or_default();
        let (least, most) = (*self.settings.latency.start(), *self.settings.latency.end());
        // Arrivals fall on a grid, so that packets also come together, as they do at a busy host.
        let step = (most - least) / STEPS;
        let first = next_multiple(self.busy_until + least, step);
        first + step * with_rng(|rng| rng.u32(..STEPS))
    }
}

/// `arrive` is called in the end, unless the link stays cut. Packets can overtake each other.
pub(super) fn send_reliably(from: Host, to: Host, bytes: usize, arrive: Action) {
    let arrive_unless_cut = move || match is_cut(from, to) {
        true => with_link(from, to, |link| link.stalled.get_or_insert_default().push(arrive)),
        false => arrive(),
    };
    schedule::at(with_link(from, to, |link| link.arrival_of(bytes)), Box::new(arrive_unless_cut));
}

/// It is lost by chance, if the link is cut at either end of its trip, or if a second's worth is ahead
/// of it.
pub(super) fn send_datagram(from: Host, to: Host, bytes: usize, arrive: impl FnOnce() + 'static) {
    let arrival = with_link(from, to, |link| {
        let is_full = link.busy_until > Instant::now() + Duration::from_secs(1);
        let is_lost =
            link.stalled.is_some() || is_full || with_rng(|rng| rng.f64()) < link.settings.loss;
        (!is_lost).then(|| link.arrival_of(bytes))
    });
    if let Some(time) = arrival {
        schedule::at(time, Box::new(move || _ = (!is_cut(from, to)).then(arrive)));
    }
}

pub(super) fn clear() {
    drop(LINKS.take());
    EVER_CUT.set(false);
    FOR_NEW_LINKS.replace(DEFAULT);
}
