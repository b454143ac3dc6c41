//! What all the streams of a loop share.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use phaseloop_executor::driver::request_flush;

use super::buffer::BufferPool;
use super::{Stream, StreamLimits};

const READ_BUFFER: usize = 16 << 10;
/// Small, because a broadcast gives one to every subscriber. They grow as needed.
const WRITE_BUFFER: usize = 1 << 10;

pub(crate) struct Streams {
    pub(super) limits: StreamLimits,
    pub(super) read_buffers: BufferPool,
    pub(super) write_buffers: BufferPool,
    /// Those written to in this pass, in first-write order.
    written: RefCell<Vec<Rc<Stream>>>,
    /// Those that have sent everything and only linger, oldest first.
    pub(super) lingering: RefCell<BTreeMap<u64, Weak<Stream>>>,
    process: u32,
}

impl Streams {
    pub(crate) fn new(limits: StreamLimits) -> Self {
        Self {
            limits,
            read_buffers: BufferPool::new(READ_BUFFER),
            write_buffers: BufferPool::new(WRITE_BUFFER),
            written: RefCell::default(),
            lingering: RefCell::default(),
            process: std::process::id(),
        }
    }

    pub(super) fn send_when_pass_ends(&self, stream: &Rc<Stream>) {
        if !stream.listed.replace(true) {
            self.written.borrow_mut().push(stream.clone());
            request_flush();
        }
    }

    pub(crate) fn flush(&self) {
        let mut written = self.written.take();
        for stream in written.drain(..) {
            stream.listed.set(false);
            stream.send_queued();
        }
        if self.written.borrow().is_empty() {
            self.written.replace(written);
        }
    }

    /// One attempt, which wakes nobody. A forked child has copies of bytes that its parent will send.
    pub(crate) fn flush_at_exit(&self) {
        if std::process::id() == self.process
            && let Ok(written) = self.written.try_borrow()
        {
            written.iter().for_each(|stream| stream.send_at_exit());
        }
    }

    /// Closes the oldest socket that only lingers. False if there is none.
    pub(crate) fn evict_one(&self) -> bool {
        loop {
            let Some((_, oldest)) = self.lingering.borrow_mut().pop_first() else {
                return false;
            };
            if let Some(stream) = oldest.upgrade().filter(|stream| !stream.source.is_closed()) {
                stream.stop_lingering();
                return true;
            }
        }
    }
}
