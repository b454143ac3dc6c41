//! A replicated register with a bug that real networks seldom show, and a search for a seed that does.
//!
//! `cargo run --example find_the_race --features sim [-- SEED]`
//!
//! The primary applies each write, and passes it on to the backup before it answers. But each write goes
//! on a connection of its own, so two can arrive in the other order. If the primary then crashes, the
//! backup has the older value. With a seed, this replays that one run.

use std::cell::{Cell, RefCell};
use std::io;
use std::process::ExitCode;
use std::rc::Rc;

use futures_util::future::try_join;
use phaseloop::net::{TcpListener, TcpStream};
use phaseloop::prelude::*;
use phaseloop::time::{Duration, Instant, sleep};
use phaseloop::{Server, sim};

const SEEDS: u64 = 1000;

// ---- The store, which knows nothing of the simulation ----

/// A value, and how many writes the primary had seen by then. A value of 0 asks for a read.
#[derive(Clone, Copy, Default)]
struct Entry {
    version: u32,
    value: u8,
}

async fn call(host: &str, entry: Entry) -> io::Result<u8> {
    let mut stream = TcpStream::connect((host, 7000)).await?;
    stream.write_u32(entry.version).await?;
    stream.write_u8(entry.value).await?;
    stream.read_u8().await
}

async fn replica(
    backup: Option<&'static str>,
    is_fixed: bool,
    note: impl Fn(String) + 'static,
) -> io::Result<()> {
    let stored = Cell::new(Entry::default());
    let server =
        Server::start(TcpListener::bind("0.0.0.0:7000").await?, async move |mut stream, _| {
            let mut entry =
                Entry { version: stream.read_u32().await?, value: stream.read_u8().await? };
            if backup.is_some() {
                entry.version = stored.get().version + 1;
            }
            // The fix is for the backup to look at the version.
            if entry.value != 0 && !(is_fixed && entry.version < stored.get().version) {
                stored.set(entry);
                note(format!("stores {}", entry.value));
                if let Some(backup) = backup {
                    call(backup, entry).await?;
                }
            }
            stream.write_u8(stored.get().value).await
        });
    server.closed().await
}

// ---- Its test ----

/// Whether a failover keeps the value, and what happened.
pub(crate) fn try_seed(seed: u64, is_fixed: bool) -> (bool, Vec<String>) {
    let story = Rc::new(RefCell::new(Vec::new()));
    let holds = sim::run(seed, async {
        let began = Instant::now();
        let note_for = |who: &'static str| {
            let story = story.clone();
            move |what| story.borrow_mut().push(format!("{:>9.3?}  {who} {what}", began.elapsed()))
        };
        for (name, backup) in [("primary", Some("backup")), ("backup", None)] {
            let note = note_for(name);
            sim::host(name, async move || replica(backup, is_fixed, note.clone()).await);
        }
        let write = async |value| {
            sleep(Duration::from_millis(sim::random(100))).await;
            call("primary", Entry { version: 0, value }).await
        };
        try_join(write(1), write(2)).await?;
        let before = call("primary", Entry::default()).await?;
        sim::crash("primary");
        let after = call("backup", Entry::default()).await?;
        note_for("a client")(format!("read {before} before the crash, and {after} after it"));
        io::Result::Ok(before == after)
    });
    (holds.expect("every call is answered"), story.take())
}

pub(crate) fn search(is_fixed: bool) -> Option<(u64, (bool, Vec<String>))> {
    (0..SEEDS).map(|seed| (seed, try_seed(seed, is_fixed))).find(|(_, (holds, _))| !holds)
}

fn main() -> ExitCode {
    let seed = match std::env::args_os().nth(1).map(|text| text.to_string_lossy().parse()) {
        Some(Ok(seed)) => seed,
        Some(Err(error)) => {
            eprintln!("usage: find_the_race [SEED]: {error}");
            return ExitCode::from(2);
        }
        None => {
            let Some((seed, _)) = search(false) else { return ExitCode::FAILURE };
            let with_the_fix =
                search(true).map_or("none does".into(), |(seed, _)| format!("{seed} does"));
            println!(
                "Seed {seed} is the first to lose a write. With the fix, of {SEEDS} seeds {with_the_fix}."
            );
            seed
        }
    };
    println!("Replaying seed {seed}:\n{}", try_seed(seed, false).1.join("\n"));
    ExitCode::SUCCESS
}
