//! UDP, on the loopback interface only.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::rc::Rc;

use phaseloop::io::{Interest, ReadBuf};
use phaseloop::net::UdpSocket;
use phaseloop::time::timeout;
use phaseloop::{Phase, spawn, turn, yield_now};

use crate::common::{Log, alone, ms, until};
use crate::support::*;

pub(crate) async fn bound() -> UdpSocket {
    UdpSocket::bind("127.0.0.1:0").await.unwrap()
}

pub(crate) async fn connected() -> (UdpSocket, UdpSocket) {
    let (left, right) = (bound().await, bound().await);
    left.connect(right.local_addr().unwrap()).await.unwrap();
    right.connect(left.local_addr().unwrap()).await.unwrap();
    (left, right)
}

/// A socket that is connected to a port that nobody has.
pub(crate) async fn forsaken() -> UdpSocket {
    let (socket, peer) = connected().await;
    peer.close().await.unwrap();
    socket
}

async fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut datagram = Vec::with_capacity(100);
    socket.recv_buf(&mut datagram).await.unwrap();
    datagram
}

#[phaseloop::test]
async fn a_datagram_arrives_in_poll_with_its_sender_and_the_socket_is_active_until_then() {
    let (sender, receiver) = (bound().await, Rc::new(bound().await));
    let receiving = spawn({
        let receiver = receiver.clone();
        async move { (receiver.recv_from(&mut [0; 8]).await.unwrap(), Phase::current()) }
    });
    until(|| receiver.is_active()).await;
    sender.send_to(b"ping", receiver.local_addr().unwrap()).await.unwrap();
    assert_eq!(receiving.await.unwrap(), ((4, sender.local_addr().unwrap()), Some(Phase::Poll)));
    assert!(!receiver.is_active());
}

#[phaseloop::test]
async fn datagrams_keep_their_bounds_and_one_that_does_not_fit_is_cut() {
    let (left, right) = connected().await;
    for datagram in [&b"too long"[..], b"", b"next"] {
        assert_eq!(left.send(datagram).await.unwrap(), datagram.len());
    }
    assert_eq!(right.recv(&mut [0; 3]).await.unwrap(), 3);
    assert_eq!(receive(&right).await, b"");
    assert_eq!(receive(&right).await, b"next");
}

#[phaseloop::test]
async fn a_peek_leaves_the_datagram() {
    let (left, right) = connected().await;
    let (sender, mut buf) = (left.local_addr().unwrap(), [0; 8]);
    assert_eq!(right.try_peek_sender().unwrap_err().kind(), ErrorKind::WouldBlock);
    left.send(b"ping").await.unwrap();
    assert_eq!(right.peek_sender().await.unwrap(), sender);
    assert_eq!(right.peek_from(&mut buf).await.unwrap(), (4, sender));
    assert_eq!((right.peek(&mut buf).await.unwrap(), right.try_peek(&mut buf).unwrap()), (4, 4));
    assert_eq!(receive(&right).await, b"ping");
}

