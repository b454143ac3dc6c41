//! Another thread, to do things on.

use std::sync::mpsc::{self, Sender};
use std::thread;

type Errand = Box<dyn FnOnce() + Send>;

pub(super) struct Elsewhere(Sender<Errand>);

impl Elsewhere {
    pub(super) fn start() -> Self {
        let (sender, errands) = mpsc::channel::<Errand>();
        thread::spawn(move || errands.into_iter().for_each(|errand| errand()));
        Self(sender)
    }

    pub(super) fn run(&self, errand: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(errand)).expect("nothing panics on the other thread");
    }

    /// Waits until the errands so far have been run.
    pub(super) fn catch_up(&self) {
        let (done, is_done) = mpsc::channel();
        self.run(move || done.send(()).unwrap());
        is_done.recv().expect("nothing panics on the other thread");
    }
}
