//! The future of a `block_on` is treated as tokio treats its own.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, coop, spawn_local, yield_now};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<&'static str>>>);

impl Log {
    fn push(&self, event: &'static str) {
        self.0.lock().unwrap().push(event);
    }

    fn later(&self, event: &'static str) -> impl Future<Output = ()> + use<> {
        let log = self.clone();
        async move { log.push(event) }
    }
}

fn assert_same_order_as_on_tokio(program: impl AsyncFn(Log)) {
    let [plain, hosted] = [Log::default(), Log::default()];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(program(plain.clone()));
    phaseloop::block_on(program(hosted.clone()));
    assert_eq!(*hosted.0.lock().unwrap(), *plain.0.lock().unwrap());
}

#[test]
fn tokios_tasks_run_between_two_of_its_polls() {
    assert_same_order_as_on_tokio(async |log| {
        let program = async {
            let local = spawn_local(log.later("local"));
            tokio::spawn(log.later("spawned"));
            local.await.unwrap();
            log.push("main");
        };
        LocalSet::new().run_until(program).await;
    });
}

#[test]
fn a_yield_that_was_given_up_does_not_cut_the_next_short() {
    assert_same_order_as_on_tokio(async |log| {
        let task = tokio::spawn(log.later("first"));
        tokio::select! { biased; _ = task => {}, () = yield_now() => {} }
        tokio::spawn(log.later("second"));
        yield_now().await;
        log.push("main");
    });
}

#[phaseloop::test]
async fn tokios_sockets_are_looked_at_though_it_keeps_waking_itself() {
    let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (mut readable, mut polls) = (std::pin::pin!(socket.readable()), 0);
    poll_fn(|cx| {
        if polls == 1 {
            let sender = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
            sender.send_to(b"x", socket.local_addr().unwrap()).unwrap();
            // Under load, the kernel may deliver it later.
            let mut fds = [rustix::event::PollFd::new(&socket, rustix::event::PollFlags::IN)];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut fds, None)).unwrap();
        }
        polls += 1;
        cx.waker().wake_by_ref();
        readable.as_mut().poll(cx)
    })
    .await
    .unwrap();
    assert!(polls < 30, "{polls}");
}

#[phaseloop::test]
async fn each_of_its_polls_has_a_whole_budget() {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    (0..1000).for_each(|number| sender.send(number).unwrap());
    let mut drain = || std::iter::from_fn(|| receiver.recv().now_or_never()).count();
    assert_eq!(drain(), 128);
    assert!(!coop::has_budget_remaining());

    let mut has_woken = false;
    poll_fn(|cx| {
        cx.waker().wake_by_ref();
        if std::mem::replace(&mut has_woken, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    assert!(drain() >= 127);
}

#[phaseloop::test]
async fn it_may_be_large() {
    let bytes = [7_u8; 256 << 10];
    yield_now().await;
    assert_eq!(std::hint::black_box(&bytes)[1], 7);
}

#[test]
fn it_may_return_a_borrow_and_name_the_runtime() {
    #[phaseloop::main(name = "named")]
    async fn rename(pair: &mut (String, u8)) -> &mut String {
        pair.0 = tokio::runtime::Handle::current().name().unwrap().to_owned();
        &mut pair.0
    }
    assert_eq!(rename(&mut Default::default()), "named");
}

#[phaseloop::test]
async fn in_a_blocking_job_it_has_a_runtime_of_its_own() {
    #[phaseloop::main]
    async fn runs_its_tasks_here() -> bool {
        tokio::spawn(async { std::thread::current().id() }).await.unwrap()
            == std::thread::current().id()
    }
    assert!(tokio::task::spawn_blocking(runs_its_tasks_here).await.unwrap());
    assert!(phaseloop::spawn_blocking(runs_its_tasks_here).await.unwrap());
}
