//! A read that was given up leaves nothing behind.

use std::io::{Read, Write};

use phaseloop::net::TcpStream;
use phaseloop::time::{sleep, timeout};
use phaseloop::{Loop, RunMode, block_on, drained, prelude::*, spawn};

use crate::common::{connection, ms};

#[test]
fn it_does_not_keep_the_loop_from_draining() {
    block_on(async {
        let (mut stream, _peer) = connection();
        timeout(ms(1), stream.read(&mut [0])).await.unwrap_err();
        drained().await;
        assert!(!stream.is_active());
    });
}

#[test]
fn a_stream_is_active_only_until_its_reader_is_cancelled() {
    let event_loop = Loop::new().unwrap();
    let (stream, _peer) = connection();
    let stream = std::rc::Rc::new(stream);
    let reading = stream.clone();
    let reader = spawn(async move { reading.readable().await });
    event_loop.run(RunMode::NoWait);
    assert!(stream.is_active());
    reader.abort();
    assert!(!event_loop.run(RunMode::Default));
    assert!(!stream.is_active());
}

/// With io_uring, that takes not reading ahead for it, though the batch is large enough.
#[test]
fn input_that_comes_later_stays_in_the_socket() {
    block_on(async {
        let (go, gone) = tokio::sync::watch::channel(());
        let give_up = |mut stream: TcpStream| {
            let mut gone = gone.clone();
            spawn(async move {
                timeout(ms(1), stream.read(&mut [0; 8])).await.unwrap_err();
                gone.changed().await.unwrap();
                stream.into_std().unwrap()
            })
        };
        let (readers, mut peers): (Vec<_>, Vec<_>) =
            (0..4).map(|_| connection()).map(|(it, peer)| (give_up(it), peer)).unzip();
        phaseloop::yield_now().await;
        sleep(ms(2)).await;
        peers.iter_mut().for_each(|peer| peer.write_all(b"late").unwrap());
        sleep(ms(2)).await;
        go.send(()).unwrap();
        for reader in readers {
            let (mut socket, mut input) = (reader.await.unwrap(), [0; 4]);
            socket.set_nonblocking(false).unwrap();
            socket.read_exact(&mut input).unwrap();
            assert_eq!(&input, b"late");
        }
    });
}
