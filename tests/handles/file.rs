//! `File`: reading, writing, errors and closing.

use std::io::{ErrorKind, IoSlice, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::{fs, thread};

use phaseloop::fs::File;
use phaseloop::io::AsyncSeekExt;
use phaseloop::prelude::*;
use phaseloop::{Loop, Phase, RunMode, block_on, spawn};

use crate::common::{Log, ms, pattern, read_all};
use crate::support::*;

#[phaseloop::test]
async fn a_large_file_is_written_and_read_back_whole() {
    let (scratch, bytes) = (Scratch::new(), pattern(5 << 20));
    let mut file = File::create_new(scratch.path("file")).await.unwrap();
    file.write_all(&bytes).await.unwrap();
    file.rewind().await.unwrap();
    let mut read = Vec::new();
    file.read_to_end(&mut read).await.unwrap();
    assert!(read == bytes);
    file.sync_data().await.unwrap();
    assert_eq!(Phase::current(), Some(Phase::Poll));
    file.close().await.unwrap();
}

#[test]
fn writes_to_what_is_not_a_regular_file_keep_their_boundaries() {
    with_one_file_thread().run(async {
        // Each write(2) to this is one datagram.
        let (ours, peer) = UnixDatagram::pair().unwrap();
        let mut file = File::from_std(OwnedFd::from(ours).into());
        for _ in 0..2 {
            let (hold, bytes) = (hold_the_file_thread(), pattern(20));
            for piece in bytes.chunks(4) {
                let slices = [&piece[..1], &[], &piece[1..]].map(IoSlice::new);
                assert_eq!(file.write_vectored(&slices).await.unwrap(), 4);
            }
            drop(hold);
            file.flush().await.unwrap();
            for piece in bytes.chunks(4) {
                let mut datagram = [0; 64];
                let size = peer.recv(&mut datagram).unwrap();
                assert_eq!(&datagram[..size], piece);
            }
        }
    });
}

#[test]
fn writes_wait_once_they_are_two_mebibytes_ahead_of_the_disk() {
    with_one_file_thread().run(async {
        let (scratch, bytes) = (Scratch::new(), pattern(3 << 20));
        let mut file = File::create(scratch.path("file")).await.unwrap();
        let hold = hold_the_file_thread();
        assert_eq!(file.write(&bytes).await.unwrap(), 2 << 20);
        assert_waits(file.write(b"this write is dropped")).await;
        drop(hold);
        file.write_all(&bytes[2 << 20..]).await.unwrap();
        file.close().await.unwrap();
        assert!(fs::read(scratch.path("file")).unwrap() == bytes);
    });
}

#[phaseloop::test]
async fn positional_io_leaves_the_position_alone_and_follows_earlier_writes() {
    let scratch = Scratch::new();
    let mut file = File::create_new(scratch.path("file")).await.unwrap();
    file.write_all(b"0123456789").await.unwrap();
    assert_eq!(file.write_at(b"ab", 2).await.unwrap(), 2);
    let mut buf = [0; 4];
    file.read_exact_at(&mut buf, 1).await.unwrap();
    assert_eq!(&buf, b"1ab4");
    assert_eq!(file.read_at(&mut buf, 8).await.unwrap(), 2);
    assert_eq!(file.read_at(&mut buf, 99).await.unwrap(), 0);
    let past_the_end = file.read_exact_at(&mut buf, 8).await;
    assert_eq!(past_the_end.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(file.stream_position().await.unwrap(), 10);
}

#[phaseloop::test]
async fn metadata_length_and_permissions_come_after_the_queued_writes() {
    let scratch = Scratch::new();
    let mut file = File::create(scratch.path("file")).await.unwrap();
    file.write_all(b"0123456789").await.unwrap();
    assert_eq!(file.metadata().await.unwrap().len(), 10);
    file.write_all(b"more").await.unwrap();
    file.set_len(2).await.unwrap();
    file.set_len(4).await.unwrap();
    file.set_permissions(fs::Permissions::from_mode(0o640)).await.unwrap();
    file.sync_all().await.unwrap();
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"01\0\0");
    assert_eq!(file.metadata().await.unwrap().permissions().mode() & 0o777, 0o640);
}

#[phaseloop::test]
async fn open_options_are_those_of_std() {
    let scratch = Scratch::new();
    let (old, new) = (scratch.file("old", "old"), scratch.path("new"));
    assert_eq!(File::open(&new).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(File::create_new(&old).await.unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(File::options().open(&old).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(File::create(scratch.root()).await.unwrap_err().kind(), ErrorKind::IsADirectory);

    let mut appending = File::options().append(true).open(&old).await.unwrap();
    appending.write_all(b"er").await.unwrap();
    appending.close().await.unwrap();
    assert_eq!(fs::read(&old).unwrap(), b"older");
    let private = File::options().write(true).create(true).mode(0o600).open(&new).await.unwrap();
    assert_eq!(private.metadata().await.unwrap().permissions().mode() & 0o777, 0o600);
}

#[phaseloop::test]
async fn a_failed_read_or_seek_is_not_sticky() {
    let scratch = Scratch::new();
    let mut file = File::create(scratch.path("file")).await.unwrap();
    assert_eq!(file.read_u8().await.unwrap_err().raw_os_error(), Some(libc::EBADF));
    let before_the_start = file.seek(SeekFrom::Current(-1)).await;
    assert_eq!(before_the_start.unwrap_err().kind(), ErrorKind::InvalidInput);
    file.write_all(b"fine").await.unwrap();
    file.close().await.unwrap();
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"fine");
}

#[cfg(target_os = "linux")]
#[phaseloop::test]
async fn nothing_after_a_failed_write_reports_success() {
    let mut file = File::create("/dev/full").await.unwrap();
    file.write_all(b"accepted").await.unwrap();
    let results = [
        file.flush().await,
        file.flush().await,
        file.write_all(b"more").await,
        file.write_all_at(b"more", 0).await,
        file.set_len(0).await,
        file.sync_all().await,
        file.shutdown().await,
        file.close().await,
    ];
    for result in results {
        assert_eq!(result.unwrap_err().kind(), ErrorKind::StorageFull);
    }
}

#[test]
fn a_failed_write_goes_to_the_hook_unless_it_has_been_seen() {
    let (scratch, errors) = (Scratch::new(), Log::default());
    let path = scratch.file("file", "");
    errors.hooked().block_on(async {
        let mut seen = File::open(&path).await.unwrap();
        seen.write_all(b"it is open only for reading").await.unwrap();
        seen.flush().await.unwrap_err();
    });
    assert_eq!(errors.take(), [""; 0]);
    errors.hooked().block_on(async {
        File::open(&path).await.unwrap().write_all(b"unseen").await.unwrap();
    });
    let [error] = errors.take().try_into().unwrap();
    assert!(error.contains("File") && error.contains(file!()), "{error}");
}

#[test]
fn every_byte_arrives_when_main_returns_without_flushing() {
    let (scratch, bytes) = (Scratch::new(), pattern(1 << 20));
    let open = async |name| {
        let mut file = File::create(scratch.path(name)).await.unwrap();
        file.write_all(&bytes).await.unwrap();
        file
    };
    let _outlives_the_loop = block_on(async {
        let in_a_task = open("in a task").await;
        spawn(async move { (std::future::pending::<()>().await, in_a_task) });
        drop(open("dropped").await);
        open("kept").await
    });
    for name in ["in a task", "dropped", "kept"] {
        assert!(fs::read(scratch.path(name)).unwrap() == bytes, "{name}");
    }
}

#[test]
fn a_queued_write_keeps_the_loop_alive_even_unreferenced() {
    let scratch = Scratch::new();
    let event_loop = Loop::builder().file_threads(1).build().unwrap();
    let mut file = event_loop.block_on(File::create(scratch.path("file"))).unwrap();
    let hold = hold_the_file_thread();
    event_loop.block_on(file.write_all(b"queued")).unwrap();
    file.unref();
    assert!(event_loop.run(RunMode::NoWait));
    drop(hold);
    event_loop.run(RunMode::Default);
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"queued");
}

#[test]
fn a_deadline_ends_the_wait_and_costs_no_write() {
    let scratch = Scratch::new();
    with_one_file_thread().run(async {
        let mut file = File::create(scratch.path("file")).await.unwrap();
        let _hold = hold_the_file_thread();
        file.write_all(b"late").await.unwrap();
        assert_eq!(file.close().within(ms(5)).await.unwrap_err().kind(), ErrorKind::TimedOut);
    });
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"late");
}

#[phaseloop::test]
async fn a_clone_and_the_std_file_carry_on_where_the_writes_ended() {
    let scratch = Scratch::new();
    let mut file = File::create(scratch.path("file")).await.unwrap();
    file.write_all(b"one ").await.unwrap();
    let mut clone = file.try_clone().await.unwrap();
    clone.write_all(b"two ").await.unwrap();
    clone.close().await.unwrap();
    file.write_all(b"three ").await.unwrap();
    file.into_std().await.write_all(b"four").unwrap();
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"one two three four");
}

