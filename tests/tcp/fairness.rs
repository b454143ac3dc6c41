//! Operations that fail, or succeed, at once cannot keep the loop from turning.

use std::io;
use std::net::Shutdown;

use phaseloop::net::{TcpListener, UnixStream, lookup_host};
use phaseloop::process::Command;
use phaseloop::time::sleep;
use phaseloop::{block_on, prelude::*, spawn};

use crate::common::{connection, ms};

/// Hangs unless the timers phase runs while `attempt` is repeated without end.
fn timers_run_beside(mut attempt: impl AsyncFnMut() -> bool + 'static) {
    block_on(async {
        let retrying = spawn(async move { while attempt().await {} });
        sleep(ms(5)).await;
        assert!(!retrying.is_finished());
    });
}

#[test]
fn writes_to_a_stream_that_has_failed() {
    let mut stream = None;
    timers_run_beside(async move || {
        let stream = stream.get_or_insert_with(|| {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
            // A drop would not do, while a child that another test is starting has a copy.
            theirs.shutdown(Shutdown::Both).unwrap();
            UnixStream::from_std(ours).unwrap()
        });
        stream.set_batching(false);
        stream.write_all(b"x").await.is_err()
    });
}

#[test]
fn reads_from_a_stream_that_has_been_destroyed() {
    let mut stream = None;
    timers_run_beside(async move || {
        let (stream, _) = stream.get_or_insert_with(connection);
        drop(stream.destroy());
        stream.read(&mut [0]).await.is_err() && stream.peek(&mut [0]).await.is_err()
    });
}

#[test]
fn reads_of_nothing() {
    let mut stream = None;
    timers_run_beside(async move || {
        stream.get_or_insert_with(connection).0.read(&mut []).await.is_ok()
    });
}

#[test]
fn binding_a_busy_address() {
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    timers_run_beside(async move || {
        let bound = TcpListener::bind(busy.local_addr().unwrap()).await;
        bound.is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    });
}

#[test]
fn looking_up_a_literal_address() {
    timers_run_beside(async || lookup_host("127.0.0.1:1").await.is_ok());
}

#[test]
fn running_a_missing_program() {
    timers_run_beside(async || Command::new("/no/such/program").status().await.is_err());
}
