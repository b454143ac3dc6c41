//! Idle, prepare and check: one kind of handle, in three phases.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use super::Phase;
use crate::handle::{Cause, Drain, Handle, Kind, Link, Tick};
use crate::state::{LoopState, state};

/// The active watchers of each phase, by the serial number of their start.
pub(crate) struct Watchers([Started; 3]);

type Started = RefCell<BTreeMap<u64, Link>>;

impl Watchers {
    pub(super) const fn new() -> Self {
        Self([const { RefCell::new(BTreeMap::new()) }; 3])
    }

    pub(super) fn clear(&self) {
        self.0.iter().for_each(|started| drop(started.take()));
    }

    #[inline]
    pub(crate) fn any_idle(&self) -> bool {
        !self.of(Phase::Idle).borrow().is_empty()
    }

    #[inline]
    fn of(&self, phase: Phase) -> &Started {
        match phase {
            Phase::Idle => &self.0[0],
            Phase::Prepare => &self.0[1],
            _ => &self.0[2],
        }
    }
}

impl LoopState {
    #[inline]
    pub(crate) fn watchers_pass(&self, phase: Phase) {
        if !self.sets.watchers.of(phase).borrow().is_empty() || self.sets.next.wants(phase) {
            self.pass(phase, || self.tick_watchers(phase));
        }
    }

    /// Most recently started first. One that starts meanwhile is behind the cursor, and waits.
    fn tick_watchers(&self, phase: Phase) {
        let started = self.sets.watchers.of(phase);
        let before = |cursor| {
            let started = started.borrow();
            started.range(..cursor).next_back().map(|(start, link)| (*start, link.clone()))
        };
        let mut cursor = u64::MAX;
        while let Some((start, link)) = before(cursor) {
            cursor = start;
            link.tick();
            self.run_woken();
        }
    }
}

struct Watcher {
    link: Link,
    phase: Phase,
    started: Cell<Option<u64>>,
}

impl Watcher {
    fn start(&self) {
        if self.started.get().is_none() && self.link.is_open() {
            let state = state();
            let start = state.next_serial();
            self.started.set(Some(start));
            self.link.set_active(true);
            state.sets.watchers.of(self.phase).borrow_mut().insert(start, self.link.clone());
            state.nudge_host();
        }
    }

    fn stop(&self) {
        if let Some(start) = self.started.take() {
            state().sets.watchers.of(self.phase).borrow_mut().remove(&start);
        }
        self.link.set_active(false);
        self.link.forget_tick();
    }
}

impl Kind for Watcher {
    fn close(self: Rc<Self>, _: Cause) -> Drain {
        self.stop();
        Drain::DONE
    }
}

macro_rules! watcher {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// The handles of a phase tick most recently started first. Each is a `Stream` of its ticks.
        pub struct $name {
            handle: Handle<Watcher>,
            /// What the `Stream` is waiting for.
            next: Option<Tick>,
        }

        impl $name {
            /// A handle that has not been started.
            ///
            /// # Panics
            ///
            /// If this thread has no loop.
            #[track_caller]
            pub fn new() -> Self {
                let handle = Handle::open(stringify!($name), Location::caller(), |link| Watcher {
                    link,
                    phase: Phase::$name,
                    started: Cell::new(None),
                });
                Self { handle, next: None }
            }

            /// Ticks once in every turn from now on. On an active handle this does nothing.
            #[track_caller]
            pub fn start(&self) {
                self.handle.local().start();
            }

            /// Pauses the ticks, and forgets one that nobody has taken.
            #[track_caller]
            pub fn stop(&self) {
                self.handle.local().stop();
            }

            /// The next tick: true then, or false once the handle is closing.
            pub fn tick(&self) -> Tick {
                self.handle.tick()
            }
        }

        impl futures_core::Stream for $name {
            type Item = ();

            fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<()>> {
                let Self { handle, next } = self.get_mut();
                let tick = next.get_or_insert_with(|| handle.tick());
                Pin::new(tick).poll(cx).map(|ticked| ticked.then_some(()))
            }
        }

        impl Default for $name {
            #[track_caller]
            fn default() -> Self {
                Self::new()
            }
        }

        crate::handle_methods! {
            /// Stops the handle for good.
            impl $name => handle
        }
    };
}

watcher! {
    /// Ticks in every idle phase, and keeps poll from waiting while it is active: `uv_idle_t`.
    Idle
}

watcher! {
    /// Ticks just before every poll phase: `uv_prepare_t`.
    Prepare
}

watcher! {
    /// Ticks just after every poll phase: `uv_check_t`.
    Check
}
