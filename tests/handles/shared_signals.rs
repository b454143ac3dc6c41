//! Signals are shared with other libraries and with the launcher, and none slips between two waits.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use phaseloop::signal::{SignalKind, ctrl_c, signal};
use phaseloop::{Backend, Loop, Phase, block_on};

use crate::common::*;
use crate::support::*;

const TERM: SignalKind = SignalKind::terminate();
const INT: SignalKind = SignalKind::interrupt();

fn theirs() -> Arc<AtomicBool> {
    let flag = Arc::default();
    signal_hook::flag::register(libc::SIGTERM, Arc::clone(&flag)).unwrap();
    flag
}

/// Every order in which we can come and go around their arrival.
#[test]
fn another_librarys_handler_runs_whoever_comes_and_goes_first() {
    const ARRIVAL: &str = "PHASELOOP_TEST_ARRIVAL";
    if let Some(mut command) = rerun() {
        for arrival in ["0", "1", "2", "3"] {
            let output = command.env(ARRIVAL, arrival).output().unwrap();
            assert!(output.status.success(), "arriving at step {arrival}: {output:?}");
        }
        return;
    }
    let arrival: usize = std::env::var(ARRIVAL).unwrap().parse().unwrap();
    block_on(async {
        let (mut ours, mut flag) = (None::<phaseloop::signal::Signal>, None);
        for step in 0..40 {
            flag = flag.or_else(|| (step == arrival).then(theirs));
            match ours.take() {
                Some(listener) => listener.close().await.unwrap(),
                None => ours = Some(signal(TERM).unwrap()),
            }
            if let Some(flag) = &flag {
                raise(TERM);
                assert!(flag.swap(false, SeqCst));
                if let Some(listener) = &mut ours {
                    listener.recv().await;
                    assert!(futures_util::FutureExt::now_or_never(listener.recv()).is_none());
                }
            }
        }
    });
}

#[test]
fn a_ctrl_c_between_two_calls_is_remembered() {
    alone(|| {
        block_on(async {
            for turns in 0..3 {
                start_and_drop(ctrl_c());
                Phase::Timers.next().await;
                raise(INT);
                for _ in 0..turns {
                    Phase::Check.next().await;
                    tokio::select! { biased; () = async {} => {}, _ = ctrl_c() => {} }
                }
                ctrl_c().await.unwrap();
                Phase::Timers.next().await;
            }
        });
    });
}

#[test]
fn a_second_ctrl_c_ends_the_process_though_the_loop_is_blocked() {
    let Some(mut command) = rerun() else {
        return block_on(async {
            start_and_drop(ctrl_c());
            raise(INT);
            eprintln!("outlived one");
            raise(INT);
        });
    };
    let output = command.output().unwrap();
    assert_eq!(
        (output.status.signal(), &output.stderr[..]),
        (Some(libc::SIGINT), &b"outlived one\n"[..])
    );
}

#[cfg(target_os = "linux")]
#[test]
#[allow(unsafe_code)]
fn an_inherited_mask_affects_neither_us_nor_our_children() {
    if let Some(mut command) = rerun() {
        // SAFETY: these calls are async-signal-safe, and touch only the set.
        unsafe {
            command.pre_exec(|| {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&raw mut all);
                libc::sigprocmask(libc::SIG_BLOCK, &raw const all, std::ptr::null_mut());
                Ok(())
            })
        };
        let output = command.output().unwrap();
        return assert!(output.status.success(), "{output:?}");
    }
    Loop::builder().backend(Backend::Portable).block_on(async {
        let mut terminations = signal(TERM).unwrap();
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM)
            .unwrap();
        phaseloop::time::timeout(TIME_LIMIT, terminations.recv()).await.unwrap();
        let mut grep = phaseloop::process::Command::new("grep");
        let output = grep.args(["SigBlk", "/proc/self/status"]).output();
        let output = phaseloop::time::timeout(TIME_LIMIT, output).await.unwrap().unwrap();
        assert_eq!(output.stdout, b"SigBlk:\t0000000000000000\n");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_portable_backend_survives_a_filter_that_kills_on_the_newer_calls() {
    alone(|| {
        for call in [libc::SYS_pidfd_open, libc::SYS_openat2, libc::SYS_preadv2] {
            seccomp(call, None, libc::SECCOMP_RET_KILL_PROCESS);
        }
        Loop::builder().backend(Backend::Portable).block_on(async {
            assert!(sh("true").status().await.unwrap().success());
            let scratch = Scratch::new();
            for _ in 0..3 {
                assert_eq!(
                    phaseloop::fs::read(scratch.file("file", "read")).await.unwrap(),
                    b"read"
                );
            }
        });
    });
}
