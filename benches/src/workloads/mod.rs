//! The measured code. Its directories are not modules of this one: each runtime in `runtimes`
//! includes those that it can run. Only what must be the same type for all of them is here.

#[path = "../../../examples/kv_server/kv/mod.rs"]
pub mod kv;

#[cfg(feature = "hosting")]
pub mod hosted;
#[cfg(feature = "sim")]
pub mod simulated;

pub const GREETING: &str = "Hello, world!\n";

#[derive(Clone, Copy)]
pub enum Library {
    Framed,
    Tungstenite,
    Hyper,
    Http2,
}

/// How a program makes its many small writes.
#[derive(Clone, Copy, PartialEq)]
pub enum Writes {
    /// Each by itself, as one first writes it.
    Plain,
    /// Gathered, and flushed when the input runs dry.
    HandBatched,
}
