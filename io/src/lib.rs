//! The poll phase of phaseloop, and every handle that has a descriptor.
//!
//! Programs depend on the `phaseloop` crate, which re-exports what is here.
//!
//! `reactor` watches descriptors. `stream` is the one implementation behind TCP, Unix sockets, pipes
//! and stdio. The public modules are thin layers over those two and the thread pool.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod fs;
#[cfg(feature = "hyper")]
pub mod hyper;
pub mod net;
pub mod process;
pub mod signal;

mod async_fd;
mod futures_io;
mod on_close;
mod pipe;
mod reactor;
mod stdio;
mod stream;
mod sys;

pub use async_fd::{AsyncFd, AsyncFdReadyGuard, AsyncFdReadyMutGuard, TryIoError};
pub use on_close::{OnClose, on_close};
pub use pipe::{PipeReader, PipeWriter, pipe};
pub use reactor::{Backend, Interest, IoDriver, Ready};
pub use stdio::{Stderr, Stdin, Stdout, stderr, stdin, stdout};
pub use stream::{Ending, StillBuffered, StreamLimits};
