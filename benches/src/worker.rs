//! The child process that runs one entrant for one slice: this same program, with `--worker`.
//!
//! A process for each slice means that no runtime inherits another's heap, threads or signal
//! handlers, and that the rounds sample many address layouts instead of one lucky one.
//!
//! A worker prints one line. A job's is its sample, and a server's is its address.

use std::ffi::CString;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::catalog::Group;
use crate::ensure;
use crate::system::{self, Core};

/// How long a worker may stay silent before it counts as hung.
const TIME_LIMIT: Timespec = Timespec { tv_sec: 30, tv_nsec: 0 };

/// Names an entrant in the catalog, which parent and child both have.
#[derive(Clone, Copy)]
pub struct Assignment {
    pub group: &'static Group,
    pub case: usize,
    pub entrant: usize,
}

/// In a worker, whether its loop should do other work before the workload.
pub static WANTS_A_HISTORY: AtomicBool = AtomicBool::new(false);

/// The child's side.
pub fn work(assignment: Assignment) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let case = &(assignment.group.cases)()[assignment.case];
    let entrant = &case.entrants[assignment.entrant];
    // The name lets `perf report --comm phaseloop` tell the sides apart.
    rustix::thread::set_name(&CString::new(entrant.name)?)?;
    if case.driver.pinned {
        system::pin_thread(Core::Server)?;
    }
    WANTS_A_HISTORY.store(!case.driver.is_fresh, Ordering::Relaxed);
    println!("{}", (entrant.run)()?);
    Ok(())
}

/// The parent's side. Dropping it kills the child.
pub struct Worker(Child);

impl Worker {
    pub fn start(assignment: Assignment) -> io::Result<Self> {
        // Unlike the program's path, this link survives a rebuild during the run.
        Command::new("/proc/self/exe")
            .args(["--worker", assignment.group.word])
            .args([assignment.case, assignment.entrant].map(|index| index.to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map(Self)
    }

    pub fn read_line(&mut self) -> io::Result<String> {
        let stdout = self.0.stdout.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let ready = poll(&mut [PollFd::new(stdout, PollFlags::IN)], Some(&TIME_LIMIT))?;
        ensure(ready > 0, "the worker hung")?;
        // The line is one small write, so it arrives whole.
        let mut line = [0; 128];
        let length = stdout.read(&mut line)?;
        ensure(length > 0, "the worker ended without a result")?;
        Ok(String::from_utf8_lossy(&line[..length]).trim().to_owned())
    }

    /// Takes the pipes to the worker's stdin and from its stdout.
    pub fn take_stdio(&mut self) -> io::Result<(OwnedFd, OwnedFd)> {
        let pipes = self.0.stdin.take().zip(self.0.stdout.take());
        let (stdin, stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((stdin.into(), stdout.into()))
    }

    /// The CPU time of a server that has no request left to answer.
    pub fn cpu_time(&self) -> io::Result<Duration> {
        // The kernel's count for a running thread lags by up to a tick, so let it go to sleep.
        std::thread::sleep(Duration::from_millis(1));
        system::cpu_time(self.0.id())
    }

    pub fn resident_bytes(&self) -> io::Result<f64> {
        system::resident_bytes(self.0.id())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Either call can only fail if the child has already gone.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
