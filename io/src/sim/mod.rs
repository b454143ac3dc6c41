//! A network in memory, which a simulated loop's IP sockets use in place of the kernel's.
//!
//! | Module | Knows of |
//! |---|---|
//! | `schedule`, `readiness` | What happens when, and which sockets to look at afterwards |
//! | `hosts`, `links` | Names and addresses, and the way from one host to another |
//! | `ports` | Who has bound what |
//! | `tcp`, `listener`, `udp` | The protocols, as a program sees them on Linux |
//! | `socket` | The calls that `crate::socket` passes on |

mod hosts;
mod links;
mod listener;
mod ports;
mod readiness;
mod schedule;
mod socket;
mod tcp;
mod udp;

use std::rc::Rc;

pub use hosts::Host;
pub(crate) use hosts::{escape, look_up};
pub use links::{LinkSettings, change_link, partition, repair};
pub(crate) use phaseloop_executor::simulation::is_running;
pub(crate) use socket::{Opened, Socket, choose_address};

use crate::reactor::{Ready, Source};

/// Makes this thread's loop a simulated one, whose only host so far is "main".
pub fn start(seed: u64) {
    phaseloop_executor::simulation::start(seed);
    phaseloop_timers::simulation::start();
    Host::add("main", || {}).boot();
}

/// The host's sockets vanish without a word, and then its tasks and its other handles.
pub fn crash(host: Host) {
    if let Some(boot) = host.go_down() {
        tcp::forget_host(host);
        boot.crash();
    }
}

/// Does all that is due, and gives the sockets that are then ready.
pub(crate) fn poll() -> Vec<(Rc<Source>, Ready)> {
    schedule::run_due();
    readiness::take_events()
}

pub(crate) fn clear() {
    [
        schedule::clear,
        links::clear,
        readiness::clear,
        tcp::clear,
        listener::clear,
        udp::clear,
        hosts::clear,
    ]
    .iter()
    .for_each(|clear| clear());
}
