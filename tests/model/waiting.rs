//! Wakers that misbehave or are abandoned, and results that nobody takes.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures_task::ArcWake;
use futures_util::FutureExt;
use futures_util::future::join_all;
use phaseloop::net::UnixDatagram;
use phaseloop::time::Timer;
use phaseloop::{Remote, block_on, spawn, yield_now};

use crate::common::Log;

#[test]
fn wakers_that_a_live_task_abandons_on_an_idle_socket_are_let_go() {
    struct Abandoned {
        _held: Arc<()>,
    }
    impl ArcWake for Abandoned {
        fn wake_by_ref(_: &Arc<Self>) {}
    }

    block_on(async {
        let (socket, _peer) = UnixDatagram::pair().unwrap();
        let held = Arc::new(());
        for _ in 0..5000 {
            let waker = futures_task::waker(Arc::new(Abandoned { _held: held.clone() }));
            let mut receive = Box::pin(async { socket.recv(&mut [0]).await });
            assert!(receive.poll_unpin(&mut Context::from_waker(&waker)).is_pending());
            yield_now().await;
        }
        assert!(Arc::strong_count(&held) < 200, "{} are held", Arc::strong_count(&held));
    });
}

#[test]
fn many_combinator_wakers_settle_and_are_woken() {
    const WAITERS: usize = 1000;
    block_on(async {
        let (socket, peer) = UnixDatagram::pair().unwrap();
        // This many futures get a waker each.
        let waiting = spawn(async move {
            join_all((0..WAITERS).map(|_| async { socket.recv(&mut [0]).await.unwrap() })).await
        });
        let polls = || phaseloop::inspect::tasks().iter().map(|task| task.polls).min();
        for _ in 0..20 {
            yield_now().await;
        }
        let settled = polls();
        yield_now().await;
        assert_eq!(polls(), settled);

        for _ in 0..WAITERS {
            peer.send(b"x").await.unwrap();
        }
        assert_eq!(waiting.await.unwrap(), [1; WAITERS]);
    });
}

#[test]
fn a_waker_that_panics_costs_no_other_close_its_turn() {
    struct Bomb;
    impl Wake for Bomb {
        fn wake(self: Arc<Self>) {
            resume_unwind(Box::new("planned"));
        }
    }

    block_on(async {
        let (later, mut sooner) = (Timer::new().close(), Timer::new().close());
        let waker = Waker::from(Arc::new(Bomb));
        assert!(sooner.poll_unpin(&mut Context::from_waker(&waker)).is_pending());
        later.await.unwrap();
    });
}

#[test]
fn a_remote_panic_that_nobody_takes_is_reported_whenever_the_handle_goes() {
    for drops_first in [true, false] {
        let log = Log::default();
        log.hooked().block_on(async {
            let handle = Remote::current().spawn(async { resume_unwind(Box::new("planned")) });
            if !drops_first {
                yield_now().await;
            }
            std::thread::spawn(|| drop::<phaseloop::RemoteJoinHandle<()>>(handle)).join().unwrap();
            yield_now().await;
        });
        let reports = log.take();
        assert!(matches!(&reports[..], [it] if it.ends_with("panicked: planned")), "{reports:?}");
    }
}
