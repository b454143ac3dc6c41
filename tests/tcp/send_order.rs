//! The order in which a pass's queues go out.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};

use phaseloop::io::{AsyncRead, ReadBuf};
use phaseloop::net::UnixStream;
use phaseloop::{block_on, yield_now};

/// Records that a peer has become readable. epoll reports sockets in the order in which they did.
struct Arrival(usize, mpsc::Sender<usize>);

impl Wake for Arrival {
    fn wake(self: Arc<Self>) {
        self.1.send(self.0).unwrap();
    }
}

#[test]
fn a_pass_sends_its_streams_in_first_write_order() {
    block_on(async {
        let (sender, arrivals) = mpsc::channel();
        let mut pairs: Vec<_> = (0..4).map(|_| UnixStream::pair().unwrap()).collect();
        for (index, (_, peer)) in pairs.iter_mut().enumerate() {
            let waker = Waker::from(Arc::new(Arrival(index, sender.clone())));
            let mut cx = Context::from_waker(&waker);
            assert!(Pin::new(peer).poll_read(&mut cx, &mut ReadBuf::new(&mut [0])).is_pending());
        }
        pairs.iter().for_each(|(ours, _)| ours.set_queueing(true));
        for index in [2, 0, 3, 2, 1, 0] {
            pairs[index].0.try_write(b"x").unwrap();
        }
        yield_now().await;
        assert_eq!(arrivals.try_iter().collect::<Vec<_>>(), [2, 0, 3, 1]);
    });
}
