//! The standard streams, on each thing that a shell can point them at.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::thread;

use phaseloop::io::{stderr, stdin, stdout};
use phaseloop::prelude::*;
use phaseloop::{Test, block_on, spawn};
use rustix::stdio::{dup2_stdin, dup2_stdout};

use crate::common::{alone, on_drop, pattern, read_all, rerun};
use crate::support::*;

/// Runs `test` with stdout redirected, and checks that it has been left blocking.
fn with_stdout(target: impl AsFd, test: impl Future<Output = ()>) {
    let harness = io::stdout().as_fd().try_clone_to_owned().unwrap();
    let _restore = on_drop(|| dup2_stdout(harness).unwrap());
    dup2_stdout(&target).unwrap();
    Test::new().run(async {
        let _in_use = stdout();
        test.await;
        assert!(is_blocking(&target));
    });
}

/// A pipe, a socket and a terminal: the end to write to, and the end to read from.
fn channels() -> [(File, File); 3] {
    let ((reader, writer), (near, far)) = (io::pipe().unwrap(), UnixStream::pair().unwrap());
    let files = |a: OwnedFd, b: OwnedFd| (a.into(), b.into());
    [files(writer.into(), reader.into()), files(near.into(), far.into()), raw_pty()]
}

#[test]
fn stdin_works_on_a_regular_file_and_on_dev_null() {
    alone(|| {
        let (scratch, bytes) = (Scratch::new(), pattern(300_000));
        for (path, bytes) in [(scratch.file("input", &bytes), bytes), ("/dev/null".into(), vec![])]
        {
            dup2_stdin(File::open(path).unwrap()).unwrap();
            let mut read = Vec::new();
            block_on(async { stdin().read_to_end(&mut read).await }).unwrap();
            assert!(read == bytes);
        }
    });
}

#[test]
fn stdout_works_on_a_regular_file_and_on_dev_null() {
    alone(|| {
        let (scratch, bytes) = (Scratch::new(), pattern(1 << 20));
        for path in [scratch.path("output"), "/dev/null".into()] {
            with_stdout(File::create(path).unwrap(), async {
                let mut stdout = stdout();
                stdout.write_all(&bytes).await.unwrap();
                stdout.close().await.unwrap();
            });
        }
        assert!(std::fs::read(scratch.path("output")).unwrap() == bytes);
    });
}

#[test]
fn stdin_waits_for_a_pipe_a_socket_or_a_terminal_and_leaves_it_blocking() {
    alone(|| {
        for (mut writer, reader) in channels() {
            dup2_stdin(&reader).unwrap();
            Test::new().run(async {
                let (mut stdin, mut line) = (stdin(), String::new());
                assert_waits(stdin.read(&mut [0])).await;
                writer.write_all(b"typed\n").unwrap();
                stdin.read_line(&mut line).await.unwrap();
                assert_eq!(line, "typed\n");
                assert!(is_blocking(&reader));
            });
        }
    });
}

#[test]
fn a_hang_up_is_the_end_of_stdin() {
    alone(|| {
        let (reader, writer) = io::pipe().unwrap();
        dup2_stdin(reader).unwrap();
        Test::new().run(async {
            let mut stdin = stdin();
            assert_waits(stdin.read(&mut [0])).await;
            drop(writer);
            assert_eq!(stdin.read(&mut [0]).await.unwrap(), 0);
            // Descriptor 0 is still open, and still hung up.
            stdin.close().await.unwrap();
            assert_waits(std::future::pending::<()>()).await;
        });
    });
}

#[test]
fn a_slow_pipe_socket_or_terminal_on_stdout_holds_up_only_its_writer() {
    alone(|| {
        let [pipe, socket, (master, terminal)] = channels();
        for (writer, mut reader) in [pipe, socket, (terminal, master)] {
            with_stdout(writer, async {
                let (mut stdout, bytes) = (stdout(), pattern(1 << 20));
                let mut writing = Box::pin(stdout.write_all(&bytes));
                assert_waits(&mut writing).await;
                let reading = thread::spawn(move || {
                    let mut read = vec![0; 1 << 20];
                    reader.read_exact(&mut read).map(|()| read)
                });
                writing.await.unwrap();
                assert!(reading.join().unwrap().unwrap() == bytes);
            });
        }
    });
}

#[test]
fn stdout_keeps_its_order_with_println_and_stays_open_after_a_close() {
    alone(|| {
        let (reader, writer) = io::pipe().unwrap();
        with_stdout(writer, async {
            let mut stdout = stdout();
            println!("1");
            stdout.write_all(b"2\n").await.unwrap();
            println!("3");
            stdout.close().await.unwrap();
            println!("4");
        });
        assert_eq!(read_all(reader), b"1\n2\n3\n4\n");
    });
}

#[test]
fn stdout_whose_reader_has_left_is_a_broken_pipe() {
    alone(|| {
        let (_, writer) = io::pipe().unwrap();
        with_stdout(writer, async {
            assert_eq!(stdout().write(b"!").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
        });
    });
}

#[test]
fn a_terminal_is_not_left_non_blocking_by_an_abrupt_exit() {
    let Some(mut command) = rerun() else {
        return block_on(async {
            let (mut stdin, mut stdout, mut stderr) = (stdin(), stdout(), stderr());
            assert_waits(stdin.read(&mut [0])).await;
            stdout.write_all(b"out").await.unwrap();
            stderr.write_all(b"err").await.unwrap();
            std::process::exit(9);
        });
    };
    let (_master, terminal) = raw_pty();
    let share = || terminal.try_clone().unwrap();
    let status = command.stdin(share()).stdout(share()).stderr(share()).status().unwrap();
    assert_eq!(status.code(), Some(9));
    assert!(is_blocking(terminal));
}

#[test]
fn the_process_exits_while_a_read_of_stdin_is_blocked() {
    let Some(mut command) = rerun() else {
        return block_on(async {
            assert_waits(spawn(async { stdin().read_u8().await })).await;
            stderr().write_all(b"returning").await.unwrap();
        });
    };
    let (silent, _open) = io::pipe().unwrap();
    let output = command.stdin(silent).stdout(Stdio::null()).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b"returning"[..]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_stalled_terminal_that_we_may_not_open_does_not_block_the_loop() {
    alone(|| {
        let ((master, terminal), bytes) = (raw_pty(), pattern(200_000));
        rustix::fs::fchmod(&terminal, rustix::fs::Mode::empty()).unwrap();
        // Root may open anything.
        let _ = rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534));
        with_stdout(terminal, async {
            let mut stdout = stdout();
            let mut writing = Box::pin(stdout.write_all(&bytes));
            assert_waits(&mut writing).await;
            let reading = thread::spawn(|| read_all(master.take(200_000)));
            writing.await.unwrap();
            assert!(reading.join().unwrap() == bytes);
        });
    });
}
