//! The books of a random program. The loop catches panics, so a broken promise is written down here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

#[derive(Clone, Default)]
pub(super) struct Ledger(Arc<Mutex<Books>>);

#[derive(Default)]
struct Books {
    issued: usize,
    live: BTreeMap<usize, &'static str>,
    violations: Vec<String>,
}

/// Must be dropped exactly once, and on its own thread if it has one.
pub(super) struct Token {
    ledger: Ledger,
    pub(super) number: usize,
    home: Option<ThreadId>,
}

impl Ledger {
    /// A token that may be dropped on any thread.
    pub(super) fn roaming(&self, what: &'static str) -> Token {
        let mut books = self.0.lock().unwrap();
        books.issued += 1;
        let number = books.issued;
        books.live.insert(number, what);
        Token { ledger: self.clone(), number, home: None }
    }

    /// A token that must be dropped on this thread.
    pub(super) fn local(&self, what: &'static str) -> Token {
        let mut token = self.roaming(what);
        token.home = Some(thread::current().id());
        token
    }

    pub(super) fn is_live(&self, number: usize) -> bool {
        self.0.lock().unwrap().live.contains_key(&number)
    }

    #[track_caller]
    pub(super) fn require(&self, holds: bool, promise: &str) {
        if !holds {
            self.0.lock().unwrap().violations.push(promise.to_owned());
        }
    }

    pub(super) fn audit(&self) {
        let Books { live, violations, .. } = std::mem::take(&mut *self.0.lock().unwrap());
        assert!(violations.is_empty(), "broken: {violations:#?}");
        assert!(live.is_empty(), "never dropped: {live:#?}");
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        let what = self.ledger.0.lock().unwrap().live.remove(&self.number);
        self.ledger.require(what.is_some(), "a value is dropped once");
        let is_home = self.home.is_none_or(|home| home == thread::current().id());
        self.ledger.require(is_home, &format!("{what:?} is dropped on the loop's thread"));
    }
}
