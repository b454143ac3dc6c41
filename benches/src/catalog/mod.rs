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

mod features;
mod libraries;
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

/// What people decide on.
pub const MAIN: &[Group] = &[
    group("framed", libraries::framed),
    group("websocket", libraries::web_socket),
    group("hyper", libraries::hyper),
    group("tls", libraries::tls),
    group("kv", libraries::kv),
    group("static", libraries::static_files),
    group("lines", servers::lines),
    group("datagrams", streams::datagram_batches),
    group("busy-poll", servers::busy_poll),
    group("echo", servers::echo),
    group("connect", servers::connect),
    group("spawn", tasks::spawn),
    group("wake", tasks::wake),
    group("arm", timers::arm),
    group("steady", tasks::steady_messages),
    group("blocking", tasks::blocking),
    group("file-write", system::file_write),
    group("task-memory", memory::per_task),
    group("connection-memory", memory::per_connection),
    group("burst", memory::after_bursts),
];

/// The other interfaces, so that none is slow unnoticed.
pub const OTHERS: &[Group] = &[
    group("futures", tasks::large_futures),
    group("many-tasks", tasks::many),
    group("yield", tasks::yields),
    group("channel", tasks::channel),
    group("thread-wake", tasks::thread_wake),
    group("remote", tasks::remote),
    group("sleep", timers::sleep),
    group("lateness", timers::lateness),
    group("timeout", timers::timeout),
    group("deadlines", timers::deadlines),
    group("sizes", servers::message_sizes),
    group("bulk", streams::bulk),
    group("copy", streams::copy),
    group("proxy", streams::proxy),
    group("udp", streams::udp),
    group("unix", streams::unix),
    group("pipe", streams::pipe),
    group("stdio", streams::stdio),
    group("file-read", system::file_read),
    group("stat", system::stat),
    group("read-dir", system::read_dir),
    group("fs-events", system::fs_events),
    group("tree", own::tree),
    group("process", system::process),
    group("inspect", own::inspect),
    #[cfg(feature = "hosting")]
    group("hosting", features::hosting),
    #[cfg(feature = "sim")]
    group("sim", features::simulation),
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
