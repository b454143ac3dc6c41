//! Runs a command, streams its output, and restarts it whenever something changes.
//!
//! `cargo run --example supervise -- PATH -- COMMAND...`
//!
//! A folder is watched with all that is below it, but for `target` and `.git`. At a terminal, `r`
//! restarts the command and `q` quits. That, Ctrl-C, SIGTERM or SIGHUP stops the command, and every
//! process that it started.

mod run;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use futures_util::stream::{LocalBoxStream, select_all};
use futures_util::{StreamExt, TryStreamExt};
use phaseloop::fs::{self, FsEvents, FsPoll};
use phaseloop::io::{AsyncReadExt, Tty, TtyMode};
use phaseloop::signal::{SignalKind, signal};
use phaseloop::time::{Duration, Instant, sleep_until};
use run::{Run, cannot};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Changes come in bursts. A restart waits until they pause for this long, or have gone on for that.
const QUIET: Duration = Duration::from_millis(300);
const LONGEST_WAIT: Duration = Duration::from_secs(3);

const CTRL_C: u8 = 3;
const CTRL_Z: u8 = 26;

#[phaseloop::main]
async fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let supervised = match &arguments[..] {
        [path, dashes, program, rest @ ..] if dashes == "--" => {
            supervise(path, program, rest).await
        }
        _ => {
            eprintln!("usage: supervise PATH -- COMMAND...");
            return ExitCode::from(2);
        }
    };
    if let Err(error) = supervised {
        eprintln!("supervise: {error}");
        return ExitCode::FAILURE;
    }
    eprintln!("supervise: stopped, with {} handles left", phaseloop::inspect::handles().len());
    ExitCode::SUCCESS
}

pub(crate) async fn supervise(
    path: &OsStr,
    program: &OsStr,
    arguments: &[OsString],
) -> io::Result<()> {
    // Whatever is dropped in here has closed by the time that this group has.
    let (group, [path, program], arguments) =
        (phaseloop::TaskGroup::new(), [path, program].map(OsString::from), arguments.to_vec());
    let watching =
        group.spawn(async move { restart_on_changes(&path, &program, &arguments).await });
    watching.await?.and(group.close().await)
}

async fn restart_on_changes(
    path: &OsStr,
    program: &OsStr,
    arguments: &[OsString],
) -> io::Result<()> {
    let mut changes = watch(path.as_ref()).await.map_err(|error| cannot("watch", path, error))?;
    let mut stop_signals = select_all([
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    ]);
    let mut keyboard = Tty::new(io::stdin()).ok();
    keyboard.as_ref().map_or(Ok(()), |tty| tty.set_mode(TtyMode::Raw))?;

    let mut run = Some(Run::start(program, arguments)?);
    // The soonest and the latest that a restart is due.
    let mut restart: Option<(Instant, Instant)> = None;
    let ended = loop {
        tokio::select! {
            biased;
            _ = stop_signals.next() => break Ok(()),
            Some(key) = async { Some(keyboard.as_mut()?.read_u8().await) } => match key {
                Ok(b'r') => restart = Some((Instant::now(), Instant::now())),
                Ok(CTRL_Z) => keyboard.as_ref().map_or(Ok(()), Tty::suspend)?,
                Ok(b'q' | CTRL_C) | Err(_) => break Ok(()),
                Ok(_) => {}
            },
            Some(()) = async { let _: () = sleep_until(restart.map(|(a, b)| a.min(b))?).await;
            Some(()) } => {
                restart = None;
                Run::stop(&mut run).await?;
                // The program may be half-built, and the next change may mend it.
                run = Run::start(program, arguments).inspect_err(|it| eprintln!("supervise: {it}")).ok();
            }
            change = changes.next() => match change {
                Some(Ok(changed)) => {
                    let latest = restart.map_or_else(|| {
                        eprintln!("supervise: {changed:?} changed");
                        Instant::now() + LONGEST_WAIT
                    }, |(_, latest)| latest);
                    restart = Some((Instant::now() + QUIET, latest));
                }
                Some(Err(error)) => eprintln!("supervise: {}", cannot("see", path, error)),
                None => break Err(cannot("watch", path, io::Error::other("it has gone"))),
            },
            Some(_) = async { Some(run.as_mut()?.child.wait().await) } => {
                Run::stop(&mut run).await?;
                eprintln!("supervise: waiting for {path:?} to change");
            }
        }
    };
    Run::stop(&mut run).await.and(ended)
}

/// The paths that change. A file is polled, which follows its name when an editor replaces it.
async fn watch(path: &Path) -> io::Result<LocalBoxStream<'static, io::Result<PathBuf>>> {
    if fs::metadata(path).await?.is_dir() && cfg!(target_os = "linux") {
        let skip = |folder: &Path| folder.ends_with("target") || folder.ends_with(".git");
        let events = FsEvents::start_recursive_skipping(path, skip).await?;
        return Ok(events.map_ok(|event| event.path).boxed_local());
    }
    let (polled, path) = (FsPoll::start(path, POLL_INTERVAL).await?, path.to_owned());
    Ok(polled.map_ok(move |_| path.clone()).boxed_local())
}
