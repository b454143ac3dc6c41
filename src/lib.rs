//! A single-threaded async runtime in which each of libuv's phases is a wake-set, and every handle
//! has an async destructor.
//!
//! ```
//! use phaseloop::net::{TcpListener, TcpStream};
//! use phaseloop::{Phase, prelude::*};
//!
//! # fn main() -> std::io::Result<()> {
//! phaseloop::block_on(async {
//!     let listener = TcpListener::bind("127.0.0.1:0").await?;
//!     let mut client = TcpStream::connect(listener.local_addr()?).await?;
//!
//!     let (mut stream, _) = listener.accept().await?;
//!     stream.write_all(b"hello\n").await?;
//!     stream.close().await?; // sent, ended, descriptor closed; any error is here
//!     assert_eq!(Phase::current(), Some(Phase::Closing));
//!
//!     let mut greeting = String::new();
//!     client.read_to_string(&mut greeting).await?;
//!     assert_eq!(greeting, "hello\n");
//!     Ok(())
//! })
//! # }
//! ```
//!
//! # A turn
//!
//! ```text
//! timers (once, as a default run starts)
//! turn:  pending, idle, prepare, poll, pending again (up to 8 passes), check, closing, timers
//! ```
//!
//! Code after an `.await` that had to wait runs in the [`Phase`] of the thing that it awaited.
//!
//! # Handles
//!
//! The loop owns every timer, socket and file, and a handle is an id for one. Each has `close`,
//! `closed`, `handle_id`, `unref`, `set_ref` and `is_active`. `close()` acts when it is called, and
//! its future is ready only in the closing phase. Dropping a handle starts the same close.
//!
//! Spawned futures need not be `Send`, but handles are `Send + Sync`. Used on another thread, or
//! after its loop has gone, a handle gives an error that says so, or panics with it if the method
//! has no error to give. Dropped on another thread, it closes on its own loop.
//!
//! # Features
//!
//! | Feature | Gives |
//! |---|---|
//! | `macros` (default) | `#[phaseloop::main]` and `#[phaseloop::test]` |
//! | `tokio` | A tokio runtime on each loop's own thread, so that tokio's libraries run unchanged |
//! | `axum` | `tokio` and `hyper`, our listeners in `axum::serve`, and `ConnectInfo` |
//! | `hyper` | The module `hyper`: adapters, and an HTTP server in one call |
//! | `sim` | The module `sim`: hosts and a network in memory, which a seed replays |
//! | `futures-io` | `futures-io`'s traits on streams and files, beside tokio's |
//! | `tracing` | The events of an [`inspect::Trace`], at `TRACE` level with the target `phaseloop` |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "hyper")]
pub mod hyper;
#[cfg(feature = "sim")]
pub mod sim;

mod builder;
mod cores;
mod event_loop;
#[cfg(feature = "tokio")]
mod guest;
#[cfg(doctest)]
mod manual;
mod testing;
mod threads;

pub use builder::{Builder, block_on};
pub use cores::Cores;
pub use event_loop::Loop;
pub use phaseloop_executor::{
    AbortHandle, Close, Closed, Closing, DeadlineExceeded, Drained, HandleId, JoinError,
    JoinHandle, LoopError, LoopErrorKind, Phase, Remote, RemoteJoinHandle, RunMode, Spawner,
    Stopping, TaskGroup, Tick, TryCurrentError, YieldNow, drained, is_alive, spawn, spawn_blocking,
    spawn_named, stop, task_local, turn, yield_now,
};
#[doc(inline)]
pub use phaseloop_executor::{inspect, raw};
pub use phaseloop_io::net::Server;
pub use phaseloop_io::{Backend, Ending, OnClose, on_close};
#[doc(inline)]
pub use phaseloop_io::{fs, net, process, signal};
#[cfg(feature = "macros")]
pub use phaseloop_macros::{main, test};
pub use testing::Test;

/// The seven phases, and the handles that tick in them.
pub mod phase {
    pub use phaseloop_executor::{Check, Idle, Next, Notify, NotifySender, Phase, Prepare};
}

/// [`Close`], and tokio's three extension traits for reading and writing.
pub mod prelude {
    pub use crate::Close;
    pub use crate::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
}

/// Standard streams, terminals, pipes, readiness, and tokio's I/O traits and helpers, which need no runtime.
pub mod io {
    #[doc(no_inline)]
    pub use std::io::{Error, ErrorKind, Result, SeekFrom};

    #[doc(no_inline)]
    pub use phaseloop_io::tokio_io::{
        AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncSeek, AsyncSeekExt,
        AsyncWrite, AsyncWriteExt, BufReader, BufStream, BufWriter, Chain, DuplexStream, Join,
        Lines, ReadBuf, ReadHalf, Split, Take, WriteHalf, copy_bidirectional_with_sizes, duplex,
        join, split,
    };
    pub use phaseloop_io::{
        AsyncFd, AsyncFdReadyGuard, AsyncFdReadyMutGuard, AsyncFdRegisterError, Cooperative, Empty,
        Interest, PipeReader, PipeWriter, Ready, Repeat, Resizes, Sink, Stderr, Stdin, Stdout,
        StillBuffered, TryIoError, Tty, TtyMode, WindowSize, copy, copy_bidirectional, copy_buf,
        empty, pipe, repeat, sink, stderr, stdin, stdout,
    };

    /// [`AsyncFd`], where tokio has it.
    pub mod unix {
        #[doc(no_inline)]
        pub use super::{
            AsyncFd, AsyncFdReadyGuard, AsyncFdReadyMutGuard, AsyncFdRegisterError,
            AsyncFdRegisterError as AsyncFdTryNewError, TryIoError,
        };
    }
}

/// The task functions, where tokio has them.
pub mod task {
    pub use phaseloop_executor::{
        AccessError, HandleId as Id, JoinSet, LocalKey, TaskLocalFuture, id, try_id,
    };

    #[doc(no_inline)]
    pub use self::coop::{consume_budget, unconstrained};
    #[doc(no_inline)]
    pub use crate::{
        AbortHandle, JoinError, JoinHandle, spawn, spawn as spawn_local, spawn_blocking, yield_now,
    };

    /// The budget that makes a task yield even though it never has to wait.
    pub mod coop {
        pub use phaseloop_executor::{consume_budget, has_budget_remaining, unconstrained};
    }
}

/// Timers, sleeps and the clock.
///
/// Deadlines are exact to the nanosecond, so nothing fires early, and ties fire in start order.
/// Arming and cancelling take constant time. When four or more deadlines fall within 1 ms, an idle
/// loop wakes once, for the last of them.
pub mod time {
    #[doc(no_inline)]
    pub use std::time::Duration;

    pub use phaseloop_timers::{
        Elapsed, Instant, Interval, MissedTickBehavior, Sleep, Timeout, Timer, advance, interval,
        interval_at, pause, real_sleep, resume, sleep, sleep_until, timeout, timeout_at, turn_time,
        update_turn_time,
    };

    /// The error of a timeout, where tokio has it.
    pub mod error {
        #[doc(no_inline)]
        pub use super::Elapsed;
    }
}
