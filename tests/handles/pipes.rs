//! Pipes, and pseudo-terminals used as pipes.

use std::io::{self, ErrorKind, Read, Write};
use std::thread;

use futures_util::future::join;
use phaseloop::io::{PipeReader, PipeWriter, StillBuffered, pipe};
use phaseloop::prelude::*;
use phaseloop::{Phase, block_on, spawn};

use crate::common::{alone, pattern, read_all};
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

#[phaseloop::test]
async fn a_full_pipe_closes_at_once_with_all_that_it_accepted_in_it() {
    let (reader, writer) = io::pipe().unwrap();
    let mut writer = PipeWriter::from_std(writer).unwrap();
    let accepted = fill(&mut writer).await;
    writer.close().await.unwrap();
    assert_eq!(read_all(reader).len(), accepted);
}

#[test]
fn a_write_that_has_no_reader_fails_and_so_does_the_close() {
    // Another test's child could hold a copy of the reader.
    alone(|| {
        block_on(async {
            let (_, mut writer) = pipe().unwrap();
            for result in [writer.write_all(b"!").await, writer.flush().await, writer.close().await]
            {
                assert_eq!(result.unwrap_err().kind(), ErrorKind::BrokenPipe);
            }
        });
    });
}

#[phaseloop::test]
async fn two_writers_records_stay_whole_under_back_pressure() {
    let (mut reader, first) = io::pipe().unwrap();
    for (end, letter) in [(first.try_clone().unwrap(), b'a'), (first, b'b')] {
        let mut writer = PipeWriter::from_std(end).unwrap();
        spawn(async move {
            for _ in 0..5000 {
                writer.write_all(&[letter; 100]).await.unwrap();
            }
        });
    }
    let reading = phaseloop::spawn_blocking(move || {
        let mut bytes = Vec::new();
        while (&mut reader).take(7777).read_to_end(&mut bytes).unwrap() > 0 {
            thread::sleep(std::time::Duration::from_micros(200));
        }
        bytes
    });
    let bytes = reading.await.unwrap();
    assert_eq!(bytes.len(), 1_000_000);
    assert!(bytes.chunks(100).all(|record| record == [record[0]; 100]));
}

#[cfg(target_os = "linux")]
#[phaseloop::test]
async fn a_fifo_waits_for_its_first_writer_and_then_ends_with_it() {
    use std::os::unix::fs::OpenOptionsExt;
    let scratch = Scratch::new();
    let path = scratch.empty_fifo();
    let opened = std::fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path);
    let mut reader = PipeReader::from_std(opened.unwrap()).unwrap();
    assert_waits(reader.read(&mut [0])).await;
    std::fs::write(&path, "late").unwrap();
    let mut text = String::new();
    reader.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "late");
}

#[phaseloop::test]
async fn a_fifo_opens_without_waiting_and_its_reader_waits_for_the_first_writer()
-> std::io::Result<()> {
    use phaseloop::net::unix::pipe::{OpenOptions, Receiver};
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("a fifo");
    assert!(std::process::Command::new("mkfifo").arg(&path).status()?.success());
    assert_eq!(
        OpenOptions::new().open_sender(&path).unwrap_err().raw_os_error(),
        Some(libc::ENXIO)
    );
    let reader = OpenOptions::new().open_receiver(&path)?;
    crate::support::assert_waits(reader.readable()).await;

    let writer = OpenOptions::new().open_sender(&path)?;
    writer.writable().await?;
    assert_eq!(writer.try_write(b"hi")?, 2);
    reader.readable().await?;
    assert_eq!(reader.try_read(&mut [0; 8])?, 2);
    assert_eq!(reader.try_read(&mut [0; 8]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

    let wrong_end = Receiver::from_owned_fd(writer.into_nonblocking_fd()?).unwrap_err();
    let not_a_pipe = Receiver::from_file(tempfile::tempfile()?).unwrap_err();
    assert_eq!([wrong_end.kind(), not_a_pipe.kind()], [std::io::ErrorKind::InvalidInput; 2]);
    assert!(reader.ready(phaseloop::io::Interest::READABLE).await?.is_read_closed());
    Ok(())
}
