//! How one sample is taken from a worker.

use std::io;

use crate::worker::Worker;

/// What one slice measured.
#[derive(Clone, Copy)]
pub struct Sample {
    /// In the driver's unit. Less is better.
    pub cost: f64,
    pub service: Option<Service>,
}

/// What the client of a server saw.
#[derive(Clone, Copy)]
pub struct Service {
    pub requests_per_second: f64,
    pub p99_nanos: f64,
}

impl From<f64> for Sample {
    fn from(cost: f64) -> Self {
        Self { cost, service: None }
    }
}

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
    /// A program that must be installed.
    pub needs: Option<&'static str>,
    /// Runs in the parent, on the client's core.
    pub measure: Box<Measure>,
}

impl Driver {
    /// The worker measures itself, on one core.
    pub fn job(unit: Unit) -> Self {
        Self::client(unit, |worker| {
            let cost = worker.read_line()?.parse::<f64>();
            cost.map(Sample::from).map_err(io::Error::other)
        })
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
        Self { unit, pinned: true, needs: None, measure: Box::new(measure) }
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
