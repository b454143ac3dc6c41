//! Files, watchers, processes, signals, stdio, pipes and datagrams, and the close rules that every
//! kind of handle shares.

#[path = "../common/mod.rs"]
mod common;
mod support;

mod children;
mod close_rules;
mod copying;
mod datagram_batches;
mod descriptors;
mod file;
#[cfg(target_os = "linux")]
mod file_cache;
mod file_cancelling;
mod file_order;
#[cfg(target_os = "linux")]
mod fs_events;
mod fs_functions;
mod fs_poll;
#[cfg(target_os = "linux")]
mod fs_tree;
#[cfg(feature = "hyper")]
mod hot_restart;
mod lookups;
mod pipes;
mod reaping;
mod send_file;
mod shared_signals;
mod signals;
mod stdio;
mod supervise;
mod tty;
mod udp;
mod unix_sockets;
