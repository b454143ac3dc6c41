//! What a stream lends, and the system calls that users make on it themselves.

use std::io::{IoSlice, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use phaseloop::io::Interest;
use phaseloop::{Loop, block_on, prelude::*};

use crate::common::{connection, read_all};
use crate::peers::assert_reset;

#[test]
fn a_buffer_outlives_the_loop() {
    let event_loop = Loop::new().unwrap();
    let (mut stream, mut peer) = connection();
    peer.write_all(b"lent").unwrap();
    drop(peer);
    let buffer = event_loop.block_on(stream.fill_buf()).unwrap();
    drop(event_loop);
    assert_eq!(buffer, b"lent");
}

#[test]
fn a_descriptor_outlives_the_loop_though_its_socket_is_closed() {
    let event_loop = Loop::new().unwrap();
    let (stream, peer) = connection();
    let fd = stream.as_fd();
    drop(event_loop);
    assert_eq!(read_all(peer), b"");
    let now = std::fs::File::from(fd.try_clone_to_owned().unwrap()).metadata().unwrap();
    assert!(std::os::unix::fs::FileTypeExt::is_char_device(&now.file_type()));
}

#[test]
fn a_peek_sees_past_the_buffered_input() {
    block_on(async {
        let (mut stream, mut peer) = connection();
        peer.write_all(b"ab").unwrap();
        assert_eq!(stream.fill_buf().await.unwrap(), b"ab");
        peer.write_all(b"cd").unwrap();
        let mut seen = [0; 4];
        while stream.peek(&mut seen).await.unwrap() < seen.len() {}
        assert_eq!(&seen, b"abcd");
    });
}

#[test]
fn a_custom_call_overtakes_neither_queued_writes_nor_buffered_input() {
    let (peer, error) = block_on(async {
        let (mut stream, mut peer) = connection();
        let copy = stream.as_fd().try_clone_to_owned().unwrap();
        stream.try_write_vectored(&[IoSlice::new(b"a"), IoSlice::new(b"b")]).unwrap();
        stream.async_io(Interest::WRITABLE, || Ok(rustix::io::write(&copy, b"c")?)).await.unwrap();
        peer.write_all(b"xy").unwrap();
        stream.fill_buf().await.unwrap();
        let error = stream.try_io(Interest::READABLE, || Ok(())).unwrap_err();
        let mut input = Vec::new();
        stream.try_read_buf(&mut input).unwrap();
        assert_eq!(input, b"xy");
        (peer, error)
    });
    assert!(error.to_string().contains("buffered input"));
    assert_eq!(read_all(peer), b"abc");
}

#[test]
fn a_linger_of_zero_makes_a_drop_reset_the_peer() {
    let peer = block_on(async {
        let (stream, peer) = connection();
        stream.set_linger(Some(Duration::ZERO)).unwrap();
        peer
    });
    assert_reset(peer);
}
