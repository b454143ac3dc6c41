//! `Tty`, on real pseudo-terminals.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use std::time::Instant;

use phaseloop::io::{Tty, TtyMode, WindowSize};
use phaseloop::prelude::*;
use phaseloop::signal::{SignalKind, signal};
use phaseloop::{block_on, inspect, spawn};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use rustix::termios::{self, Winsize};

use crate::common::{TIME_LIMIT, rerun, until};
use crate::support::*;

fn settings(terminal: &File) -> String {
    let mut settings = termios::tcgetattr(terminal).unwrap();
    // rustix on libc spells the input speed out here, where 0 had said "as the output's".
    settings.control_modes -= termios::ControlModes::from_bits_retain(libc::CIBAUD);
    format!("{settings:?}")
}

fn raw(terminal: impl std::os::fd::AsFd) -> Tty {
    let tty = Tty::new(terminal).unwrap();
    tty.set_mode(TtyMode::Raw).unwrap();
    tty
}

/// Runs this test again on `terminal`, and waits until that has made it raw.
fn start_on(terminal: &File, how: &str) -> Option<Child> {
    let mut command = rerun()?;
    command.env("HOW", how).stdin(terminal.try_clone().unwrap()).stdout(Stdio::null());
    let child = command.stderr(Stdio::null()).process_group(0).spawn().unwrap();
    block_on(until(|| is_raw(terminal)));
    Some(child)
}

#[phaseloop::test]
async fn each_mode_treats_keys_and_output_as_it_says() {
    let (master, terminal) = pty();
    let (mut user, mut tty) = (Tty::new(master).unwrap(), Tty::new(&terminal).unwrap());
    user.write_all(b"ab").await.unwrap();
    assert_waits(tty.read_u8()).await;
    user.write_all(b"\r").await.unwrap();
    assert_eq!(read_past(&mut tty, "\n").await, "ab\n");
    assert_eq!(read_past(&mut user, "\n").await, "ab\r\n");

    for (mode, shown) in [(TtyMode::Raw, "out\r\n"), (TtyMode::Binary, "out\n")] {
        tty.set_mode(mode).unwrap();
        assert!(
            inspect::handles().iter().any(|it| it.details.ends_with(&format!("{mode:?} mode")))
        );
        user.write_all(b"\x03\r!").await.unwrap();
        assert_eq!(read_past(&mut tty, "!").await, "\x03\r!");
        tty.write_all(b"out\n").await.unwrap();
        assert_eq!((tty.mode(), &*read_past(&mut user, "\n").await), (mode, shown));
    }
    assert!(is_blocking(&terminal));
}

