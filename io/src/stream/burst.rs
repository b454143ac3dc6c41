//! Telling a burst of writes, which is worth holding until the pass ends, from a lone one.

/// What a stream did in the latest pass in which it wrote, and in the one before.
#[derive(Clone, Copy, Default)]
pub(super) struct Burst {
    pass: u64,
    latest: Counts,
    before: Counts,
    /// hyper flushes whether or not it has written, and that says nothing.
    is_unflushed: bool,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    writes: u8,
    flushes: u8,
}

impl Burst {
    /// Counts a write in `pass`. True if more are likely to follow.
    #[inline]
    pub(super) fn write(&mut self, pass: u64) -> bool {
        if pass != self.pass {
            (self.pass, self.before) = (pass, std::mem::take(&mut self.latest));
        }
        self.is_unflushed = true;
        self.latest.writes = self.latest.writes.saturating_add(1);
        self.latest.writes > 1 || self.before.writes > 1
    }

    /// Counts a flush. True if this stream flushes after every message, so that more are likely to
    /// follow even so.
    #[inline]
    pub(super) fn flush(&mut self) -> bool {
        let is_news = std::mem::take(&mut self.is_unflushed);
        self.latest.flushes = self.latest.flushes.saturating_add(is_news.into());
        self.latest.flushes > 1 || self.before.flushes > 1
    }
}
