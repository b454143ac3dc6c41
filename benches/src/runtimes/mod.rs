//! One module for each runtime. Each gives the workloads the same few names, as `rt`, and compiles
//! the files under `workloads/` against them, so that no call goes through a trait object or a box.
//!
//! Every `run` puts its workload in a spawned task, which is where runtimes are fastest.

#![allow(clippy::duplicate_mod, reason = "the workloads are compiled once for each runtime")]

#[cfg(feature = "peers")]
pub mod compio;
#[cfg(feature = "peers")]
pub mod monoio;
pub mod phaseloop;
#[cfg(feature = "peers")]
pub mod smol;
pub mod tokio;

mod common;
