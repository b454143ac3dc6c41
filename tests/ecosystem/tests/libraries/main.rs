//! Other people's libraries, on the loop and with no tokio runtime.

#[path = "../../../common/mod.rs"]
mod common;
mod support;

mod axum_router;
mod channels;
mod codecs;
mod combinators;
mod cores;
mod futures_io;
mod http;
mod http_limits;
mod http_shutdown;
mod postgres;
mod streams;
mod tls;
mod websockets;
