//! loom models of a lane's hand-off. `.ci/deep loom` runs them.
//!
//! A job that never gets a thread, or a thread that never exits, is a deadlock, which loom reports.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::lane::{Lane, Runnable};
use crate::sync::{AtomicUsize, EXPIRY, Expiry, Tally};

struct Chore(Box<dyn FnOnce() + Send>);

impl Runnable for Chore {
    fn run(self) -> bool {
        self.0();
        true
    }
}

fn submit(lane: &Lane<Chore>, chore: impl FnOnce() + Send + 'static) {
    assert!(lane.submit(Chore(Box::new(chore))).is_ok());
}

/// Checks `model` on a lane of `limit` threads, for each way in which an idle thread can retire.
fn check(limit: usize, model: fn(Lane<Chore>)) {
    for expiry in [Expiry::Never, Expiry::AtOnce, Expiry::WhenNotified] {
        EXPIRY.set(expiry);
        loom::model(move || model(Lane::new("model", limit, Default::default())));
    }
}

/// Runs `count` jobs, none of which ends until all have started.
fn meet(lane: &Lane<Chore>, count: usize) {
    let started = Arc::new(Tally::default());
    for _ in 0..count {
        let started = started.clone();
        submit(lane, move || {
            started.raise();
            started.wait_for(count);
        });
    }
    started.wait_for(count);
}

#[test]
fn a_job_reaches_a_thread_that_is_falling_asleep_or_retiring() {
    check(1, |lane| (0..3).for_each(|_| meet(&lane, 1)));
}

#[test]
fn two_jobs_that_wait_for_each_other_both_start() {
    check(2, |lane| meet(&lane, 2));
}

#[test]
fn one_idle_thread_does_not_keep_two_jobs_to_itself() {
    // With retirement, this would start more threads than loom allows.
    loom::model(|| {
        let lane = Lane::new("model", 2, Default::default());
        meet(&lane, 1);
        meet(&lane, 2);
    });
}

#[test]
fn jobs_beyond_the_limit_wait_their_turn() {
    check(1, |lane| {
        let (steps, done) = (Arc::new(AtomicUsize::new(0)), Arc::new(Tally::default()));
        for job in 0..3 {
            let (steps, done) = (steps.clone(), done.clone());
            submit(&lane, move || {
                assert_eq!(steps.fetch_add(1, Relaxed), job);
                done.raise();
            });
        }
        done.wait_for(3);
    });
}

#[test]
fn dropping_the_lane_leaves_no_job_and_no_thread_behind() {
    struct Receipt(Arc<Tally>);
    impl Drop for Receipt {
        fn drop(&mut self) {
            self.0.raise();
        }
    }

    check(2, |lane| {
        let gone = Arc::new(Tally::default());
        for _ in 0..2 {
            let receipt = Receipt(gone.clone());
            submit(&lane, || drop(receipt));
        }
        drop(lane);
        gone.wait_for(2);
    });
}