#[phaseloop::test]
async fn a_close_waits_for_a_slow_fifo_and_then_ends_it() {
    let (scratch, bytes) = (Scratch::new(), pattern(1 << 20));
    let (path, both_ends) = scratch.fifo();
    let (mut file, reader) = (File::create(&path).await.unwrap(), fs::File::open(&path).unwrap());
    drop(both_ends);
    file.write_all(&bytes).await.unwrap();
    let mut closing = file.close();
    assert_waits(&mut closing).await;
    let reading = thread::spawn(|| read_all(reader));
    closing.await.unwrap();
    assert!(reading.join().unwrap() == bytes);
}

#[test]
fn a_file_used_after_its_loop_has_gone_says_so() {
    let scratch = Scratch::new();
    let mut file = block_on(File::create(scratch.path("file"))).unwrap();
    let error = block_on(file.write_all(b"late")).unwrap_err();
    assert!(error.to_string().contains("loop"), "{error}");
    assert_eq!(fs::read(scratch.path("file")).unwrap(), b"");
}

#[phaseloop::test]
async fn its_buffer_limit_and_times_can_be_set_and_an_idle_one_is_given_up_at_once()
-> std::io::Result<()> {
    let mut file = File::from(std::os::fd::OwnedFd::from(tempfile::tempfile()?));
    file.set_max_buf_size(4);
    assert_eq!(file.write(b"0123456789").await?, 4);
    file.set_modified(std::time::UNIX_EPOCH).await?;
    // The thread that did that may not have let go yet.
    let file = loop {
        match file.try_into_std() {
            Ok(file) => break file.metadata()?,
            Err(busy) => file = busy,
        }
    };
    assert_eq!((file.len(), file.modified()?), (4, std::time::UNIX_EPOCH));
    Ok(())
}
