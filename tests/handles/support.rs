//! Helpers for this directory.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::panic::Location;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::mpsc;

use futures_util::FutureExt;
use phaseloop::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, PipeWriter};
use phaseloop::process::Command;
use phaseloop::raw::{Job, JobClass};
use phaseloop::time::timeout;
use phaseloop::{Loop, Test, inspect, turn};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};
use tempfile::TempDir;

pub(crate) use crate::common::pid_of;
use crate::common::{TIME_LIMIT, ms};

/// A directory that is removed when this is dropped.
pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn root(&self) -> PathBuf {
        self.0.path().to_owned()
    }

    pub(crate) fn path(&self, name: impl AsRef<OsStr>) -> PathBuf {
        self.0.path().join(name.as_ref())
    }

    pub(crate) fn file(&self, name: impl AsRef<OsStr>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, contents).unwrap();
        path
    }

    pub(crate) fn empty_fifo(&self) -> PathBuf {
        let path = self.path("fifo");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        path
    }

    /// A FIFO, and both of its ends in one file, so that opening it again never blocks.
    pub(crate) fn fifo(&self) -> (PathBuf, fs::File) {
        let path = self.empty_fifo();
        let both_ends = fs::File::options().read(true).write(true).open(&path).unwrap();
        (path, both_ends)
    }
}

/// Names with spaces, in other scripts, and, where the file system allows, not in UTF-8 at all.
pub(crate) fn awkward_names() -> Vec<&'static OsStr> {
    let mut names = ["two  words", "日本語 файл", "-n", "a\nb'\"$x"].map(OsStr::new).to_vec();
    names.extend(cfg!(target_os = "linux").then(|| OsStr::from_bytes(b"caf\xe9\xff")));
    names
}

/// A test whose file work all queues for one thread, which [`hold_the_file_thread`] can occupy.
pub(crate) fn with_one_file_thread() -> Test {
    Loop::builder().file_threads(1).into()
}

/// Keeps file work waiting until the result is dropped.
pub(crate) fn hold_the_file_thread() -> impl Sized {
    let (release, released) = mpsc::channel::<()>();
    Job::spawn(JobClass::Query, "hold", Location::caller(), move || released.recv()).detach();
    release
}

/// Blocks until the file work so far has run, without letting the loop hear of it.
pub(crate) fn block_until_file_work_is_done() {
    let (done, is_done) = mpsc::channel();
    Job::spawn(JobClass::Query, "sentinel", Location::caller(), move || done.send(())).detach();
    is_done.recv_timeout(TIME_LIMIT).unwrap();
}

/// Polls a future once, which starts it, and drops it.
#[track_caller]
pub(crate) fn start_and_drop(future: impl Future) {
    assert!(future.now_or_never().is_none(), "it was ready at once");
}

/// Asserts that `future` is not ready within a moment, and that the loop sleeps meanwhile.
pub(crate) async fn assert_waits(future: impl Future) {
    let first_turn = turn();
    assert!(timeout(ms(30), future).await.is_err(), "it did not wait");
    assert!(turn() - first_turn < 100, "the loop spun for {} turns", turn() - first_turn);
}

pub(crate) fn handle_kinds() -> Vec<&'static str> {
    inspect::handles().iter().map(|handle| handle.kind).collect()
}

pub(crate) fn is_blocking(fd: impl std::os::fd::AsFd) -> bool {
    !rustix::fs::fcntl_getfl(fd).unwrap().contains(OFlags::NONBLOCK)
}

/// A pseudo-terminal: its master side, and the terminal.
pub(crate) fn pty() -> (fs::File, fs::File) {
    #[cfg(target_os = "linux")]
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY;
    let master = pty::openpt(flags).unwrap();
    pty::grantpt(&master).and_then(|()| pty::unlockpt(&master)).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(name, flags, Mode::empty()).unwrap();
    (master.into(), terminal.into())
}

/// One that passes bytes unchanged.
pub(crate) fn raw_pty() -> (fs::File, fs::File) {
    let (master, terminal) = pty();
    let mut settings = termios::tcgetattr(&terminal).unwrap();
    settings.make_raw();
    termios::tcsetattr(&terminal, OptionalActions::Now, &settings).unwrap();
    (master, terminal)
}

pub(crate) fn is_raw(terminal: impl std::os::fd::AsFd) -> bool {
    !termios::tcgetattr(terminal).unwrap().local_modes.contains(termios::LocalModes::ICANON)
}

/// Makes standard input this process's controlling terminal, as a login does.
pub(crate) fn log_in() {
    rustix::process::setsid().unwrap();
    rustix::process::ioctl_tiocsctty(std::io::stdin()).unwrap();
}

/// Reads until `text` has been seen, and gives all that was read.
pub(crate) async fn read_past(reader: &mut (impl AsyncRead + Unpin), text: &str) -> String {
    let mut seen = Vec::new();
    while !seen.ends_with(text.as_bytes()) {
        let byte =
            timeout(TIME_LIMIT, reader.read_u8()).await.map_err(Into::into).and_then(|it| it);
        seen.push(
            byte.unwrap_or_else(|error| panic!("no {text:?} in {}: {error}", seen.escape_ascii())),
        );
    }
    String::from_utf8_lossy(&seen).into()
}

/// Sends this thread a signal. Its handler has run by the time this returns.
#[allow(unsafe_code)]
pub(crate) fn raise(kind: phaseloop::signal::SignalKind) {
    // SAFETY: this takes no pointer.
    assert_eq!(unsafe { libc::raise(kind.as_raw_value()) }, 0);
}

pub(crate) fn sh(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// A child that runs until its stdin ends.
pub(crate) fn cat() -> Command {
    let mut command = Command::new("cat");
    command.stdin(Stdio::piped());
    command
}

/// A child that runs until it is killed, and holds none of the test's output if it is not.
pub(crate) fn sleeper() -> Command {
    let mut command = Command::new("sleep");
    command.arg("120").stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Writes until a pipe is full, and says how much that took.
pub(crate) async fn fill(writer: &mut PipeWriter) -> usize {
    let mut accepted = 0;
    while let Ok(count) = timeout(ms(10), writer.write(&[0; 64 << 10])).await {
        accepted += count.unwrap();
    }
    accepted
}

/// Asks the kernel to forget a file's pages from `offset` on. One that lives in memory keeps them.
pub(crate) fn evict(path: &std::path::Path, offset: u64) {
    let file = fs::File::open(path).unwrap();
    file.sync_all().unwrap();
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, offset, None, rustix::fs::Advice::DontNeed).unwrap();
    let _ = offset;
}
