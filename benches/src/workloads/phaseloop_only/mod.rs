//! The workloads that have no counterpart elsewhere, so phaseloop is compared with itself.

pub mod handles;
pub mod observed;
