//! A stream's events come in Node's order: finish, end of input, closed.

use std::io::{ErrorKind, Write};

use phaseloop::net::TcpStream;
use phaseloop::prelude::*;
use phaseloop::{JoinHandle, spawn};

use crate::common::*;
use crate::peers::*;

fn log_the_close(stream: &TcpStream, log: &Log) -> JoinHandle<()> {
    let (closed, log) = (stream.closed(), log.clone());
    spawn(async move {
        let had_error = closed.await.is_err();
        log.push_with_phase(format_args!("closed, had error: {had_error}"));
    })
}

#[test]
fn finish_comes_before_the_end_of_input_and_that_before_closed() {
    run(async {
        let ((stream, mut peer), log) = (clogged_connection(), Log::default());
        let closed = log_the_close(&stream, &log);
        let (mut reader, writer) = stream.split();
        let (ending, finish_log) = (writer.end(), log.clone());
        spawn(async move {
            ending.await.unwrap();
            finish_log.push("finish");
            drop(writer);
        });
        let peer = on_thread(move || {
            assert!(read_all(&peer) == backlog());
            peer.write_all(b"bye").unwrap();
        });

        reader.read_to_end(&mut Vec::new()).await?;
        log.push("end");
        drop(reader);
        closed.await?;
        peer.await;
        assert_eq!(log.take(), ["finish", "end", "closing closed, had error: false"]);
        Ok(())
    });
}

#[test]
fn closed_has_the_error_that_a_read_saw() {
    let log = Log::default();
    run_on(log.hooked(), async {
        let (mut stream, peer) = connection();
        let closed = log_the_close(&stream, &log);
        vanish(peer);
        assert_fails(stream.read_u8().await, ErrorKind::ConnectionReset);
        drop(stream);
        Ok(closed.await?)
    });
    assert_eq!(log.take(), ["closing closed, had error: true"]);
}

#[test]
fn every_watcher_gets_the_result_however_late_it_looks() {
    run(async {
        let (stream, peer) = clogged_connection();
        let (early, late) = (stream.closed(), stream.closed());
        let early = spawn(early);
        vanish(peer);
        let kind = stream.close().await.unwrap_err().kind();
        assert_fails(early.await?, kind);
        phaseloop::Phase::Check.next().await;
        assert!(late.is_closed());
        assert_fails(late.await, kind);
        assert_eq!(phaseloop::Phase::current(), Some(phaseloop::Phase::Closing));
        Ok(())
    });
}
