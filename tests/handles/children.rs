//! Starting children, their streams, and closing them.

use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use futures_util::future::join;
use phaseloop::io::pipe;
use phaseloop::prelude::*;
use phaseloop::process::Command;
use phaseloop::signal::SignalKind;
use phaseloop::{Loop, block_on};
use rustix::process::{Pid, getpgid};

use crate::common::{Log, exists, ms, pattern, read_all, until};
use crate::support::*;

#[phaseloop::test]
async fn output_has_the_status_and_all_of_both_streams() {
    let scratch = Scratch::new();
    let bytes = pattern(500_000);
    // Each is far more than a pipe holds, so reading them one after the other would hang.
    let mut command = sh(r#"cat "$0" >&2; cat "$0"; exit 3"#);
    let output = command.arg(scratch.file("file", &bytes)).output().await.unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(output.stdout == bytes && output.stderr == bytes);
}

#[phaseloop::test]
async fn arguments_variables_and_directories_of_any_name_arrive_unchanged() {
    let scratch = Scratch::new();
    for name in awkward_names() {
        std::fs::create_dir(scratch.path(name)).unwrap();
        let mut command = sh(r#"printf '%s/' "$0" "$SET" "${PWD##*/}" "${REMOVED-}""#);
        command.arg(name).env("SET", name).env("REMOVED", "1").env_remove("REMOVED");
        let output = command.current_dir(scratch.path(name)).output().await.unwrap();
        let name = name.as_bytes();
        assert_eq!(output.stdout, [name, name, name, b"", b""].join(&b'/'));
    }
}

#[phaseloop::test(leak_check = true)]
async fn a_program_that_cannot_run_fails_at_once() {
    let scratch = Scratch::new();
    let kind = |command: &mut Command| command.stdout(Stdio::piped()).spawn().unwrap_err().kind();
    assert_eq!(kind(&mut Command::new(scratch.path("missing"))), ErrorKind::NotFound);
    assert_eq!(kind(&mut Command::new(scratch.file("text", ""))), ErrorKind::PermissionDenied);
    assert_eq!(kind(sh("").current_dir(scratch.path("missing"))), ErrorKind::NotFound);
    assert_eq!(kind(sh("").arg("a\0b")), ErrorKind::InvalidInput);
}

#[phaseloop::test]
#[allow(unsafe_code)]
async fn an_error_before_exec_is_the_error_of_the_spawn() {
    let mut command = sh("");
    // SAFETY: the closure makes no call and allocates nothing.
    unsafe { command.pre_exec(|| Err(io::Error::from_raw_os_error(libc::EDOM))) };
    assert_eq!(command.spawn().unwrap_err().raw_os_error(), Some(libc::EDOM));
}

#[phaseloop::test]
async fn a_large_input_goes_through_a_child_and_back() {
    let (mut child, bytes) = (cat().stdout(Stdio::piped()).spawn().unwrap(), pattern(2 << 20));
    let mut stdin = child.stdin.take().unwrap();
    let feeding = async {
        stdin.write_all(&bytes).await?;
        stdin.close().await
    };
    let (fed, output) = join(feeding, child.wait_with_output()).await;
    fed.unwrap();
    assert!(output.unwrap().stdout == bytes);
}

#[phaseloop::test]
async fn one_childs_output_is_anothers_input() {
    let mut first = sh("sleep 0.02; echo through").stdout(Stdio::piped()).spawn().unwrap();
    let between: Stdio = first.stdout.take().unwrap().try_into().unwrap();
    // Had the pipe stayed non-blocking, `cat` would fail on finding it empty.
    let output = Command::new("cat").stdin(between).output().await.unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"through\n"[..]));
    first.close().await.unwrap();
}

#[phaseloop::test]
async fn a_child_inherits_none_of_the_loops_descriptors() {
    let (mut reader, writer) = pipe().unwrap();
    let child = cat().spawn().unwrap();
    writer.close().await.unwrap();
    assert_eq!(reader.read(&mut [0]).await.unwrap(), 0);
    child.close().await.unwrap();
}

#[phaseloop::test]
async fn a_signal_reaches_a_child_until_it_has_been_reaped() {
    let mut child = sleeper().process_group(0).spawn().unwrap();
    let pid = pid_of(&child);
    assert_eq!(getpgid(Some(pid)).unwrap(), pid);
    assert!(child.is_active() && child.try_wait().unwrap().is_none());
    assert_eq!(child.signal(SignalKind::from_raw(-1)).unwrap_err().kind(), ErrorKind::InvalidInput);

    // Rust ignores SIGPIPE, and a child must not inherit that.
    child.signal(SignalKind::pipe()).unwrap();
    let status = child.wait().await.unwrap();
    assert_eq!(status.signal(), Some(libc::SIGPIPE));
    assert_eq!((child.id(), child.is_active()), (None, false));
    child.kill().await.unwrap();
    assert_eq!(child.try_wait().unwrap(), Some(status));
}

#[phaseloop::test]
async fn a_wait_that_is_dropped_loses_nothing() {
    let mut child = sleeper().spawn().unwrap();
    assert_waits(child.wait()).await;
    child.kill().await.unwrap();
    assert_eq!(child.wait().await.unwrap().signal(), Some(libc::SIGKILL));
}

