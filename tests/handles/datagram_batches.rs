//! Batches of datagrams: each keeps its boundary, its address and its own error.

use std::io::ErrorKind;
use std::net::SocketAddr;

use phaseloop::net::{Datagram, RecvBatch, UdpSocket};

use crate::common::pattern;
use crate::support::*;
use crate::udp::{bound, connected, forsaken};

/// The outcome of each, in order.
async fn send_all(socket: &UdpSocket, mut rest: &[Datagram<'_>]) -> Vec<Option<i32>> {
    let mut errors = Vec::new();
    while !rest.is_empty() {
        let sent = socket.send_batch(rest).await;
        let count = *sent.as_ref().unwrap_or(&1);
        errors.extend(vec![sent.err().and_then(|error| error.raw_os_error()); count]);
        rest = &rest[count..];
    }
    errors
}

async fn receive(socket: &UdpSocket, count: usize, room: usize) -> Vec<(Vec<u8>, SocketAddr)> {
    let (mut batch, mut received) = (RecvBatch::new(room), Vec::new());
    while received.len() < count {
        assert_eq!(socket.recv_batch(&mut batch).await.unwrap(), batch.iter().len());
        received.extend(batch.iter().map(|(bytes, sender)| (bytes.to_vec(), sender)));
    }
    received
}

fn to_the_peer(bytes: &[u8]) -> Datagram<'_> {
    Datagram { bytes, peer: None }
}

#[phaseloop::test]
async fn any_mix_of_sizes_and_peers_arrives_as_it_was_sent() {
    let (sender, peers, bytes) = (bound().await, [bound().await, bound().await], pattern(9000));
    let from = sender.local_addr().unwrap();
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut plan, mut size, mut peer) = (Vec::new(), 1200, 0);
        // Few enough for the smallest default receive buffer.
        for _ in 0..rng.usize(1..24) {
            if rng.u8(..4) == 0 {
                size = *rng.choice(&[0, 1, 7, 1199, 1200, 1201, 2000]).unwrap();
            }
            peer ^= usize::from(rng.u8(..8) == 0);
            plan.push((&bytes[rng.usize(..7000)..][..size], peer));
        }
        let datagram =
            |&(bytes, peer): &(_, usize)| Datagram { bytes, peer: peers[peer].local_addr().ok() };
        let errors = send_all(&sender, &plan.iter().map(datagram).collect::<Vec<_>>()).await;
        assert_eq!(errors, vec![None; plan.len()]);
        for (index, peer) in peers.iter().enumerate() {
            let sent = plan.iter().filter(|it| it.1 == index).map(|it| (it.0.to_vec(), from));
            let sent: Vec<_> = sent.collect();
            assert!(receive(peer, sent.len(), rng.usize(1..40)).await == sent, "seed {seed}");
        }
    }
}

#[phaseloop::test]
async fn a_run_longer_than_the_kernel_takes_at_once_is_split() {
    let (left, right) = connected().await;
    let bytes = pattern(150 * 3);
    let datagrams: Vec<_> = bytes.chunks(3).map(to_the_peer).collect();
    assert_eq!(send_all(&left, &datagrams).await, [None; 150]);
    let received = receive(&right, 150, 8).await;
    assert!(received.iter().map(|(bytes, _)| &bytes[..]).eq(bytes.chunks(3)));
    assert_eq!(left.send_batch(&[]).await.unwrap(), 0);
}

#[phaseloop::test]
async fn one_that_cannot_be_sent_fails_alone() {
    let ((left, right), huge) = (connected().await, vec![0; 70_000]);
    let datagrams = [&b"aa"[..], b"bb", &huge, b"cc", b"dd"].map(to_the_peer);
    assert_eq!(send_all(&left, &datagrams).await, [None, None, Some(libc::EMSGSIZE), None, None]);
    let received = receive(&right, 4, 8).await;
    assert!(received.iter().map(|(bytes, _)| &bytes[..]).eq([b"aa", b"bb", b"cc", b"dd"]));
}

#[phaseloop::test]
async fn a_refusal_is_received_once() {
    let (socket, mut batch) = (forsaken().await, RecvBatch::new(4));
    socket.send_batch(&[to_the_peer(b"anyone?")]).await.unwrap();
    let error = socket.recv_batch(&mut batch).await.unwrap_err();
    assert_eq!((error.kind(), batch.iter().len()), (ErrorKind::ConnectionRefused, 0));
    assert_waits(socket.recv_batch(&mut batch)).await;
}

#[phaseloop::test]
async fn a_plain_receive_after_a_batch_still_gets_one_datagram() {
    let ((left, right), mut room) = (connected().await, [0; 64]);
    left.send(b"first").await.unwrap();
    receive(&right, 1, 4).await;
    for _ in 0..2 {
        send_all(&left, &[b"aa", b"bb", b"cc"].map(|it| to_the_peer(it))).await;
        let count = right.peek(&mut room).await.unwrap();
        assert_eq!(&room[..count], b"aa");
        for expected in [b"aa", b"bb"] {
            right.readable().await.unwrap();
            let count = right.recv(&mut room).await.unwrap();
            assert_eq!(&room[..count], expected);
        }
        assert_eq!(receive(&right, 1, 4).await[0].0, b"cc");
    }
}

#[phaseloop::test]
async fn lending_the_descriptor_loses_nothing_that_was_merged() {
    let (left, right) = connected().await;
    left.send(b"first").await.unwrap();
    receive(&right, 1, 4).await;
    send_all(&left, &[b"aa", b"bb"].map(|it| to_the_peer(it))).await;
    socket2::SockRef::from(&right).set_broadcast(true).unwrap();
    send_all(&left, &[b"cc", b"dd"].map(|it| to_the_peer(it))).await;
    let received = receive(&right, 4, 4).await;
    assert!(received.iter().map(|(bytes, _)| &bytes[..]).eq([b"aa", b"bb", b"cc", b"dd"]));
}

#[phaseloop::test]
async fn the_std_socket_gets_single_datagrams_too() {
    let ((left, right), mut room) = (connected().await, [0; 64]);
    left.send(b"first").await.unwrap();
    receive(&right, 1, 4).await;
    let right = right.into_std().unwrap();
    right.set_nonblocking(false).unwrap();
    send_all(&left, &[b"aa", b"bb"].map(|it| to_the_peer(it))).await;
    assert_eq!([right.recv(&mut room).unwrap(), right.recv(&mut room).unwrap()], [2, 2]);
}
