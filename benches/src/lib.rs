//! Paired benchmarks of phaseloop against tokio and other runtimes. Linux only.
//!
//! A machine's speed drifts, so no figure is compared with one taken much earlier. In each round
//! every entrant of a case runs for one short slice, in a fresh process, and the result is the
//! median of the rounds' ratios.
//!
//! - `catalog` lists the cases and their targets.
//! - `workloads/` holds the measured code. It is written once, and each module of `runtimes`
//!   compiles it against its own runtime.
//! - `clients` load the workloads that are servers.
//! - `rounds` runs a case in `worker` processes, and `report` presents the samples.

mod bare;
mod case;
mod catalog;
mod clients;
mod driver;
mod fixtures;
mod listen;
mod options;
mod quantile;
mod report;
mod rounds;
mod runtimes;
mod sample;
mod slice;
mod system;
mod tls;
mod wake_slot;
mod worker;
mod workloads;

use std::error::Error;
use std::path::Path;
use std::{env, fs, io};

use options::{Mode, Options};
use report::Row;

/// Does what the command line asks, with its temporary files under `scratch`.
pub fn main(scratch: &Path) -> Result<(), Box<dyn Error>> {
    match options::parse(lexopt::Parser::from_env())? {
        Mode::Help => println!("{}", options::usage()),
        Mode::Work(assignment) => worker::work(assignment)?,
        Mode::Compare(options) => compare(&options, scratch)?,
    }
    Ok(())
}

fn compare(options: &Options, scratch: &Path) -> io::Result<()> {
    system::raise_descriptor_limit()?;
    // Workers inherit this directory. Relative names also keep socket paths within their limit.
    fs::create_dir_all(scratch)?;
    let directory = tempfile::tempdir_in(scratch)?;
    env::set_current_dir(&directory)?;

    let rows = rounds::run(&options.groups, options.rounds);
    if options.markdown {
        print!("{}", report::table::markdown(&rows));
    } else {
        print!("{}", report::table::plain(&rows));
    }
    println!("\n{}", report::summary(&rows));
    if let Some(path) = &options.chart {
        fs::write(path, report::chart::svg(&rows))?;
        eprintln!("wrote {}", path.display());
    }
    ensure(!rows.iter().any(Row::has_failed), "a workload failed")
}

/// Fails with `complaint` unless `condition` holds. Workloads check their results with this.
fn ensure(condition: bool, complaint: &'static str) -> io::Result<()> {
    if condition { Ok(()) } else { Err(io::Error::other(complaint)) }
}
