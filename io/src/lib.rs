//! The poll phase of phaseloop, and every handle that has a descriptor.
//!
//! Programs depend on the `phaseloop` crate, which re-exports what is here. From the ground up:
//!
//! | Modules | Know of |
//! |---|---|
//! | `sys` | System calls |
//! | `reactor` | Descriptors and readiness |
//! | `sim` | The network of a simulation |
//! | `socket` | Every call that is made on a socket |
//! | `stream`, `pipe` | Reading, writing and closing |
//! | `net`, `fs`, `signal`, `process`, `tty` | The kinds of handle |
//! | `driver` | All of the above, whose shared state it owns |

#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod fs;
pub mod net;
pub mod process;
pub mod signal;
#[cfg(feature = "sim")]
pub mod sim;

mod async_fd;
mod buffer;
mod cooperative;
mod copy;
mod driver;
mod eviction;
mod input;
mod on_close;
mod pipe;
mod reactor;
mod socket;
mod stream;
mod sys;
mod traits;
mod tty;

pub use async_fd::{
    AsyncFd, AsyncFdReadyGuard, AsyncFdReadyMutGuard, AsyncFdRegisterError, TryIoError,
};
pub use cooperative::{Cooperative, Empty, Repeat, Sink, empty, repeat, sink};
pub use copy::{copy, copy_bidirectional, copy_buf};
pub use driver::IoDriver;
pub use input::StillBuffered;
pub use on_close::{OnClose, on_close};
pub use pipe::{PipeReader, PipeWriter, Stderr, Stdin, Stdout, pipe, stderr, stdin, stdout};
pub use reactor::{Backend, Interest, Ready};
pub use stream::{Ending, StreamLimits};
/// tokio's traits and helpers, which need no runtime.
#[doc(no_inline)]
pub use tokio::io as tokio_io;
pub use tty::{Resizes, Tty, TtyMode, WindowSize};
