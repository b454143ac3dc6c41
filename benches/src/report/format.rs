//! Numbers as people read them.

use crate::driver::Unit;

pub fn figure(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Nanos => scaled(value, 1000.0, &[" ns", " µs", " ms", " s"]),
        Unit::CpuNanos => format!("{} CPU", figure(value, Unit::Nanos)),
        Unit::Bytes => scaled(value, 1024.0, &[" B", " KiB", " MiB"]),
        Unit::Growth => ratio(value),
    }
}

pub fn ratio(value: f64) -> String {
    format!("{}x", three_digits(value))
}

fn scaled(value: f64, step: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if value >= step && !larger.is_empty() => {
            scaled(value / step, step, larger)
        }
        _ => format!("{}{}", three_digits(value), units[0]),
    }
}

pub fn three_digits(value: f64) -> String {
    let decimals = match value {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}
