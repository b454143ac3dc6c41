//! Another thread, to do things on.

use std::sync::mpsc::{self, Sender};
use std::thread;

type Call = Box<dyn FnOnce() + Send>;

pub(super) struct Elsewhere(Sender<Call>);

impl Elsewhere {
    pub(super) fn start() -> Self {
        let (sender, calls) = mpsc::channel::<Call>();
        thread::spawn(move || calls.into_iter().for_each(|call| call()));
        Self(sender)
    }

    pub(super) fn run(&self, call: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(call)).expect("nothing panics on the other thread");
    }

    /// Waits until the calls so far have been run.
    pub(super) fn catch_up(&self) {
        let (done, is_done) = mpsc::channel();
        self.run(move || done.send(()).unwrap());
        is_done.recv().expect("nothing panics on the other thread");
    }
}
