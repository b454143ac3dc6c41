//! Runs cases, alternating their entrants, with progress on stderr.

use std::time::Instant;
use std::{io, panic, thread};

use crate::case::Case;
use crate::catalog::Group;
use crate::driver::Driver;
use crate::report::{self, Absence, Row};
use crate::sample::Sample;
use crate::system::{self, Core};
use crate::worker::{Assignment, Worker};

pub fn run(groups: &[&'static Group], rounds: usize) -> Vec<Row> {
    let mut cases = Vec::new();
    for &group in groups {
        let numbered = (group.cases)().into_iter().enumerate();
        cases.extend(numbered.map(|(index, case)| (group, index, case)));
    }

    let mut rows = Vec::new();
    for (done, (group, index, case)) in cases.iter().enumerate() {
        eprint!("[{}/{}] {}: {} ", done + 1, cases.len(), group.word, case.title);
        let started = Instant::now();
        let new_rows = report::rows(case, &sample_case(group, *index, case, rounds));
        eprintln!(" {} ({:.1?})", new_rows[0].brief(), started.elapsed());
        rows.extend(new_rows);
    }
    rows
}

/// Gives each entrant's samples, in the order of the rounds.
fn sample_case(
    group: &'static Group,
    index: usize,
    case: &Case,
    rounds: usize,
) -> Result<Vec<Vec<Sample>>, Absence> {
    if let Some(program) = case.driver.needs
        && !system::is_installed(program)
    {
        return Err(Absence::Skipped(format!("{program} is not installed")));
    }
    let mut samples = vec![Vec::new(); case.entrants.len()];
    let mut order: Vec<_> = case.entrants.iter().enumerate().collect();
    for _ in 0..case.driver.rounds(rounds) {
        for &(entrant, details) in &order {
            let assignment = Assignment { group, case: index, entrant };
            let sample = sample_slice(assignment, &case.driver)
                .map_err(|error| Absence::Failed(format!("{}: {error}", details.name)))?;
            samples[entrant].push(sample);
        }
        // A steady drift would favour whoever always ran first.
        order.reverse();
        eprint!(".");
    }
    Ok(samples)
}

fn sample_slice(assignment: Assignment, driver: &Driver) -> io::Result<Sample> {
    let mut worker = Worker::start(assignment)?;
    // The client gets its own thread, since workers would inherit a pin on this one.
    thread::scope(|scope| {
        let client = scope.spawn(|| {
            system::pin_thread(Core::Client)?;
            (driver.measure)(&mut worker)
        });
        client.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}
