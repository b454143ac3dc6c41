//! What one slice measured, and how a worker tells its parent.

use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

#[derive(Clone, Copy)]
pub struct Sample {
    /// In the driver's unit. Less is better.
    pub figure: f64,
    /// The whole process's time for each item, in nanoseconds.
    pub cpu: f64,
    pub wall: f64,
    /// The latency that the client of a server saw.
    pub p99: Option<f64>,
}

impl Sample {
    /// Its figure is the CPU time.
    pub fn of(items: usize, cpu: Duration, wall: Duration) -> Self {
        let [cpu, wall] = [cpu, wall].map(|total| total.as_nanos() as f64 / items as f64);
        Self { figure: cpu, cpu, wall, p99: None }
    }

    pub fn with_figure(self, figure: f64) -> Self {
        Self { figure, ..self }
    }

    pub fn by_wall_time(self) -> Self {
        self.with_figure(self.wall)
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.figure, self.cpu, self.wall)
    }
}

impl FromStr for Sample {
    type Err = io::Error;

    fn from_str(line: &str) -> io::Result<Self> {
        match line.split(' ').flat_map(str::parse).collect::<Vec<_>>()[..] {
            [figure, cpu, wall] => Ok(Self { figure, cpu, wall, p99: None }),
            _ => Err(io::Error::other(format!("the worker said {line:?}"))),
        }
    }
}
