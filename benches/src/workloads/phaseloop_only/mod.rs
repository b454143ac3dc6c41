//! The workloads that have no counterpart elsewhere.

pub mod observed;
pub mod servers;
pub mod trees;
