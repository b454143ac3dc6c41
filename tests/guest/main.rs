//! tokio as a guest.

#[path = "../common/mod.rs"]
mod common;

mod clocks;
mod contexts;
mod fairness;
mod main_future;
mod mixing;
mod teardown;
mod turns;
