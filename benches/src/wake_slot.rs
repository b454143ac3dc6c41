//! The least that one task needs to wake another, so that the cost measured is the runtime's.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

#[derive(Default)]
pub struct WakeSlot {
    notified: Cell<bool>,
    waiter: Cell<Option<Waker>>,
}

impl WakeSlot {
    pub fn many(count: usize) -> Vec<Rc<Self>> {
        (0..count).map(|_| Rc::default()).collect()
    }

    pub fn notify(&self) {
        self.notified.set(true);
        if let Some(waiter) = self.waiter.take() {
            waiter.wake();
        }
    }

    pub fn wait(&self) -> impl Future<Output = ()> {
        poll_fn(|cx| {
            if self.notified.replace(false) {
                return Poll::Ready(());
            }
            self.waiter.set(Some(cx.waker().clone()));
            Poll::Pending
        })
    }
}
