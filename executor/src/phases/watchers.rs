//! Idle, prepare and check: one kind of handle, in three phases.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use crate::handle::{Cause, Drain, Handle, Kind, Link, Tick};
use crate::id::next_serial;
use crate::mailbox::notify_outer_loop;
use crate::phase::Phase;
use crate::task;

/// A phase's active watchers, by the serial number of their start.
type Started = BTreeMap<u64, Link>;

loop_local! {
    static STARTED: [RefCell<Started>; 7] = [const { RefCell::new(BTreeMap::new()) }; 7];
}

#[inline]
fn with_started<R>(phase: Phase, use_them: impl FnOnce(&mut Started) -> R) -> R {
    STARTED.with(|started| use_them(&mut started[phase as usize].borrow_mut()))
}

#[inline]
pub(crate) fn any_started(phase: Phase) -> bool {
    with_started(phase, |started| !started.is_empty())
}

/// Most recently started first. One that starts meanwhile is behind the cursor, and waits.
pub(crate) fn tick(phase: Phase) {
    let mut cursor = u64::MAX;
    while let Some((start, link)) = with_started(phase, |started| {
        started.range(..cursor).next_back().map(|(start, link)| (*start, link.clone()))
    }) {
        cursor = start;
        link.tick();
        task::run_woken();
    }
}

pub(super) fn clear() {
    drop(Phase::ALL.map(|phase| with_started(phase, std::mem::take)));
}

struct Watcher {
    link: Link,
    phase: Phase,
    started: Cell<Option<u64>>,
}

impl Watcher {
    fn start(&self) {
        if self.started.get().is_none() && self.link.is_open() {
            let start = next_serial();
            self.started.set(Some(start));
            self.link.set_active(true);
            with_started(self.phase, |started| started.insert(start, self.link.clone()));
            notify_outer_loop();
        }
    }

    fn stop(&self) {
        if let Some(start) = self.started.take() {
            with_started(self.phase, |started| started.remove(&start));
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
