//! loom models of the mailbox and the registry. `.ci/deep loom` runs them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use super::registry::Registry;
use super::{Mailbox, Message};
use crate::sync::{AtomicUsize, Tally, thread};

const WAKE: Message = Message::Wake { slot: 0, generation: 0 };

impl Wake for Tally {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

/// The loop's side of a mailbox.
struct Sleeper {
    mailbox: Arc<Mailbox>,
    notifier: Arc<Tally>,
    notifications: usize,
}

impl Sleeper {
    fn new() -> Self {
        let notifier = Arc::new(Tally::default());
        let mailbox = Arc::new(Mailbox::new(Waker::from(notifier.clone())));
        // loom cannot see a `OnceLock`, so the slot's flag is made before there are other threads.
        mailbox.post(WAKE);
        mailbox.pop();
        Self { mailbox, notifier, notifications: 0 }
    }

    /// What the poll phase does: waits, and takes the mail that has come by then.
    fn poll(&mut self, each: impl FnMut(Message)) {
        if self.mailbox.fall_asleep() {
            self.notifications += 1;
            self.notifier.wait_for(self.notifications);
        }
        self.mailbox.wake_up();
        (0..self.mailbox.len()).map_while(|_| self.mailbox.pop()).for_each(each);
    }
}

/// Each thread wakes a task `wakes` times, and the task parks again until it has seen every one.
fn no_wake_is_lost(threads: usize, wakes: usize) {
    loom::model(move || {
        let mut sleeper = Sleeper::new();
        let progress: Vec<_> = (0..threads).map(|_| Arc::new(AtomicUsize::new(0))).collect();
        for progress in &progress {
            let (mailbox, progress) = (sleeper.mailbox.clone(), progress.clone());
            thread::spawn(move || {
                for step in 1..=wakes {
                    progress.store(step, Relaxed);
                    mailbox.post(WAKE);
                }
            });
        }
        let mut is_done = false;
        while !is_done {
            sleeper.poll(|_| is_done = progress.iter().all(|steps| steps.load(Relaxed) == wakes));
        }
    });
}

#[test]
fn a_task_that_parks_again_sees_the_next_wake() {
    no_wake_is_lost(1, 2);
}

#[test]
fn wakes_that_merge_publish_what_each_thread_wrote() {
    no_wake_is_lost(2, 1);
}

#[test]
fn racing_wakes_of_one_task_queue_one_message() {
    loom::model(|| {
        let Sleeper { mailbox, .. } = Sleeper::new();
        let theirs = mailbox.clone();
        let other = thread::spawn(move || theirs.post(WAKE));
        mailbox.post(WAKE);
        other.join().unwrap();
        assert_eq!(mailbox.len(), 1);
    });
}

#[test]
fn a_call_ends_the_wait_and_keeps_loop_alive_only_until_it_is_read() {
    loom::model(|| {
        let mut sleeper = Sleeper::new();
        let mailbox = sleeper.mailbox.clone();
        thread::spawn(move || mailbox.post(Message::Call(Box::new(|| {}))));
        let mut is_read = false;
        while !is_read {
            sleeper.poll(|_| is_read = true);
        }
        assert!(!sleeper.mailbox.has_calls());
    });
}

/// What a call carries. Like a handle, it uses the registry as it is dropped.
struct Cargo {
    registry: Arc<Registry>,
    drops: Arc<AtomicUsize>,
}

impl Drop for Cargo {
    fn drop(&mut self) {
        self.registry.deregister(super::LoopId::NONE);
        self.drops.fetch_add(1, Relaxed);
    }
}

#[test]
fn a_drop_that_races_the_end_of_its_loop_is_neither_lost_nor_sent_to_the_next() {
    loom::model(|| {
        let registry = Arc::new(Registry::default());
        let (first, next) = (Sleeper::new().mailbox, Sleeper::new().mailbox);
        let id = registry.register(first.clone()).unwrap();

        let drops = Arc::new(AtomicUsize::new(0));
        let (theirs, cargo) =
            (registry.clone(), Cargo { registry: registry.clone(), drops: drops.clone() });
        let dropper =
            thread::spawn(move || theirs.post(id, Message::Call(Box::new(|| drop(cargo)))));
        registry.deregister(id);
        registry.register(next.clone()).unwrap();
        dropper.join().unwrap();

        assert_eq!(drops.load(Relaxed), 1);
        assert!(first.is_empty() && next.is_empty());
    });
}
