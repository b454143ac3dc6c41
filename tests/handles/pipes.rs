//! Pipes, and pseudo-terminals used as pipes.

use std::io::{self, ErrorKind, Read, Write};
use std::thread;

use futures_util::future::join;
use phaseloop::io::{PipeReader, PipeWriter, StillBuffered, pipe};
use phaseloop::prelude::*;
use phaseloop::{Loop, Phase, Test, block_on, spawn};

use crate::common::{ms, pattern, read_all};
use crate::support::*;

#[phaseloop::test]
async fn a_large_transfer_arrives_whole_and_a_shutdown_ends_it() {
    let ((mut reader, mut writer), bytes) = (pipe().unwrap(), pattern(4 << 20));
    let mut read = Vec::new();
    let writing = async {
        writer.write_all(&bytes).await?;
        writer.shutdown().await
    };
    let (written, _) = join(writing, reader.read_to_end(&mut read)).await;
    written.unwrap();
    assert!(read == bytes);
    assert_eq!(writer.write(b"!").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

#[phaseloop::test]
async fn ping_pong_over_two_pipes_runs_in_poll() {
    let ((mut pings, mut ping), (mut pongs, mut pong)) = (pipe().unwrap(), pipe().unwrap());
    spawn(async move { phaseloop::io::copy(&mut pings, &mut pong).await });
    for number in 0..200 {
        ping.write_u32(number).await.unwrap();
        assert_eq!(pongs.read_u32().await.unwrap(), number);
        assert_eq!(Phase::current(), Some(Phase::Poll));
    }
}

#[phaseloop::test]
async fn a_write_goes_through_at_once() {
    let (mut reader, writer) = io::pipe().unwrap();
    let mut writer = PipeWriter::from_std(writer).unwrap();
    writer.write_all(b"now").await.unwrap();
    assert_eq!(reader.read(&mut [0; 8]).unwrap(), 3);
}

#[test]
fn a_close_waits_for_the_reader_past_the_limit_that_sockets_have() {
    Test::from(Loop::builder().stall_limit(ms(1))).run(async {
        let (mut reader, mut writer) = pipe().unwrap();
        let accepted = overfill(&mut writer).await;
        let mut closing = writer.close();
        assert_waits(&mut closing).await;
        assert_eq!(reader.read_to_end(&mut Vec::new()).await.unwrap(), accepted);
        closing.await.unwrap();
    });
}

#[test]
fn teardown_sends_what_a_pipe_had_accepted() {
    let (reader, writer) = io::pipe().unwrap();
    let (accepted, reading) = block_on(async {
        let accepted = overfill(&mut PipeWriter::from_std(writer).unwrap()).await;
        (accepted, thread::spawn(|| read_all(reader)))
    });
    assert_eq!(reading.join().unwrap().len(), accepted);
}

#[phaseloop::test]
async fn a_reader_that_leaves_fails_the_queued_bytes_for_good() {
    let (reader, mut writer) = pipe().unwrap();
    overfill(&mut writer).await;
    drop(reader);
    for result in [writer.flush().await, writer.flush().await, writer.close().await] {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}

#[phaseloop::test]
async fn a_deadline_discards_what_the_reader_will_not_take() {
    let (_reader, mut writer) = pipe().unwrap();
    overfill(&mut writer).await;
    assert_eq!(writer.close().within(ms(5)).await.unwrap_err().kind(), ErrorKind::TimedOut);
}

#[phaseloop::test]
async fn a_hung_up_pipe_that_nobody_reads_does_not_spin_the_loop() {
    let (mut reader, writer) = pipe().unwrap();
    assert_waits(reader.read(&mut [0])).await;
    drop(writer);
    assert_waits(std::future::pending::<()>()).await;
    assert_eq!(reader.read(&mut [0]).await.unwrap(), 0);
}

#[phaseloop::test]
async fn into_std_strands_no_input_and_gives_a_blocking_descriptor() {
    let (mut reader, mut writer) = pipe().unwrap();
    writer.write_all(b"one\ntwo\n").await.unwrap();
    reader.read_line(&mut String::new()).await.unwrap();
    let refusal = reader.into_std().unwrap_err().downcast::<StillBuffered<PipeReader>>().unwrap();
    let mut reader = refusal.into_inner();
    assert_eq!(reader.read(&mut [0; 8]).await.unwrap(), 4);

    let (reader, mut writer) = (reader.into_owned_fd().unwrap(), writer.into_std().unwrap());
    assert!(is_blocking(&reader) && is_blocking(&writer));
    writer.write_all(b"three").unwrap();
    drop(writer);
    assert_eq!(read_all(io::PipeReader::from(reader)), b"three");
}

#[phaseloop::test]
async fn every_byte_written_to_a_pty_that_is_closed_at_once_arrives() {
    let ((master, terminal), bytes) = (raw_pty(), pattern(1 << 20));
    let mut master = PipeReader::from_std(master).unwrap();
    let mut terminal = PipeWriter::from_std(terminal).unwrap();
    let writing = async {
        terminal.write_all(&bytes).await?;
        terminal.close().await
    };
    let mut read = Vec::new();
    let (written, ended) = join(writing, master.read_to_end(&mut read)).await;
    written.unwrap();
    // Linux ends a master's input with EIO.
    assert!(ended.err().is_none_or(|error| error.raw_os_error() == Some(libc::EIO)));
    assert!(read == bytes, "{} bytes arrived", read.len());
}
