//! The workloads for runtimes that follow tokio's API. The rules of `portable` apply here too.

pub mod bursts;
pub mod datagrams;
pub mod files;
pub mod key_value;
pub mod libraries;
pub mod lines;
pub mod processes;
pub mod scheduling;
pub mod static_files;
pub mod streams;
pub mod threads;

use super::{portable, rt};
