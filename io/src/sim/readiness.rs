//! What epoll does for real sockets.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use phaseloop_executor::driver::{loop_local, notify_outer_loop};
use phaseloop_executor::simulation::with_rng;

use crate::reactor::{Ready, Source, Watch};

loop_local! {
    static MAYBE_READY: RefCell<Vec<Rc<Registration>>> = RefCell::new(Vec::new());
}

pub(super) struct Registration {
    source: Weak<Source>,
    watch: Cell<Watch>,
    is_listed: Cell<bool>,
}

impl Registration {
    pub(super) fn new(source: Weak<Source>) -> Rc<Self> {
        Rc::new(Self { source, watch: Cell::default(), is_listed: Cell::new(false) })
    }

    pub(super) fn change(self: &Rc<Self>, to: Watch) {
        self.watch.set(to);
        self.notify();
    }

    /// Its socket may have become ready.
    pub(super) fn notify(self: &Rc<Self>) {
        if !self.watch.get().interest.is_empty() && !self.is_listed.replace(true) {
            MAYBE_READY.with_borrow_mut(|listed| listed.push(self.clone()));
            notify_outer_loop();
        }
    }

    fn event(&self) -> Option<(Rc<Source>, Ready)> {
        let source = self.source.upgrade()?;
        let ready = source.ready_now().ok()? & self.watch.get().interest.answers();
        (!ready.is_empty()).then_some((source, ready | Ready::new(ready.is_error(), false)))
    }
}

/// In an order that the seed decides.
pub(super) fn take_events() -> Vec<(Rc<Source>, Ready)> {
    let mut events = Vec::new();
    MAYBE_READY.with_borrow_mut(|listed| {
        listed.retain(|registration| {
            let event = registration.event();
            registration.is_listed.set(event.is_some() && !registration.watch.get().edge_triggered);
            events.extend(event);
            registration.is_listed.get()
        });
    });
    if events.len() > 1 {
        with_rng(|rng| rng.shuffle(&mut events));
    }
    events
}

pub(super) fn clear() {
    drop(MAYBE_READY.take());
}
