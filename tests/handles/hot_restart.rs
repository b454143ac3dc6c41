//! The `hot_restart` example.

#[allow(dead_code)] // Its `main`.
#[path = "../../examples/hot_restart.rs"]
mod example;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::process::Stdio;

use futures_util::future::{join, join_all};
use phaseloop::block_on;
use phaseloop::io::{AsyncBufRead, AsyncWrite};
use phaseloop::net::{TcpStream, UnixStream};
use phaseloop::prelude::*;
use phaseloop::process::Command;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::common::{on_drop, rerun, rest_of, until};
use crate::support::*;

/// Makes requests on as few connections as the server allows, and notes which process answers.
async fn client<S: AsyncBufRead + AsyncWrite + Unpin>(
    connect: impl AsyncFn() -> io::Result<S>,
    answered_by: &Cell<i32>,
    is_done: &Cell<bool>,
) -> BTreeSet<i32> {
    let mut processes = BTreeSet::new();
    while !is_done.get() {
        let (mut stream, mut head) = (connect().await.unwrap(), String::new());
        while !is_done.get() && !head.contains("connection: close") {
            stream.write_all(b"GET / HTTP/1.1\r\nhost: test\r\n\r\n").await.unwrap();
            head = read_past(&mut stream, "\r\n\r\n").await;
            assert!(head.starts_with("HTTP/1.1 200"));
            answered_by.set(read_past(&mut stream, "\n").await.trim().parse().unwrap());
            processes.insert(answered_by.get());
        }
    }
    processes
}

fn restart_under_load<S: AsyncBufRead + AsyncWrite + Unpin>(
    address: &OsStr,
    connect: impl AsyncFn(&str) -> io::Result<S>,
) {
    let Some(command) = rerun() else {
        return block_on(example::run(&std::env::var_os("ADDRESS").unwrap())).unwrap();
    };
    block_on(async {
        let mut command = Command::from(command);
        let mut first = command
            .env("ADDRESS", address)
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let (mut said, group) = (first.stdout.take().unwrap(), pid_of(&first));
        let _on_failure = on_drop(|| _ = kill_process_group(group, Signal::KILL));
        read_past(&mut said, "listening on ").await;
        let bound = read_past(&mut said, "\n").await;

        let (answered_by, is_done) = (Cell::new(0), Cell::new(false));
        let clients =
            (0..4).map(|_| client(async || connect(bound.trim()).await, &answered_by, &is_done));
        let restarts = async {
            let mut serving = None;
            for _ in 0..=20 {
                serving.inspect(|pid| kill_process(*pid, Signal::HUP).unwrap());
                read_past(&mut said, "process ").await;
                let pid = read_past(&mut said, " ").await.trim().parse().unwrap();
                until(|| answered_by.get() == pid).await;
                serving = Pid::from_raw(pid);
            }
            is_done.set(true);
            serving.unwrap()
        };
        let (processes, last) = join(join_all(clients), restarts).await;
        assert_eq!(BTreeSet::from_iter(processes.into_iter().flatten()).len(), 21);

        // The pipe ends when the last of them has gone.
        kill_process(last, Signal::TERM).unwrap();
        assert!(!rest_of(said).await.unwrap().contains("FAILED"));
        assert!(first.wait().await.unwrap().success());
    });
}

#[test]
fn no_request_fails_in_twenty_restarts_over_tcp() {
    restart_under_load("127.0.0.1:0".as_ref(), async |address| TcpStream::connect(address).await);
}

#[test]
fn no_request_fails_in_twenty_restarts_over_a_unix_socket() {
    let scratch = Scratch::new();
    let path = scratch.path("a socket");
    restart_under_load(path.as_ref(), async |_| UnixStream::connect(&path).await);
    assert!(!path.exists());
}
