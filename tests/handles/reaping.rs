//! Hearing of exits, by a pidfd and by SIGCHLD.

use std::os::unix::process::ExitStatusExt;
use std::{io, thread};

use futures_util::future::join_all;
use phaseloop::signal::{SignalKind, signal};
use phaseloop::{Backend, Loop, Phase, Test};
use rustix::io::Errno;
use rustix::process::{WaitOptions, wait};

use crate::common::{alone, exists, open_descriptors, until};
use crate::support::*;

/// The first has pidfds, on Linux. The second relies on SIGCHLD.
const BACKENDS: [Backend; 2] = [Backend::Auto, Backend::Portable];

fn on_each_backend(test: impl AsyncFn()) {
    for backend in BACKENDS {
        println!("{backend:?}");
        Test::from(Loop::builder().backend(backend)).run(test());
    }
}

async fn many_exit_at_once() {
    let (stdin, holds_them_back) = io::pipe().unwrap();
    let statuses: Vec<_> = (0..20)
        .map(|code| sh(&format!("read _; exit {code}")).stdin(stdin.try_clone().unwrap()).status())
        .collect();
    drop(holds_them_back);
    for (code, status) in (0..).zip(join_all(statuses).await) {
        assert_eq!(status.unwrap().code(), Some(code));
    }
}

#[test]
fn each_of_many_children_that_exit_at_once_gets_its_own_status() {
    on_each_backend(many_exit_at_once);
}

#[test]
fn loops_on_several_threads_each_reap_their_own() {
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| on_each_backend(many_exit_at_once));
        }
    });
}

#[test]
fn an_exit_arrives_in_poll_even_if_it_came_before_the_wait() {
    on_each_backend(async || {
        Phase::Check.next().await;
        let mut child = sh("exit 1").spawn().unwrap();
        block_until_zombie(pid_of(&child));
        assert_eq!(child.wait().await.unwrap().code(), Some(1));
        assert_eq!(Phase::current(), Some(Phase::Poll));
    });
}

fn block_until_zombie(pid: rustix::process::Pid) {
    use rustix::process::{WaitId, WaitIdOptions, waitid};
    waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
}

#[test]
fn a_dropped_child_leaves_no_zombie_or_descriptor_though_nothing_else_is_spawned() {
    alone(|| {
        on_each_backend(async || {
            let descriptors = open_descriptors();
            for mut command in [cat(), sleeper()] {
                let is_sleeper = command.as_std().get_program() == "sleep";
                let pid = pid_of(&command.kill_on_drop(is_sleeper).spawn().unwrap());
                until(|| !exists(pid) && open_descriptors() == descriptors).await;
            }
        });
    });
}

#[test]
fn a_failed_spawn_leaves_no_zombie() {
    alone(|| {
        on_each_backend(async || {
            let missing = Scratch::new().path("missing");
            phaseloop::process::Command::new(missing).spawn().unwrap_err();
            assert_eq!(wait(WaitOptions::NOHANG).unwrap_err(), Errno::CHILD);
        });
    });
}

#[test]
fn a_child_that_is_not_ours_is_never_reaped() {
    on_each_backend(async || {
        let mut foreign = sh("exit 5").into_std().spawn().unwrap();
        block_until_zombie(rustix::process::Pid::from_child(&foreign));
        assert!(cat().status().await.unwrap().success());
        assert_eq!(foreign.wait().unwrap().code(), Some(5));
    });
}

#[test]
fn a_stopped_child_has_not_exited() {
    on_each_backend(async || {
        let mut child = sleeper().spawn().unwrap();
        child.signal(SignalKind::from_raw(libc::SIGSTOP)).unwrap();
        assert_waits(child.wait()).await;
        child.start_kill().unwrap();
        assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGKILL));
    });
}

#[test]
fn a_listener_for_sigchld_and_the_reaping_do_not_disturb_each_other() {
    alone(|| {
        on_each_backend(async || {
            let mut listener = signal(SignalKind::child()).unwrap();
            let mut waiting = cat().spawn().unwrap();
            assert!(sh("").status().await.unwrap().success());
            assert_eq!(listener.recv().await, Some(()));
            listener.close().await.unwrap();
            assert!(waiting.wait().await.unwrap().success());
        });
    });
}

/// A tracer hears of an exit first. Until it has, the pidfd is readable and the parent has no status.
#[cfg(target_os = "linux")]
#[test]
#[allow(unsafe_code)]
fn a_pidfd_that_is_readable_before_the_status_is_available_means_keep_waiting() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    use phaseloop::io::AsyncReadExt;
    use rustix::process::{Pid, Signal, kill_process, waitpid};

    let Some(mut parent) = crate::common::rerun() else {
        return Loop::builder().backend(Backend::Auto).block_on(async {
            let mut child = sleeper().kill_on_drop(true).spawn().unwrap();
            eprintln!("{}", child.id().unwrap());
            phaseloop::io::stdin().read_u8().await.unwrap();
            assert_waits(child.wait()).await;
            eprintln!("still waiting");
            assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGKILL));
        });
    };
    // The tracer is this process, since many systems let only an ancestor be one.
    parent.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut parent = parent.spawn().unwrap();
    let mut lines = BufReader::new(parent.stderr.take().unwrap()).lines().map(Result::unwrap);
    let pid = Pid::from_raw(lines.next().unwrap().parse().unwrap()).unwrap();
    // SAFETY: this request reads no memory, and its last argument is a set of options.
    if unsafe { libc::ptrace(libc::PTRACE_SEIZE, pid.as_raw_nonzero().get(), 0usize, 0usize) } != 0
    {
        let refusal = io::Error::last_os_error();
        parent.wait().unwrap();
        assert_eq!(refusal.kind(), io::ErrorKind::PermissionDenied);
        return eprintln!("skipped: this system forbids ptrace");
    }
    kill_process(pid, Signal::KILL).unwrap();
    block_until_zombie(pid);
    parent.stdin.as_ref().unwrap().write_all(b"!").unwrap();
    assert_eq!(lines.next().unwrap(), "still waiting");
    waitpid(Some(pid), WaitOptions::empty()).unwrap();
    assert!(parent.wait().unwrap().success(), "{:?}", Vec::from_iter(lines));
}
