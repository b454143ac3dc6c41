//! Files, watchers, processes, signals, stdio, pipes and datagrams, and the close rules that every
//! kind of handle shares.

#[path = "../common/mod.rs"]
mod common;
mod support;

mod children;
mod close_rules;
mod copying;
mod file;
mod file_cancelling;
mod file_order;
#[cfg(target_os = "linux")]
mod fs_events;
mod fs_functions;
mod fs_poll;
mod lookups;
mod pipes;
mod reaping;
mod shared_signals;
mod signals;
mod stdio;
mod supervise;
mod udp;
mod unix_sockets;
