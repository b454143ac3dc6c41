//! The workloads for runtimes that follow tokio's API. The rules of `portable` apply here too.

pub mod bursts;
pub mod datagrams;
pub mod files;
pub mod http;
pub mod key_value;
pub mod lines;
pub mod processes;
pub mod scheduling;
pub mod streams;
pub mod threads;

use super::{portable, rt};
