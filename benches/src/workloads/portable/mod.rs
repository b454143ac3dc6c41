//! The workloads that every runtime runs. `rt` is the runtime that includes this module.
//!
//! A job gives the cost of one item. A server runs until it is killed, and leaves it to the client
//! to notice a connection that fails.

pub mod echo;
pub mod history;
pub mod tasks;
pub mod timers;

use super::rt;