#[phaseloop::test]
async fn wait_and_status_close_a_piped_stdin() {
    assert!(cat().spawn().unwrap().wait().await.unwrap().success());
    assert!(cat().status().await.unwrap().success());
}

#[phaseloop::test]
async fn close_ends_stdin_when_it_is_called() {
    let (reader, writer) = io::pipe().unwrap();
    let mut child = cat().stdout(writer).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"last words").await.unwrap();
    let closing = child.close();
    assert_eq!(read_all(reader), b"last words");
    closing.await.unwrap();
}

#[phaseloop::test]
async fn close_discards_output_and_waits_until_the_child_is_reaped() {
    let scratch = Scratch::new();
    let mut command = sh(r#"cat "$0" && cat "$0" >&2 && : > "$0"; exit 1"#);
    let path = scratch.file("file", pattern(500_000));
    let child = command.arg(&path).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = pid_of(&child);
    child.close().await.unwrap();
    assert!(!exists(pid) && handle_kinds().is_empty());
    assert_eq!(path.metadata().unwrap().len(), 0, "it was cut short");
}

#[phaseloop::test]
async fn close_does_not_wait_for_a_grandchild_that_holds_the_output() {
    let (stdin, _keeps_it_running) = io::pipe().unwrap();
    let child = sh("exec 3<&0; cat <&3 &").stdin(stdin).stdout(Stdio::piped()).spawn().unwrap();
    child.close().await.unwrap();
    assert_eq!(handle_kinds(), [""; 0]);
}

#[phaseloop::test]
async fn a_deadline_kills_the_child_and_still_reaps_it() {
    let child = sleeper().spawn().unwrap();
    let pid = pid_of(&child);
    assert_eq!(child.close().within(ms(10)).await.unwrap_err().kind(), ErrorKind::TimedOut);
    assert!(!exists(pid));
}

#[test]
fn teardown_kills_a_child_only_if_it_was_told_to() {
    let spawn = |kill| block_on(async { pid_of(&sleeper().kill_on_drop(kill).spawn().unwrap()) });
    assert!(!exists(spawn(true)));
    let survivor = spawn(false);
    assert!(exists(survivor));
    kill_and_see_reaped(survivor);
}

fn kill_and_see_reaped(pid: Pid) {
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    block_on(until(|| !exists(pid)));
}

#[test]
fn kill_on_drop_holds_when_teardown_gives_up_on_a_close() {
    let (errors, (mut reader, writer)) = (Log::default(), io::pipe().unwrap());
    errors.hooked().cleanup_limit(ms(10)).block_on(async {
        sleeper().stdout(writer).kill_on_drop(true).spawn().unwrap().close();
    });
    let [error] = errors.take().try_into().unwrap();
    assert!(error.contains("Child") && error.contains("teardown"), "{error}");
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_held_child_keeps_the_loop_alive_until_it_exits_and_a_dropped_one_does_not() {
    let event_loop = Loop::new().unwrap();
    let dropped = pid_of(&sleeper().spawn().unwrap());
    let mut held = sh("exit 7").spawn().unwrap();
    event_loop.run(phaseloop::RunMode::Default);
    assert!(!held.is_active() && exists(dropped));
    assert_eq!(held.try_wait().unwrap().unwrap().code(), Some(7));
    drop(event_loop);
    kill_and_see_reaped(dropped);
}

#[test]
fn a_child_that_takes_no_input_does_not_hold_up_teardown() {
    let pid = phaseloop::block_on(async {
        let mut child = sleeper().stdin(Stdio::piped()).spawn().unwrap();
        fill(child.stdin.as_mut().unwrap()).await;
        pid_of(&child)
    });
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).expect("it still runs");
}

#[test]
fn extra_descriptors_get_their_numbers_whatever_had_them() {
    use std::os::fd::AsRawFd;
    crate::common::alone(|| {
        // The shell names none above 9.
        let [(mut first, one), (mut second, other)] = [(); 2].map(|()| std::io::pipe().unwrap());
        let (of_one, of_other) = (one.as_raw_fd(), other.as_raw_fd());
        phaseloop::block_on(async {
            let mut command = sh(&format!("echo one >&{of_other}; echo other >&{of_one}"));
            command.fd(of_other, std::io::pipe().unwrap().1).fd(of_other, one).fd(of_one, other);
            for _ in 0..2 {
                assert!(command.status().await.unwrap().success());
            }
        });
        let heard = [&mut first, &mut second].map(crate::common::read_all);
        assert_eq!(heard, [&b"one\none\n"[..], b"other\nother\n"]);
    });
}

#[phaseloop::test]
async fn extra_descriptors_hide_no_failure_to_start() {
    let null = || std::fs::File::open("/dev/null").unwrap();
    for number in 3..64 {
        let error = Command::new("/no/such/program").fd(number, null()).spawn().unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::NotFound, "as {number}");
    }
    let error = sh("true").fd(-1, null()).spawn().unwrap_err();
    assert_eq!(error.to_string(), "a child cannot have the descriptor -1");
}
