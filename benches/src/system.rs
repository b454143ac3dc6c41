//! What the benchmark asks of the operating system: cores, limits, CPU time and memory.

use std::time::Duration;
use std::{env, fs, io};

use rustix::process::{Resource, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Clone, Copy)]
pub enum Core {
    Server,
    Client,
}

/// Confines this thread, and those it starts, to the first or the last core that it may use.
pub fn pin_thread(core: Core) -> io::Result<()> {
    let allowed = sched_getaffinity(None)?;
    let mut cores = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let chosen = match core {
        Core::Server => cores.next(),
        Core::Client => cores.next_back(),
    };
    let mut only = CpuSet::new();
    only.set(chosen.expect("a running thread has a core"));
    Ok(sched_setaffinity(None, &only)?)
}

pub fn raise_descriptor_limit() -> io::Result<()> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(setrlimit(Resource::Nofile, limit)?)
}

pub fn is_installed(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|directory| directory.join(program).is_file())
}

/// The user and kernel time of all of a process's threads.
pub fn cpu_time(pid: u32) -> io::Result<Duration> {
    let mut clock = 0;
    // SAFETY: `clock` is a live clock id for the call to fill in.
    let error = unsafe { libc::clock_getcpuclockid(pid.cast_signed(), &mut clock) };
    if error != 0 {
        return Err(io::Error::from_raw_os_error(error));
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live timespec for the call to fill in.
    if unsafe { libc::clock_gettime(clock, &mut time) } != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

pub fn resident_bytes(pid: u32) -> io::Result<f64> {
    // This file counts pages one by one; `statm` and `status` may give an estimate.
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup"))?;
    let mut words = rollup.split_whitespace().skip_while(|&word| word != "Rss:");
    let kibibytes = words.nth(1).and_then(|word| word.parse::<f64>().ok());
    Ok(kibibytes.ok_or(io::ErrorKind::InvalidData)? * 1024.0)
}
