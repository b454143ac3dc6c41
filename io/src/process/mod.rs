//! Child processes.
//!
//! Every child is reaped when it exits, whether or not its [`Child`] is still held, and no other
//! child of this process ever is.

mod child;
mod command;
mod extra_fds;
mod reaper;

pub use child::Child;
pub use command::Command;

/// A child's standard input.
pub type ChildStdin = crate::PipeWriter;
/// A child's standard output.
pub type ChildStdout = crate::PipeReader;
/// A child's standard error.
pub type ChildStderr = crate::PipeReader;
