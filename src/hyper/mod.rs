//! Running [hyper], and so axum and other tower services, on the loop.
//!
//! [`serve`] and [`serve_tower`] make a whole server in one call, and [`serve_connection`] serves one
//! stream, such as a TLS one. [`Io`], [`Executor`] and [`Timer`] are the adapters, for clients and for
//! servers that you put together yourself.

mod io;
mod runtime;
mod serve;

pub use io::Io;
pub use runtime::{Executor, Timer};
pub use serve::{serve, serve_connection, serve_tower};
