//! The measured code. Its directories are not modules of this one: each runtime in `runtimes`
//! includes those that it can run. Only what must be the same type for all of them is here.

#[path = "../../../examples/kv_server/kv/mod.rs"]
pub mod kv;

/// How a server writes its many small replies.
#[derive(Clone, Copy)]
pub enum Writes {
    /// A `write_all` on the socket for each, as one first writes it.
    Plain,
    /// Through a `BufWriter`, flushed when the input runs dry.
    HandBatched,
}