#[phaseloop::test]
async fn what_is_not_a_terminal_is_refused() {
    let ((_master, terminal), (pipe, _)) = (pty(), io::pipe().unwrap());
    assert!(Tty::is_terminal(terminal) && !Tty::is_terminal(&pipe));
    assert_eq!(Tty::new(pipe).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[phaseloop::test]
async fn the_mode_comes_back_on_close_drop_and_panic() {
    let (_master, terminal) = pty();
    let before = settings(&terminal);
    let tty = raw(&terminal);
    assert!(is_raw(&terminal));
    tty.set_mode(TtyMode::Normal).unwrap();
    assert_eq!(settings(&terminal), before);

    let closing = raw(&terminal).close();
    assert_eq!(settings(&terminal), before);
    closing.await.unwrap();
    drop(raw(&terminal));
    assert_eq!(settings(&terminal), before);
    let held = raw(&terminal);
    assert!(spawn(async move { panic!("with {held:?}") }).await.is_err());
    assert_eq!(settings(&terminal), before);
}

#[phaseloop::test]
async fn it_comes_back_when_the_last_of_several_handles_lets_go() {
    let ((master, terminal), (_other_master, other)) = (pty(), pty());
    let before = settings(&terminal);
    let (first, second, _elsewhere) = (raw(&terminal), raw(&master), raw(&other));
    drop(first);
    assert!(is_raw(&terminal));
    drop(second);
    assert!(settings(&terminal) == before && is_raw(&other));
}

#[phaseloop::test]
async fn a_terminal_that_has_hung_up_closes_quietly() {
    let (master, terminal) = pty();
    let mut tty = raw(terminal);
    drop(master);
    assert!(!matches!(tty.read(&mut [0]).await, Ok(1)));
    tty.close().await.unwrap();
}

#[test]
fn the_mode_comes_back_however_the_process_ends() {
    let ends = [
        ("exit", None),
        ("abort", Some(libc::SIGABRT)),
        ("wait", Some(libc::SIGTERM)),
        ("wait", Some(libc::SIGHUP)),
    ];
    for (how, killed_by) in ends {
        let (mut master, terminal) = pty();
        let before = settings(&terminal);
        let Some(mut child) = start_on(&terminal, how) else {
            return block_on(async {
                use rustix::process::{Resource, Rlimit, setrlimit};
                setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
                let mut tty = raw(io::stdin());
                tty.read_u8().await.unwrap();
                let aborts = std::env::var("HOW").unwrap() == "abort";
                let end =
                    move || if aborts { std::process::abort() } else { std::process::exit(0) };
                std::thread::spawn(end).join().unwrap()
            });
        };
        match killed_by.filter(|_| how == "wait").and_then(Signal::from_named_raw) {
            Some(signal) => kill_process(Pid::from_child(&child), signal).unwrap(),
            None => master.write_all(b"!").unwrap(),
        }
        assert_eq!(child.wait().unwrap().signal(), killed_by);
        assert_eq!(settings(&terminal), before, "after {how}, {killed_by:?}");
    }
}

#[test]
fn a_signal_that_is_listened_for_leaves_the_mode_alone() {
    crate::common::alone(|| {
        block_on(async {
            let (_master, terminal) = pty();
            let (_tty, mut terminate) = (raw(&terminal), signal(SignalKind::terminate()).unwrap());
            raise(SignalKind::terminate());
            terminate.recv().await;
            assert!(is_raw(&terminal));
        });
    });
}

#[test]
fn the_mode_is_right_through_a_stop_and_a_continue() {
    let (mut master, terminal) = pty();
    let normal = termios::tcgetattr(&terminal).unwrap();
    let Some(mut child) = start_on(&terminal, "") else {
        return block_on(async {
            let mut tty = raw(io::stdin());
            while tty.read_u8().await.unwrap() == b'z' {
                tty.suspend().unwrap();
            }
        });
    };
    let pid = Pid::from_child(&child);
    // Each stop follows the last continue closely, while the child's threads still handle that.
    for stop in [Some(Signal::TSTP), None, Some(Signal::STOP), Some(Signal::TSTP)].repeat(25) {
        match stop {
            Some(signal) => kill_process(pid, signal).unwrap(),
            None => master.write_all(b"z").unwrap(),
        }
        assert!(waitpid(Some(pid), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
        assert_eq!(is_raw(&terminal), stop == Some(Signal::STOP));
        // As a shell would.
        termios::tcsetattr(&terminal, termios::OptionalActions::Now, &normal).unwrap();
        kill_process(pid, Signal::CONT).unwrap();
        let continued = Instant::now();
        while !is_raw(&terminal) {
            assert!(continued.elapsed() < TIME_LIMIT, "it never became raw again");
            std::thread::yield_now();
        }
    }
    master.write_all(b"q").unwrap();
    assert!(child.wait().unwrap().success() && !is_raw(&terminal));
}

/// Runs `test` in a process whose own terminal is its standard input.
fn logged_in(test: impl Future<Output = ()>) {
    let Some(mut command) = rerun() else {
        log_in();
        return block_on(test);
    };
    let (_master, terminal) = pty();
    let output = command.stdin(terminal).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn each_new_size_is_heard_of() {
    logged_in(async {
        let tty = Tty::new(io::stdin()).unwrap();
        let mut resizes = tty.resizes().unwrap();
        for (columns, rows) in [(80, 24), (132, 50)] {
            let size = Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 };
            termios::tcsetwinsize(io::stdin(), size).unwrap();
            assert_eq!(tty.size().unwrap(), WindowSize { columns, rows });
            assert_eq!(resizes.changed().await.unwrap(), WindowSize { columns, rows });
        }
        raise(SignalKind::window_change());
        assert_waits(resizes.changed()).await;
    });
}

#[test]
fn in_the_background_the_terminal_is_left_to_whoever_has_it() {
    logged_in(async {
        let tty = raw(io::stdin());
        let other = sleeper().process_group(0).kill_on_drop(true).spawn().unwrap();
        termios::tcsetpgrp(io::stdin(), pid_of(&other)).unwrap();
        tty.close().await.unwrap();
        assert!(is_raw(io::stdin()));
    });
}
