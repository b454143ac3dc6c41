//! The two halves of a split stream.

use std::fmt;
use std::marker::PhantomData;

use super::TcpStream;
use super::stream_methods::{closing_methods, reading_methods, writing_methods};
use crate::stream::{StreamEnd, impl_read, impl_write};

/// The reading half of a stream `S`. The socket closes when both halves have been dropped, or when
/// either is closed.
pub struct OwnedReadHalf<S = TcpStream> {
    pub(super) end: StreamEnd,
    whole: PhantomData<fn() -> S>,
}

/// The writing half of a stream `S`. Dropping it sends what is queued, and then the FIN.
pub struct OwnedWriteHalf<S = TcpStream> {
    pub(super) end: StreamEnd,
    ends_on_drop: bool,
    whole: PhantomData<fn() -> S>,
}

#[track_caller]
pub(super) fn split<S>(end: StreamEnd) -> (OwnedReadHalf<S>, OwnedWriteHalf<S>) {
    let writing = OwnedWriteHalf { end: end.share(), ends_on_drop: true, whole: PhantomData };
    (OwnedReadHalf { end, whole: PhantomData }, writing)
}

impl<S> OwnedReadHalf<S> {
    reading_methods!();
}

impl<S> OwnedWriteHalf<S> {
    writing_methods!();

    /// Drops this half without sending the FIN, which then waits for the close.
    pub fn forget(mut self) {
        self.ends_on_drop = false;
    }
}

impl<S> Drop for OwnedWriteHalf<S> {
    fn drop(&mut self) {
        if self.ends_on_drop {
            self.end.handle.on_loop(|stream| stream.begin_end());
        }
    }
}

closing_methods!([S] OwnedReadHalf<S>);
closing_methods!([S] OwnedWriteHalf<S>);
impl_read!([S] OwnedReadHalf<S>);
impl_write!([S] OwnedWriteHalf<S>);

/// The halves given to `reunite` are not of one stream. Here they are again.
pub struct ReuniteError<S = TcpStream>(pub OwnedReadHalf<S>, pub OwnedWriteHalf<S>);

impl<S> fmt::Debug for ReuniteError<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReuniteError").field(&self.0).field(&self.1).finish()
    }
}

impl<S> fmt::Display for ReuniteError<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("these halves are not of one stream")
    }
}

impl<S> std::error::Error for ReuniteError<S> {}
