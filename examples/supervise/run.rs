//! Starting the command, and stopping it with all that it started.

use std::ffi::{OsStr, OsString};
use std::io;
use std::process::Stdio;

use phaseloop::TaskGroup;
use phaseloop::io::{AsyncWrite, copy_buf, stderr, stdout};
use phaseloop::process::{Child, ChildStdout, Command};
use phaseloop::time::{Duration, sleep, timeout};
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process_group, test_kill_process_group, wait,
};

/// How long a command gets between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// One run of the command.
pub(super) struct Run {
    pub(super) child: Child,
    /// A process group of its own, so that its children can be stopped with it.
    group: Pid,
    output: TaskGroup,
}

impl Run {
    pub(super) fn start(program: &OsStr, arguments: &[OsString]) -> io::Result<Self> {
        let mut command = Command::new(program);
        command.args(arguments).process_group(0).kill_on_drop(true);
        // Outside the terminal's own process group, reading the terminal would suspend it.
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| cannot("run", program, error))?;

        let id = child.id().expect("it has not been reaped");
        eprintln!("supervise: started {program:?} as process {id}");
        let output = TaskGroup::new();
        output.spawn(forward(child.stdout.take().expect("piped"), stdout()));
        output.spawn(forward(child.stderr.take().expect("piped"), stderr()));
        Ok(Self { child, group: Pid::from_raw(id.cast_signed()).expect("not zero"), output })
    }

    /// Ends the run in `slot`, if there is one, and passes on the last of its output.
    pub(super) async fn stop(slot: &mut Option<Self>) -> io::Result<()> {
        let Some(Self { mut child, group, output }) = slot.take() else { return Ok(()) };
        adopt_orphans(true)?;
        // An error only means that the group is empty already.
        kill_process_group(group, Signal::TERM).ok();
        if timeout(GRACE, all_gone(&mut child, group)).await.is_err() {
            eprintln!("supervise: still running after {GRACE:?}, so sending SIGKILL");
            kill_process_group(group, Signal::KILL).ok();
            // In case it has moved to another group.
            child.start_kill()?;
            timeout(GRACE, all_gone(&mut child, group)).await.ok();
        }
        adopt_orphans(false)?;

        let status = child.wait().await?;
        child.close().await?;
        // A daemon that has left the group could keep the pipes open for ever.
        if output.close().within(GRACE).await.is_err() {
            eprintln!("supervise: gave up on the rest of the output");
        }
        eprintln!("supervise: the command ended ({status})");
        Ok(())
    }
}

async fn all_gone(child: &mut Child, group: Pid) {
    // The loop reaps the child, and only then is it safe to reap whatever else has become ours.
    child.wait().await.ok();
    // Nothing announces that a group has emptied, so we ask.
    while test_kill_process_group(group).is_ok() {
        if !matches!(wait(WaitOptions::NOHANG), Ok(Some(_))) {
            sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Has the command's children become ours when it dies, since a container's init may never reap them.
#[cfg(target_os = "linux")]
fn adopt_orphans(on: bool) -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(on.then(rustix::process::getpid))?)
}

#[cfg(not(target_os = "linux"))]
fn adopt_orphans(_: bool) -> io::Result<()> {
    Ok(())
}

/// If our own reader has left, this drops the pipe, and so the command finds that its has too.
async fn forward(mut from: ChildStdout, mut to: impl AsyncWrite + Unpin) {
    copy_buf(&mut from, &mut to).await.ok();
}

pub(super) fn cannot(verb: &str, name: &OsStr, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {name:?}: {error}"))
}