#[phaseloop::test]
async fn the_try_and_poll_forms_do_what_the_others_do() {
    let (left, right) = connected().await;
    let (to, mut buf) = (right.local_addr().unwrap(), [0; 8]);
    assert_eq!(right.try_recv(&mut buf).unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_waits(right.readable()).await;
    poll_fn(|cx| left.poll_send_ready(cx)).await.unwrap();
    left.try_send(b"1").unwrap();
    left.try_send_to(b"2", to).unwrap();
    poll_fn(|cx| left.poll_send(cx, b"3")).await.unwrap();
    poll_fn(|cx| left.poll_send_to(cx, b"4", to)).await.unwrap();

    let mut filled = ReadBuf::new(&mut buf);
    for _ in 0..3 {
        poll_fn(|cx| right.poll_recv(cx, &mut filled)).await.unwrap();
    }
    let mut all = filled.filled().to_vec();
    poll_fn(|cx| right.poll_recv_ready(cx)).await.unwrap();
    right.try_recv_buf(&mut all).unwrap();
    assert_eq!(all, b"1234");
}

#[phaseloop::test]
async fn a_system_call_of_ones_own_waits_for_readiness() {
    let (left, right) = connected().await;
    let read = || Ok(rustix::io::read(&right, &mut [0; 8])?);
    assert_waits(right.async_io(Interest::READABLE, read)).await;
    left.send(b"ping").await.unwrap();
    assert_eq!(right.async_io(Interest::READABLE, read).await.unwrap(), 4);
    assert_eq!(right.try_io(Interest::READABLE, read).unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[phaseloop::test]
async fn a_connected_socket_hears_only_its_peer() {
    let ((left, right), stranger) = (connected().await, bound().await);
    stranger.send_to(b"stranger", right.local_addr().unwrap()).await.unwrap();
    left.send(b"peer").await.unwrap();
    assert_eq!(receive(&right).await, b"peer");
    assert_eq!(right.peer_addr().unwrap(), left.local_addr().unwrap());
    assert_eq!(stranger.peer_addr().unwrap_err().kind(), ErrorKind::NotConnected);
    assert_eq!(stranger.send(b"").await.unwrap_err().raw_os_error(), Some(libc::EDESTADDRREQ));
}

/// Alone, since a child that another test is starting holds a copy of every socket for a moment.
#[test]
fn a_port_is_busy_until_its_socket_has_closed() {
    alone(|| {
        phaseloop::block_on(async {
            let socket = bound().await;
            let address = socket.local_addr().unwrap();
            assert_eq!(UdpSocket::bind(address).await.unwrap_err().kind(), ErrorKind::AddrInUse);
            socket.close().await.unwrap();
            UdpSocket::bind(address).await.unwrap();
        });
    });
}

#[test]
fn a_send_to_a_closed_port_makes_a_receive_refused_whether_or_not_it_was_waiting() {
    alone(|| {
        phaseloop::block_on(async {
            let socket = forsaken().await;
            for was_waiting in [false, true] {
                let mut buf = [0];
                let mut receiving = Box::pin(socket.recv(&mut buf));
                if was_waiting {
                    assert_waits(&mut receiving).await;
                }
                socket.send(b"anyone?").await.unwrap();
                assert_eq!(receiving.await.unwrap_err().kind(), ErrorKind::ConnectionRefused);
            }
            // A refusal that nobody takes neither spins the loop nor fails the close.
            socket.send(b"anyone?").await.unwrap();
            assert_waits(std::future::pending::<()>()).await;
            socket.close().await.unwrap();
        });
    });
}

#[phaseloop::test]
async fn neither_a_datagram_that_is_too_big_nor_an_absent_peer_breaks_the_socket() {
    let socket = bound().await;
    let (own, absent) = (socket.local_addr().unwrap(), forsaken().await);
    let too_big = socket.send_to(&vec![0; 65_536], own).await;
    assert_eq!(too_big.unwrap_err().raw_os_error(), Some(libc::EMSGSIZE));
    // It is connected elsewhere, so for us its port is closed.
    socket.send_to(b"refused", absent.local_addr().unwrap()).await.unwrap();
    socket.send_to(b"fine", own).await.unwrap();
    assert_eq!(receive(&socket).await, b"fine");
}

#[phaseloop::test]
async fn several_datagrams_are_received_in_one_turn() {
    let (left, right) = connected().await;
    (0..10).for_each(|number| assert_eq!(left.try_send(&[number]).unwrap(), 1));
    let mut turns = Vec::new();
    for number in 0..10 {
        assert_eq!(receive(&right).await, [number]);
        turns.push(turn());
    }
    turns.dedup();
    assert!(turns.len() <= 2, "{turns:?}");
}

#[phaseloop::test]
async fn endless_sends_do_not_stall_the_loop() {
    let (left, _right) = connected().await;
    let sending = async {
        for _ in 0..1_000_000 {
            left.send(b"again").await.unwrap();
        }
    };
    timeout(ms(5), sending).await.unwrap_err();
}

#[phaseloop::test]
async fn tasks_that_share_a_socket_each_get_a_datagram() {
    let (left, right) = connected().await;
    let right = Rc::new(right);
    let tasks = [(); 3].map(|()| right.clone()).map(|it| spawn(async move { receive(&it).await }));
    yield_now().await;
    (0..3).for_each(|number| assert_eq!(left.try_send(&[number]).unwrap(), 1));
    let mut received = Vec::new();
    for task in tasks {
        received.extend(task.await.unwrap());
    }
    received.sort();
    assert_eq!(received, [0, 1, 2]);
}

#[phaseloop::test]
async fn a_socket_closed_with_an_event_outstanding_gets_none() {
    let (group, log, sender) = (phaseloop::TaskGroup::new(), Log::default(), bound().await);
    let (first_woken, mut woken) = tokio::sync::mpsc::unbounded_channel();
    let mut addresses = Vec::new();
    for _ in 0..10 {
        let (socket, log, first_woken) = (bound().await, log.clone(), first_woken.clone());
        addresses.push(socket.local_addr().unwrap());
        group.spawn(async move { (log.push(receive(&socket).await.len()), first_woken.send(())) });
    }
    Phase::Check.next().await;
    addresses.into_iter().for_each(|to| assert_eq!(sender.try_send_to(b"!", to).unwrap(), 1));
    woken.recv().await.unwrap();
    let closed = group.closed();
    drop(group);
    closed.await.unwrap();
    assert_eq!(log.take(), ["1"]);
}

#[phaseloop::test]
async fn a_std_socket_is_taken_over_and_given_back_with_its_datagrams() {
    let std = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    for datagram in [b"1", b"2"] {
        std.send_to(datagram, std.local_addr().unwrap()).unwrap();
    }
    let socket = UdpSocket::try_from(std).unwrap();
    assert_eq!(receive(&socket).await, b"1");
    socket.readable().await.unwrap();
    let std = socket.into_std().unwrap();
    assert!(!is_blocking(&std));
    assert_eq!(std.recv(&mut [0; 8]).unwrap(), 1);
}

#[phaseloop::test]
async fn options_are_read_back_as_they_were_set() {
    let socket = bound().await;
    socket.set_ttl(7).and(socket.set_multicast_ttl_v4(0)).and(socket.set_tos_v4(0x10)).unwrap();
    socket.set_multicast_loop_v4(false).and(socket.set_broadcast(true)).unwrap();
    let numbers = [socket.ttl(), socket.multicast_ttl_v4(), socket.tos_v4()];
    assert_eq!(numbers.map(Result::unwrap), [7, 0, 0x10]);
    assert_eq!([socket.multicast_loop_v4(), socket.broadcast()].map(Result::unwrap), [false, true]);
    assert_eq!(socket.set_ttl(256).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[cfg(target_os = "linux")]
#[phaseloop::test]
async fn a_broadcast_on_loopback_needs_its_option() {
    let receiver = UdpSocket::bind("127.255.255.255:0").await.unwrap();
    let (sender, everyone) = (bound().await, receiver.local_addr().unwrap());
    let refused = sender.send_to(b"no", everyone).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::PermissionDenied);
    sender.set_broadcast(true).unwrap();
    sender.send_to(b"yes", everyone).await.unwrap();
    assert_eq!(receive(&receiver).await, b"yes");
}

#[phaseloop::test]
async fn a_multicast_group_on_loopback_is_heard_between_joining_and_leaving() {
    let (group, loopback) = (Ipv4Addr::new(239, 255, 70, 76), Ipv4Addr::LOCALHOST);
    let (sender, receiver) = (bound().await, UdpSocket::bind((group, 0)).await.unwrap());
    sender.set_multicast_if_v4(&loopback).unwrap();
    sender.set_multicast_ttl_v4(0).unwrap();
    let to = receiver.local_addr().unwrap();

    receiver.join_multicast_v4(group, loopback).unwrap();
    sender.send_to(b"joined", to).await.unwrap();
    assert_eq!(receive(&receiver).await, b"joined");
    receiver.leave_multicast_v4(group, loopback).unwrap();
    let not_a_member = receiver.leave_multicast_v4(group, loopback);
    assert_eq!(not_a_member.unwrap_err().kind(), ErrorKind::AddrNotAvailable);
}
