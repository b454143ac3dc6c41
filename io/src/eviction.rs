//! Freeing a descriptor, when they run short, by closing a socket that only lingers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::mem::ManuallyDrop;
use std::rc::Weak;

pub(crate) trait Evict {
    /// Closes the descriptor now. False if it had gone already.
    fn evict(&self) -> bool;
}

/// The bytes that the peer has yet to acknowledge, and then age. The least goes first.
type Rank = (usize, u64);

thread_local! {
    static CANDIDATES: ManuallyDrop<RefCell<BTreeMap<Rank, Weak<dyn Evict>>>> =
        const { ManuallyDrop::new(RefCell::new(BTreeMap::new())) };
    static OFFERS: Cell<u64> = const { Cell::new(0) };
}

/// A socket's place among the candidates, until this is dropped.
#[derive(Default)]
pub(crate) struct Candidate(Option<Rank>);

impl Candidate {
    pub(crate) fn offer(&mut self, socket: Weak<dyn Evict>, bytes_at_stake: usize) {
        let age = self.0.map_or_else(|| OFFERS.replace(OFFERS.get() + 1), |(_, age)| age);
        *self = Self(None);
        CANDIDATES.with(|all| all.borrow_mut().insert((bytes_at_stake, age), socket));
        self.0 = Some((bytes_at_stake, age));
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        if let Some(rank) = self.0 {
            CANDIDATES.with(|all| all.borrow_mut().remove(&rank));
        }
    }
}

pub(crate) fn clear() {
    CANDIDATES.with(|all| all.take());
}

pub(crate) fn is_descriptor_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// Evicts a socket, if `error` calls for that and there is one.
pub(crate) fn made_room_after(error: &io::Error) -> bool {
    is_descriptor_shortage(error)
        && std::iter::from_fn(|| CANDIDATES.with(|all| all.borrow_mut().pop_first()))
            .any(|(_, socket)| socket.upgrade().is_some_and(|socket| socket.evict()))
}

/// Calls `open` again for as long as it lacks a descriptor and one can be freed.
pub(crate) fn making_room<T>(mut open: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match open() {
            Err(error) if made_room_after(&error) => {}
            result => return result,
        }
    }
}
