//! Files and processes.

use super::{at_sizes, bytes, counted, grouped};
use crate::case::{Case, Sides, Target};
use crate::driver::Driver;
use crate::fixtures::{KIB, MIB};
use crate::workloads::Writes;

fn case(title: String, sides: Sides, target: f64) -> Case {
    Case::new(title, Driver::parallel_job(), sides, Target::Ratio(target))
}

pub fn file_write() -> Vec<Case> {
    at_sizes([(64, 1000, 2.0), (MIB, 16, 1.0)], |(size, count, target)| {
        let buffered = on!(tokio, files::writes(size, count, Writes::HandBatched))
            .named(super::servers::HAND_BATCHED);
        case(
            format!("File writes of {}", bytes(size)),
            pair!(files::writes(size, count, Writes::Plain)),
            target,
        )
        .against(buffered, Target::None)
    })
}

pub fn file_read() -> Vec<Case> {
    at_sizes([4 * KIB, 256 * MIB], |size| {
        case(format!("Read a file of {}", bytes(size)), pair!(files::read_through(size)), 1.0)
    })
}

pub fn stat() -> Vec<Case> {
    at_sizes([100, 10_000], |count| {
        case(format!("{} at a time", counted(count, "stat")), pair!(files::stats(count)), 2.0)
    })
}

pub fn read_dir() -> Vec<Case> {
    at_sizes([10, 10_000], |count| {
        case(format!("read_dir of {}", counted(count, "file")), pair!(files::read_dir(count)), 1.0)
    })
}

pub fn fs_events() -> Vec<Case> {
    at_sizes([1, 1000], |count| {
        let sides = pair!(files::events(count)).baseline_named("tokio AsyncFd, inotify");
        case(format!("FsEvents, {} at a time", grouped(count)), sides, 1.0)
    })
}

pub fn process() -> Vec<Case> {
    let mut cases = at_sizes([1, 32], |count| {
        case(format!("Run children, {count} at a time"), pair!(processes::children(count)), 1.0)
    });
    cases.push(case("Collect 4 MiB from a child".into(), pair!(processes::output(4 * MIB)), 1.0));
    cases
}
