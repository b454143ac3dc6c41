//! Signals. A test that raises one has a process to itself.

use std::io::{ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::sync::Barrier;
use std::thread;

use futures_util::{FutureExt, StreamExt, poll};
use phaseloop::fs::File;
use phaseloop::prelude::*;
use phaseloop::signal::{SignalKind, ctrl_c, signal};
use phaseloop::{Loop, Phase, RunMode, Test, block_on, spawn};
use rustix::process::{Signal, getpid, kill_process};

use crate::common::{alone, rerun};
use crate::support::*;

const INTERRUPT: SignalKind = SignalKind::interrupt();
const USER: SignalKind = SignalKind::user_defined1();

fn run_alone(test: impl Future<Output = ()>) {
    alone(|| Test::new().run(test));
}

/// Asserts that `test` survives, and that `kind` then kills its process.
fn assert_default_action_follows(kind: SignalKind, test: impl FnOnce()) {
    let Some(mut command) = rerun() else {
        test();
        eprint!("survived");
        return raise(kind);
    };
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "survived");
    assert_eq!(output.status.signal(), Some(kind.as_raw_value()));
}

#[test]
fn every_listener_gets_every_delivery_of_its_own_signal_in_poll() {
    run_alone(async {
        let mut listeners = [signal(USER).unwrap(), signal(USER).unwrap()];
        let mut other = signal(SignalKind::user_defined2()).unwrap();
        (0..3).for_each(|_| raise(USER));
        for listener in &mut listeners {
            assert_eq!(listener.by_ref().take(3).count().await, 3);
            assert_eq!(Phase::current(), Some(Phase::Poll));
            assert!(listener.recv().now_or_never().is_none());
        }
        assert_waits(other.recv()).await;
    });
}

#[test]
fn every_loop_gets_a_signal_sent_to_the_process() {
    alone(|| {
        let all_listening = Barrier::new(5);
        let listen = async || {
            let mut listener = signal(USER).unwrap();
            all_listening.wait();
            listener.recv().await
        };
        thread::scope(|scope| {
            let loops = [(); 4].map(|()| scope.spawn(|| block_on(listen())));
            all_listening.wait();
            kill_process(getpid(), Signal::USR1).unwrap();
            assert_eq!(loops.map(|it| it.join().unwrap()), [Some(()); 4]);
        });
    });
}

#[test]
fn a_new_listener_neither_gets_nor_hurries_what_came_before_it() {
    run_alone(async {
        let mut early = signal(USER).unwrap();
        let early = spawn(async move { (early.recv().await, Phase::current(), early) });
        Phase::Check.next().await;
        // More than one read of the pipe takes.
        (0..5000).for_each(|_| raise(USER));
        let mut late = signal(USER).unwrap();
        let (received, phase, _early) = early.await.unwrap();
        assert_eq!((received, phase), (Some(()), Some(Phase::Poll)));
        assert_waits(late.recv()).await;
        raise(USER);
        assert_eq!(late.recv().await, Some(()));
    });
}

#[test]
fn closing_the_last_listener_brings_the_default_action_back() {
    assert_default_action_follows(INTERRUPT, || {
        let event_loop = Loop::new().unwrap();
        event_loop.block_on(async {
            for _ in 0..2 {
                let [first, mut last] = [(); 2].map(|()| signal(INTERRUPT).unwrap());
                first.close().await.unwrap();
                raise(INTERRUPT);
                last.recv().await.unwrap();
                last.close().await.unwrap();
            }
        });
        // The close alone must have done it, with no help from teardown.
        std::mem::forget(event_loop);
    });
}

#[test]
fn a_listener_on_another_loop_still_counts_and_teardown_closes_it() {
    assert_default_action_follows(INTERRUPT, || {
        let event_loop = Loop::new().unwrap();
        let mut listener = signal(INTERRUPT).unwrap();
        thread::spawn(|| block_on(async { signal(INTERRUPT).map(drop) })).join().unwrap().unwrap();
        raise(INTERRUPT);
        event_loop.block_on(listener.recv()).unwrap();
        std::mem::forget(listener);
    });
}

#[test]
fn ctrl_c_listens_once() {
    assert_default_action_follows(INTERRUPT, || {
        block_on(async {
            let mut interrupted = Box::pin(ctrl_c());
            assert!(poll!(&mut interrupted).is_pending());
            raise(INTERRUPT);
            interrupted.await.unwrap();
        });
    });
}

#[test]
fn a_listener_that_replaces_another_at_once_leaves_no_gap() {
    run_alone(async {
        drop(signal(INTERRUPT).unwrap());
        raise(INTERRUPT);
        assert_eq!(signal(INTERRUPT).unwrap().recv().await, Some(()));
    });
}

#[test]
fn sigpipe_is_ignored_again_after_its_last_listener() {
    run_alone(async {
        signal(SignalKind::pipe()).unwrap().close().await.unwrap();
        let (_, mut writer) = std::io::pipe().unwrap();
        assert_eq!(writer.write(b"!").unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_close_finishes_with_a_delivery_pending_referenced_or_not() {
    alone(|| {
        let event_loop = Loop::new().unwrap();
        for referenced in [true, false] {
            let listener = signal(USER).unwrap();
            let closed = listener.closed();
            listener.set_ref(referenced);
            raise(USER);
            listener.close();
            event_loop.run(RunMode::Default);
            assert!(closed.is_closed());
        }
    });
}

#[test]
fn more_signals_than_the_pipe_holds_block_nothing() {
    run_alone(async {
        let mut listener = signal(USER).unwrap();
        (0..70_000).for_each(|_| raise(USER));
        assert_eq!(listener.by_ref().take(4096).count().await, 4096);
        listener.close().await.unwrap();
    });
}

#[test]
fn a_file_read_survives_a_signal() {
    run_alone(async {
        let scratch = Scratch::new();
        let (path, mut writer) = scratch.fifo();
        let (mut file, mut listener) = (File::open(path).await.unwrap(), signal(USER).unwrap());
        let mut reading = Box::pin(file.read_u8());
        assert_waits(&mut reading).await;
        // On Linux, a signal sent to a thread's id goes to that thread if it can.
        let threads = std::fs::read_dir("/proc/self/task").into_iter().flatten();
        let ids = threads.map(|it| it.unwrap().file_name().to_str().unwrap().parse().unwrap());
        for id in ids.filter_map(rustix::process::Pid::from_raw).chain([getpid()]) {
            kill_process(id, Signal::USR1).unwrap();
            listener.recv().await.unwrap();
        }
        writer.write_all(b"!").unwrap();
        assert_eq!(reading.await.unwrap(), b'!');
    });
}

#[test]
fn a_child_starts_with_the_default_action_for_a_signal_that_we_catch() {
    run_alone(async {
        let _listener = signal(SignalKind::terminate()).unwrap();
        let status = sh("kill -TERM $$").status().await.unwrap();
        assert_eq!(status.signal(), Some(libc::SIGTERM));
    });
}

#[phaseloop::test(leak_check = true)]
async fn a_signal_that_cannot_be_caught_or_does_not_exist_is_an_error() {
    for number in [libc::SIGKILL, libc::SIGSTOP, libc::SIGSEGV, 0, -1, 1000] {
        let error = signal(SignalKind::from_raw(number)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
    let error = signal(SignalKind::kill()).unwrap_err();
    assert_eq!(error.to_string(), "cannot listen for SIGKILL: it cannot be caught");
}
