//! Watching a descriptor that is somebody else's.
//!
//! We have only its number, so we neither copy it nor mix it with the loop's own: it gets a selector
//! to itself. Whatever its owner does with it, no other registration is touched.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::rc::{Rc, Weak};

use super::selector::{Nested, Watch};
use super::source::Pollable;
use super::{EventHandler, Interest, Ready, Source, ready_now};

pub(crate) struct Foreign {
    number: RawFd,
    /// The selector's registration with the loop.
    outer: Rc<Source>,
    selector: Nested,
    source: Weak<Source>,
}

impl Foreign {
    pub(crate) fn source(number: RawFd) -> io::Result<Rc<Source>> {
        if number < 0 {
            return Err(rustix::io::Errno::BADF.into());
        }
        let selector = Nested::new()?;
        let outer = Source::unowned(selector.as_fd().as_raw_fd());
        Ok(Source::on(|source| {
            let foreign = Rc::new(Self { number, outer, selector, source });
            foreign.outer.set_handler(&foreign);
            foreign
        }))
    }
}

impl Pollable for Foreign {
    fn change(&self, from: Watch, to: Watch) -> io::Result<()> {
        if to.interest.is_empty() {
            self.outer.unwatch();
        } else {
            self.outer.watch(Interest::READABLE)?;
        }
        self.selector.change(self.number, from, to)
    }

    fn ready_now(&self) -> io::Result<Ready> {
        ready_now(self.number)
    }
}

impl EventHandler for Foreign {
    fn on_ready(self: Rc<Self>, _: Ready) -> Interest {
        if let Some(source) = self.source.upgrade() {
            // If there is no telling, each waiter finds out by trying.
            source.dispatch(self.selector.take_events().unwrap_or(Ready::ALL));
        }
        Interest::READABLE
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        self.outer.unwatch();
    }
}
