//! A case: one workload at one size, who runs it, and what phaseloop should achieve.

use std::fmt::Display;
use std::io;

use crate::driver::Driver;

/// One way to run a case's workload. It runs in a worker process.
pub struct Entrant {
    pub name: &'static str,
    pub run: Box<dyn Fn() -> io::Result<String>>,
}

impl Entrant {
    /// A job's `run` gives its cost. A server's never returns.
    pub fn new<T: Display>(name: &'static str, run: impl Fn() -> io::Result<T> + 'static) -> Self {
        let run = Box::new(move || Ok(run()?.to_string()));
        Self { name, run }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }
}

/// The entrants that a case starts with.
pub struct Sides {
    pub ours: Entrant,
    pub baseline: Entrant,
    pub peers: Vec<Entrant>,
}

impl Sides {
    pub fn new(ours: Entrant, baseline: Entrant) -> Self {
        let peers = Vec::new();
        Self { ours, baseline, peers }
    }

    pub fn baseline_named(mut self, name: &'static str) -> Self {
        self.baseline.name = name;
        self
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    None,
    /// The rival's cost divided by ours is at least this.
    Ratio(f64),
    /// Our own cost, in the driver's unit, is at most this.
    AtMost(f64),
}

/// Whom a comparison is with.
#[derive(Clone, Copy)]
pub enum Rival {
    Entrant(usize),
    /// The other runtime with the lowest median cost, tokio included.
    BestPeer,
}

#[derive(Clone, Copy)]
pub enum Metric {
    Cost,
    TailLatency,
}

/// What one row of the table compares.
pub struct Comparison {
    pub rival: Rival,
    pub metric: Metric,
    pub target: Target,
}

pub struct Case {
    pub title: String,
    pub driver: Driver,
    /// Ours, the baseline, the peers, and then any others.
    pub entrants: Vec<Entrant>,
    pub peer_count: usize,
    pub comparisons: Vec<Comparison>,
    pub is_charted: bool,
}

impl Case {
    pub const OURS: usize = 0;
    pub const BASELINE: usize = 1;

    /// A case with a row against the baseline, held to `target`.
    pub fn new(title: impl Into<String>, driver: Driver, sides: Sides, target: Target) -> Self {
        let case = Self {
            title: title.into(),
            driver,
            entrants: vec![sides.ours],
            peer_count: sides.peers.len(),
            comparisons: Vec::new(),
            is_charted: false,
        };
        let mut case = case.against(sides.baseline, target);
        case.entrants.extend(sides.peers);
        case
    }

    pub fn against(mut self, entrant: Entrant, target: Target) -> Self {
        let rival = Rival::Entrant(self.entrants.len());
        self.entrants.push(entrant);
        self.comparing(rival, Metric::Cost, target)
    }

    pub fn against_best_peer(self, target: Target) -> Self {
        self.comparing(Rival::BestPeer, Metric::Cost, target)
    }

    /// Puts it in the chart.
    pub fn charted(self) -> Self {
        Self { is_charted: true, ..self }
    }

    pub fn with_tail_latency(self, target: Target) -> Self {
        self.comparing(Rival::Entrant(Self::BASELINE), Metric::TailLatency, target)
    }

    fn comparing(mut self, rival: Rival, metric: Metric, target: Target) -> Self {
        self.comparisons.push(Comparison { rival, metric, target });
        self
    }
}
