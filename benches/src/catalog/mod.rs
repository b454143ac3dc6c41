//! Every case, with its sizes and targets, under the word that selects it.

/// The entrant that runs a call to a workload on one runtime.
macro_rules! on {
    ($runtime:ident, $($call:tt)+) => {
        crate::case::Entrant::new(stringify!($runtime), move || {
            crate::runtimes::$runtime::run(crate::runtimes::$runtime::$($call)+)
        })
    };
}

/// phaseloop and tokio.
macro_rules! pair {
    ($($call:tt)+) => {
        crate::case::Sides::new(on!(phaseloop, $($call)+), on!(tokio, $($call)+))
    };
}

/// phaseloop, tokio and, if they are compiled in, the peers.
macro_rules! everyone {
    ($($call:tt)+) => {
        crate::case::Sides {
            #[cfg(feature = "peers")]
            peers: vec![on!(monoio, $($call)+), on!(compio, $($call)+), on!(smol, $($call)+)],
            ..pair!($($call)+)
        }
    };
}

mod memory;
mod own;
mod servers;
mod streams;
mod system;
mod tasks;
mod timers;

use crate::case::Case;

pub struct Group {
    pub word: &'static str,
    pub cases: fn() -> Vec<Case>,
}

const fn group(word: &'static str, cases: fn() -> Vec<Case>) -> Group {
    Group { word, cases }
}

pub const GROUPS: &[Group] = &[
    group("spawn", tasks::spawn),
    group("futures", tasks::large_futures),
    group("crowd", tasks::crowd),
    group("wake", tasks::wake),
    group("yield", tasks::yields),
    group("channel", tasks::channel),
    group("thread-wake", tasks::thread_wake),
    group("blocking", tasks::blocking),
    group("remote", tasks::remote),
    group("arm", timers::arm),
    group("sleep", timers::sleep),
    group("lateness", timers::lateness),
    group("timeout", timers::timeout),
    group("deadlines", timers::deadlines),
    group("task-memory", memory::per_task),
    group("connection-memory", memory::per_connection),
    group("burst", memory::after_bursts),
    group("idle", servers::idle),
    group("echo", servers::echo),
    group("sizes", servers::message_sizes),
    group("connect", servers::connect),
    group("lines", servers::lines),
    group("publish", servers::publish),
    group("kv", servers::kv),
    group("hyper", servers::hyper),
    group("bulk", streams::bulk),
    group("copy", streams::copy),
    group("proxy", streams::proxy),
    group("udp", streams::udp),
    group("unix", streams::unix),
    group("unix-datagram", streams::unix_datagram),
    group("pipe", streams::pipe),
    group("stdio", streams::stdio),
    group("file-write", system::file_write),
    group("file-read", system::file_read),
    group("stat", system::stat),
    group("read-dir", system::read_dir),
    group("fs-events", system::fs_events),
    group("process", system::process),
    group("signal", system::signal),
    group("lookup", system::lookup),
    group("timer-handles", own::timer_handles),
    group("fs-poll", own::file_polls),
    group("inspect", own::inspect),
];

/// A case for each size.
fn at_sizes<T, const N: usize>(sizes: [T; N], case: impl Fn(T) -> Case) -> Vec<Case> {
    sizes.map(case).into()
}

/// Writes `1,000`.
fn grouped(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Writes `1 task` or `1,000 tasks`.
fn counted(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(number))
}

/// Writes `64 B` or `1 MiB`.
fn bytes(size: usize) -> String {
    match size.trailing_zeros() {
        20.. => format!("{} MiB", size >> 20),
        10.. => format!("{} KiB", size >> 10),
        _ => format!("{} B", grouped(size)),
    }
}
