//! What all the streams of a loop share.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::os::fd::BorrowedFd;
use std::rc::{Rc, Weak};

use phaseloop_executor::driver::request_flush;

use super::buffer::BufferPool;
use super::{Stream, StreamLimits};
#[cfg(target_os = "linux")]
use super::{batch::Batcher, ring::MOST_AT_ONCE};
use crate::reactor::Backend;
#[cfg(target_os = "linux")]
use crate::reactor::{Batch, Ready, Source};

pub(super) const READ_BUFFER: usize = 16 << 10;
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
    #[cfg(target_os = "linux")]
    batcher: Batcher,
}

impl Streams {
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(crate) fn new(
        limits: StreamLimits,
        backend: Backend,
        poller: BorrowedFd<'_>,
    ) -> io::Result<Self> {
        Ok(Self {
            limits,
            read_buffers: BufferPool::new(READ_BUFFER),
            write_buffers: BufferPool::new(WRITE_BUFFER),
            written: RefCell::default(),
            lingering: RefCell::default(),
            process: std::process::id(),
            #[cfg(target_os = "linux")]
            batcher: Batcher::new(backend, poller)?,
        })
    }

    pub(super) fn send_when_pass_ends(&self, stream: &Rc<Stream>) {
        if !stream.listed.replace(true) {
            self.written.borrow_mut().push(stream.clone());
            request_flush();
        }
    }

    pub(crate) fn flush(&self) {
        let mut written = self.written.take();
        written.iter().for_each(|stream| stream.listed.set(false));
        #[cfg(target_os = "linux")]
        self.batcher.warm_up(written.len());
        #[cfg(target_os = "linux")]
        if self.batcher.takes(written.len()) {
            let sockets: Vec<_> = written.extract_if(.., |it| it.transport.is_socket()).collect();
            sockets.chunks(MOST_AT_ONCE).for_each(|streams| self.batcher.send(streams));
        }
        written.drain(..).for_each(|stream| stream.send_queued());
        if self.written.borrow().is_empty() {
            self.written.replace(written);
        }
    }

    /// Receives for the first events of `batch`, and says how many of them it has dealt with.
    #[cfg(target_os = "linux")]
    pub(crate) fn read_ahead(&self, batch: &RefCell<Batch>) -> usize {
        let count = batch.borrow().len().min(MOST_AT_ONCE);
        if self.batcher.takes(count) {
            let reader = |(source, ready): &(Rc<Source>, Ready)| {
                let stream: Rc<Stream> = source.observer().filter(|_| ready.is_readable())?;
                stream.wants_read_ahead().map(|wanted| (stream, wanted))
            };
            let readers: Vec<_> = batch.borrow().range(..count).filter_map(reader).collect();
            if self.batcher.takes(readers.len()) {
                self.batcher.receive(&readers, &self.read_buffers);
            }
        }
        count
    }

    /// One attempt, which wakes nobody. A forked child has copies of bytes that its parent will send.
    pub(crate) fn flush_at_exit(&self, watched: impl Iterator<Item = Rc<Stream>>) {
        if std::process::id() == self.process
            && let Ok(written) = self.written.try_borrow()
        {
            written.iter().for_each(|stream| stream.send_at_exit());
            watched.filter(|stream| !stream.listed.get()).for_each(|stream| stream.send_at_exit());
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
