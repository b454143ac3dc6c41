//! Seeded property tests, and tests of what the types promise.
//!
//! `PHASELOOP_SEEDS=N` tries N seeds, and `PHASELOOP_SEED=S` only the seed that a failure named.

#[path = "../common/mod.rs"]
mod common;

mod auto_traits;
mod files;
mod killed;
mod late_work;
mod programs;
mod soundness;
mod streams;
mod timers;
mod waiting;
