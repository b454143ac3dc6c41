//! How one sample is taken from a worker.

use std::io;

use crate::sample::Sample;
use crate::worker::Worker;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Nanos,
    CpuNanos,
    Bytes,
    /// A size as a multiple of an earlier one.
    Growth,
}

type Measure = dyn Fn(&mut Worker) -> io::Result<Sample> + Sync;

pub struct Driver {
    pub unit: Unit,
    /// Whether the worker is confined to one core.
    pub pinned: bool,
    /// Whether the workload starts on a new loop, and not on one that has had other work.
    pub is_fresh: bool,
    /// A program that must be installed.
    pub needs: Option<&'static str>,
    /// Runs in the parent, on the client's core.
    pub measure: Box<Measure>,
}

impl Driver {
    /// The worker measures itself, on one core.
    pub fn job(unit: Unit) -> Self {
        Self::client(unit, |worker| worker.read_line()?.parse())
    }

    /// The worker times itself, and its threads or children may use every core.
    pub fn parallel_job() -> Self {
        Self { pinned: false, ..Self::job(Unit::Nanos) }
    }

    /// The worker is a server, which `measure` loads and observes.
    pub fn client(
        unit: Unit,
        measure: impl Fn(&mut Worker) -> io::Result<Sample> + Sync + 'static,
    ) -> Self {
        // Memory that earlier work had freed would hide what this takes.
        let is_fresh = matches!(unit, Unit::Bytes | Unit::Growth);
        Self { unit, pinned: true, is_fresh, needs: None, measure: Box::new(measure) }
    }

    pub fn on_a_fresh_loop(self) -> Self {
        Self { is_fresh: true, ..self }
    }

    pub fn needing(self, program: &'static str) -> Self {
        Self { needs: Some(program), ..self }
    }

    /// Memory does not drift as speed does, so a few rounds settle it.
    pub fn rounds(&self, requested: usize) -> usize {
        match self.unit {
            Unit::Nanos | Unit::CpuNanos => requested,
            Unit::Bytes | Unit::Growth => requested.min(3),
        }
    }
}
